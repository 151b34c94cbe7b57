"""The actor and the evaluator for each kind of task, and how its answers are scored afterwards."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from reflexion_graph.bench.plan import FURTHER, Plan
from reflexion_graph.bench.strategies import STRATEGIES, Arguments, pairs, trials_of
from reflexion_graph.bench.tasks import BenchTask
from reflexion_graph.defaults.actor import answer
from reflexion_graph.evaluators.judge import judge
from reflexion_graph.prompts import render
from reflexion_graph.roles import Evaluation, Evaluator, Submission, Trial
from reflexion_graph.runtime.driver import BuiltinRole, blocking, call
from reflexion_graph.runtime.results import as_evaluation
from reflexion_graph.tasks.code.actor import write_code
from reflexion_graph.tasks.code.evaluator import code_tests
from reflexion_graph.tasks.code.languages import LANGUAGES, RunOptions
from reflexion_graph.tasks.games.environment import MAX_ACTIONS
from reflexion_graph.tasks.games.evaluators import episode_heuristic
from reflexion_graph.tasks.games.play import play
from reflexion_graph.tasks.games.text_games import TextGame
from reflexion_graph.tasks.questions.actors import chain_of_thought, react
from reflexion_graph.tasks.questions.answers import best_score, exact_match, same_answer
from reflexion_graph.tasks.writing.rubric import rubric

HIDDEN_TEST_SECONDS = 60
REACT_STEPS, JUDGE_CALLS = 6, 2


def parts_for(kind: str, game: str | None, strategy: str, plan: Plan) -> Arguments:
    if kind in LANGUAGES:
        self_tests = strategy != "no-self-tests"
        tests = code_tests(
            language=kind, self_tests=self_tests, timeout=plan.timeout, unconfined=plan.unconfined
        )
        return {"actor": write_code(kind), "evaluator": tests if self_tests else _never_unverified(tests)}
    if game:
        return {"actor": play(partial(TextGame, game)), "evaluator": episode_heuristic()}
    if kind == "answer":
        actor = react(max_steps=REACT_STEPS) if plan.react else chain_of_thought()
        return {"actor": actor, "evaluator": exact_match() if plan.oracle else judge()}
    return {"actor": answer, "evaluator": rubric()}


def most_calls(task: BenchTask, names: Sequence[str], plan: Plan) -> int:
    """The most calls that these strategies make on one task."""
    extended = {baseline for _, baseline, matched in pairs(names) if matched == "tokens"}
    each, once = _calls_of_parts(task, plan)
    count, shared = 0, set()
    for name in names:
        first, extra = STRATEGIES[name].first_trial, STRATEGIES[name].extra_calls
        if first is None or first not in shared:
            count += each + once + (extra if first in ("judged", None) else 0)
        shared.add(first)
        further = FURTHER if name in extended else 1
        count += (further * trials_of(name, task.kind, plan.max_trials) - 1) * (each + extra)
    return count


def _calls_of_parts(task: BenchTask, plan: Plan) -> tuple[int, int]:
    """The most calls that the actor and the evaluator make in one trial, and once in a run."""
    if task.kind in LANGUAGES:
        return 1, int("tests" not in task.given["data"])
    if task.game:
        return MAX_ACTIONS + 1, 0
    if task.kind == "answer":
        return (REACT_STEPS if plan.react else 1) + (0 if plan.oracle else JUDGE_CALLS), 0
    return 1 + JUDGE_CALLS, 0


def _never_unverified(evaluator: Evaluator) -> Evaluator:
    """As in the paper's ablation, code that nothing tested is revised until the trials run out."""

    async def evaluate(submission: Submission) -> Evaluation:
        verdict = as_evaluation(await call(evaluator, submission), len(submission.trials))
        return (
            replace(verdict, passed=False, feedback=render(submission, "untested"))
            if verdict.passed is None
            else verdict
        )

    return BuiltinRole(evaluate)


def is_oracle(task: BenchTask, plan: Plan) -> bool:
    """Whether the loop's evaluator knows what the answers are scored by."""
    return task.hidden_tests is None and (task.kind != "answer" or plan.oracle)


async def is_right(task: BenchTask, trial: Trial, plan: Plan) -> bool | None:
    """The truth about a finished trial, or `None` if the task has nothing to score by."""
    tests = task.given["data"].get("tests") if task.hidden_tests is None else task.hidden_tests
    if tests is None:
        if task.game:
            return bool(trial["details"].get("won"))
        if task.kind == "answer":
            return not trial["error"] and best_score(same_answer, trial["answer"], task.answer) == 1
        return trial["passed"]
    if not tests.strip():
        return None
    if trial["error"]:
        return False
    options = RunOptions(max(HIDDEN_TEST_SECONDS, plan.timeout), unconfined=plan.unconfined)
    code = LANGUAGES[task.kind].source_of(trial["answer"], task.given["prompt"])
    return (await blocking(lambda: LANGUAGES[task.kind].run(code, tests, options))).passed
