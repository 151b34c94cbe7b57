"""Find tests that no code could pass, by running them against functions that do nothing but raise."""

import re
from functools import lru_cache

from reflexion_graph.tasks.code.language import RunOptions
from reflexion_graph.tasks.code.python.imports import (
    TEST_TOOLS,
    Origin,
    foreign_modules,
    imports_in,
    names_in,
    solution_names,
    top,
)
from reflexion_graph.tasks.code.python.runner import NO_TEST_RAN, check, run
from reflexion_graph.tasks.code.python.source import parse_or_raise

_PLACEHOLDER = """
class _Called(BaseException): pass
def _placeholder(*args, **kwargs): raise _Called
def __getattr__(name):
    if name.startswith("__"): raise AttributeError(name)
    return _placeholder
"""
# Any other error may come from the placeholder, and so proves nothing.
_ADVICE = {
    r"raised \w+: async def functions are not natively supported|requested an async fixture": (
        "Install pytest-asyncio, or call asyncio.run() inside a plain test."
    ),
    r"^needs the fixture": "Define it in the test file: conftest.py is not loaded.",
    r"raised (?:ModuleNotFound|Import)Error: (?!.*'solution')": "Install what they import.",
    r"loaded: raised (?:Failed|Skipped|CollectError)|raised SyntaxError": "Correct the test file.",
    f"^{NO_TEST_RAN}": "Name the tests test_..., and check what skips them.",
}
_FILE_ADVICE = {
    r"raised (?:FileNotFound|Permission)Error": (
        "They have no network, and can read only the files that they name in the test file's own folder."
    )
}


def rehearse(tests: str, options: RunOptions, origin: Origin | None) -> None:
    """Raise `ValueError` for tests that cannot run whatever the code, or that pass without any."""
    if origin:  # The files beside the tests may have changed.
        _rehearse(tests, options, origin)
    else:
        _rehearse_once(tests, options, None)


def _rehearse(tests: str, options: RunOptions, origin: Origin | None) -> None:
    check(tests, origin)
    tree = parse_or_raise(tests)
    read, free = names_in(tree)
    own = ("solution", *solution_names(tree, origin))
    uses_code = free or any(module in own and name in read for module, name in imports_in(tree.body))
    code = _PLACEHOLDER + "".join(f"{name} = _placeholder\n" for name in sorted(free))
    report = run(code, tests, options, origin)
    others = [each for each in foreign_modules(tree) if each not in own and top(each) not in TEST_TOOLS]
    if report.passed and others:
        raise ValueError(
            f"the tests pass without any code, so they must be checking the existing {others[0]!r}. "
            "Import the code under test from 'solution'."
        )
    failures = [(result.test, result.message) for result in report.results if result.message]
    for at, (test, message) in enumerate([*failures, ("", report.problem)]):
        # After a first failure, or in a script, a file may be one that the code would have written.
        advice = _ADVICE | _FILE_ADVICE if uses_code and at == 0 else _ADVICE
        if step := next((text for pattern, text in advice.items() if re.search(pattern, message)), None):
            cause = f"{test} {message}".strip().partition("\n")[0].rstrip(".")
            raise ValueError(f"the tests cannot run, whatever the code. {cause}. {step}")


_rehearse_once = lru_cache(maxsize=64)(_rehearse)
