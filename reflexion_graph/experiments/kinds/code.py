"""Code tasks, and the published formats that hold them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from reflexion_graph.experiments.bench.plan import Plan
from reflexion_graph.experiments.datasets.cells import structured, text_in
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import Calls, Variant
from reflexion_graph.prompts import render
from reflexion_graph.roles import Evaluation, Submission, Trial
from reflexion_graph.runtime.driver import BuiltinRole, blocking
from reflexion_graph.tasks.code.actor import write_code
from reflexion_graph.tasks.code.evaluator import code_tests
from reflexion_graph.tasks.code.language import Language, RunOptions
from reflexion_graph.tasks.code.languages import language_named
from reflexion_graph.tasks.code.python.source import signatures
from reflexion_graph.validation.tasks import as_task

HIDDEN_TEST_SECONDS = 60


def roles(variant: Variant, plan: Plan, judge_model: Any) -> dict[str, Any]:
    self_tests = variant.strategy != "no-self-tests"
    tests = code_tests(
        language=variant.kind, self_tests=self_tests, timeout=plan.timeout, unconfined=plan.unconfined
    )

    async def never_unverified(submission: Submission) -> Evaluation:
        """As in the paper's ablation, code that nothing tested is revised until the trials run out."""
        verdict = await tests.work(submission)
        if verdict.passed is None:
            return replace(verdict, passed=False, feedback=render(submission, "untested"))
        return verdict

    evaluator = tests if self_tests else BuiltinRole(never_unverified, tests.prepare)
    return {"actor": write_code(variant.kind), "evaluator": evaluator}


def calls(task: BenchTask, plan: Plan) -> Calls:
    return Calls(1, once=int("tests" not in task.given["data"]))


async def is_right(task: BenchTask, trial: Trial, plan: Plan) -> bool | None:
    tests = task.given["data"]["tests"] if task.hidden_tests is None else task.hidden_tests
    if not tests.strip():
        return None
    if trial["error"]:
        return False
    language = language_named(task.kind)
    options = RunOptions(max(HIDDEN_TEST_SECONDS, plan.timeout), unconfined=plan.unconfined)
    code = language.source_of(trial["answer"], task.given["prompt"])
    return (await blocking(lambda: language.run(code, tests, options))).passed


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
        shown += [signature] if wanted else []
    # Some tests use a module that only the reference imports.
    used = [name for name in re.findall(r"(?m)^import (\w+)\s*$", code) if f"{name}." in tests]
    tests = "".join(f"import {name}\n" for name in used) + tests if text_in(parts, "test_list") else ""
    return BenchTask(id, "python", as_task("\n".join([prompt, "", *shown])), tests)
