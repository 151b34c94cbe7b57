"""Tell the user's own code from ours, from Python's and from a library's."""

import sysconfig
from pathlib import Path
from traceback import walk_tb

_OURS = Path(__file__).resolve().parents[1]
_NOT_THE_USERS = (_OURS, Path(sysconfig.get_path("stdlib")).resolve())


def is_users_file(path: Path) -> bool:
    """Whether a file belongs neither to Python, nor to an installed library, nor to this package."""
    is_installed = {"site-packages", "dist-packages"} & set(path.parts)
    return not (is_installed or any(map(path.resolve().is_relative_to, _NOT_THE_USERS)))


def is_raised_by_us(error: BaseException) -> bool:
    files = [frame.f_code.co_filename for frame, _ in walk_tb(error.__traceback__)]
    return bool(files) and Path(files[-1]).resolve().is_relative_to(_OURS)


def users_line(error: BaseException) -> str | None:
    """The last line of the user's code that an error passed through, as in `agent.py, line 12`."""
    lines = [(frame.f_code.co_filename, number) for frame, number in walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        lines.append((error.filename, error.lineno))
    for name, number in reversed(lines):
        # Generated code has a name such as `<string>`.
        if not name.startswith("<") and is_users_file(path := Path(name)):
            shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
            return f"{shown}, line {number}"
    return None
