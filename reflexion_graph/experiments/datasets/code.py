"""Rows that hold code tasks, in our own columns or in the published formats."""

import re
from collections.abc import Mapping
from typing import Any

from reflexion_graph.engine.tables.cells import structured, text_in
from reflexion_graph.engine.validation.tasks import as_task
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.tasks.code.language import Language
from reflexion_graph.tasks.code.python.source import signatures
from reflexion_graph.tasks.code.registry import language_named


def language_of(row: Mapping[str, Any]) -> Language:
    name = text_in(row, "language").strip().lower() or "python"
    return language_named({"py": "python", "rs": "rust"}.get(name, name))


def tests_in(row: Mapping[str, Any], name: str) -> str:
    """A field's tests, checked. A cell may hold a list of them."""
    tests = text_in({name: structured(row.get(name))}, name).strip()
    try:
        if tests:
            language_of(row).check(tests)
    except ValueError as error:
        raise ValueError(f'"{name}": {error}') from None
    return tests


def completion_task(row: Mapping[str, Any], id: str, prompt: str) -> BenchTask:
    """HumanEval, HumanEval+, MultiPL-E and LeetcodeHard: a signature to complete, and hidden tests."""
    if "test" not in row and "tests" not in row:
        raise ValueError(f'no "test" (found: {", ".join(row)}).')
    # HumanEval+ publishes the test of task 32 with its arguments swapped, so that nothing can pass it.
    tests = text_in(row, "test", "tests").replace(
        "_poly(*candidate(*inp), inp)", "abs(_poly(*inp, candidate(*inp)))"
    )
    if (language := language_of(row).name) == "rust":
        tests = tests.removeprefix("}")  # It closes the function that the prompt opens.
    elif "def check(" in tests and not re.search(r"(?m)^(?:test_)?check\(", tests):
        if not text_in(row, "entry_point"):
            raise ValueError('"entry_point" is missing or empty.')
        tests += f"\ncheck({row['entry_point']})\n"
    data = {"tests": visible} if (visible := tests_in(row, "visible_tests")) else {}
    return BenchTask(id, language, as_task({"prompt": prompt, "data": data}), tests)


def mbpp_task(row: Mapping[str, Any], id: str, prompt: str) -> BenchTask:
    """The tests call the reference by name, so the actor gets its signatures, and no more of it."""
    if not (code := text_in(row, "code")):
        raise ValueError('"code" is missing or empty.')
    parts = {name: structured(row.get(name)) for name in ("test_imports", "test_setup_code", "test_list")}
    tests = "\n".join(text_in(parts, name) for name in parts)
    shown, wanted = [], False
    for signature in signatures(code):
        if not signature.startswith(" "):
            wanted = bool(re.search(rf"\b{re.split(r'[ (]', signature)[1]}\s*\(", tests))
        if wanted:
            shown.append(signature)
    # Some tests use a module that only the reference imports.
    used = [name for name in re.findall(r"(?m)^import (\w+)\s*$", code) if f"{name}." in tests]
    tests = "".join(f"import {name}\n" for name in used) + tests if text_in(parts, "test_list") else ""
    return BenchTask(id, "python", as_task("\n".join([prompt, "", *shown])), tests)
