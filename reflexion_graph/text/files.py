"""Read and write users' files."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from uuid import uuid4

MAX_CHARACTERS = 1_000_000

# What editors and spreadsheets save. Each rare encoding that chardet may also choose makes it misread
# more short files, and UTF-7 and HZ would claim plain ASCII.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32", "utf-32-be", "utf-32-le"),
    *("cp874", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258"),
    *("big5hkscs", "cp932", "cp949", "euc_jis_2004", "gb18030", "iso2022_jp_2"),
    *("cp850", "iso8859-2", "koi8-r", "koi8-u", "mac-roman"),
)


def encoding_of(content: bytes) -> str | None:
    """The encoding that an editor or a spreadsheet saved this in, or `None` if it is not text."""
    import chardet

    whole = max(len(content), 1)  # The first letter that is not ASCII may come late.
    found = chardet.detect(content, max_bytes=whole, include_encodings=_ENCODINGS, no_match_encoding=None)
    return found["encoding"]


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a user's file, or raise `ValueError` with its name and what is wrong."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}.") from None
    if len(content) > limit:
        raise ValueError(f"{path}: larger than the limit of {limit:,} bytes.")
    return content


def decode(content: bytes, path: Path) -> str:
    """Decode a user's file, with its line endings as `\\n`."""
    try:
        if encoding := encoding_of(content):
            return content.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        pass
    raise ValueError(f"{path}: not a text file. Save it as UTF-8.")


def read_text(path: Path, limit: int = MAX_CHARACTERS) -> str:
    return decode(read_bytes(path, limit), path)


def write_atomically(contents: Mapping[Path, bytes]) -> None:
    """Replace files, keeping their modes. None changes until all the new contents are on disk."""
    drafts = {path.resolve(): path.resolve().with_name(f".{uuid4().hex}.tmp") for path in contents}
    try:
        for (path, draft), content in zip(drafts.items(), contents.values(), strict=True):
            with draft.open("xb") as file:
                if path.exists():
                    shutil.copymode(path, draft)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
