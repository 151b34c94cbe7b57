"""Code that must pass tests."""

from dataclasses import replace
from typing import Any

from reflexion_graph.engine.runtime.driver import BuiltinRole, blocking
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import Calls, TaskOptions, Variant
from reflexion_graph.prompts import render
from reflexion_graph.roles import Evaluation, Submission, Trial
from reflexion_graph.tasks.code.actor import write_code
from reflexion_graph.tasks.code.evaluator import code_tests
from reflexion_graph.tasks.code.language import RunOptions
from reflexion_graph.tasks.code.registry import language_named

HIDDEN_TEST_SECONDS = 60


def roles(variant: Variant, options: TaskOptions, judge_model: Any) -> dict[str, Any]:
    self_tests = variant.self_tests
    tests = code_tests(
        language=variant.kind, self_tests=self_tests, timeout=options.timeout, unconfined=options.unconfined
    )

    async def never_unverified(submission: Submission) -> Evaluation:
        """As in the paper's ablation, code that nothing tested is revised until the trials run out."""
        verdict = await tests.work(submission)
        if verdict.passed is None:
            return replace(verdict, passed=False, feedback=render(submission, "untested"))
        return verdict

    evaluator = tests if self_tests else BuiltinRole(never_unverified, tests.prepare)
    return {"actor": write_code(variant.kind), "evaluator": evaluator}


def calls(task: BenchTask, options: TaskOptions) -> Calls:
    writes_tests = "tests" not in task.given["data"]
    return Calls(1, once=1 if writes_tests else 0)


async def is_right(task: BenchTask, trial: Trial, options: TaskOptions) -> bool | None:
    tests = task.given["data"]["tests"] if task.hidden_tests is None else task.hidden_tests
    if not tests.strip():
        return None
    if trial["error"]:
        return False
    language = language_named(task.kind)
    limits = RunOptions(max(HIDDEN_TEST_SECONDS, options.timeout), unconfined=options.unconfined)
    code = language.source_of(trial["answer"], task.given["prompt"])
    return (await blocking(lambda: language.run(code, tests, limits))).passed
