"""Check the verdicts of the loop's evaluator against the ground truth, where that is independent of it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from reflexion_graph.experiments.bench.results import Results
from reflexion_graph.experiments.bench.strategies import strategy_named
from reflexion_graph.experiments.report.formatting import counted
from reflexion_graph.experiments.runner.records import Key, Unit

# Errors are many if they are this fraction of the attempts that could have had them, and not rare overall.
MANY, NOT_RARE = 0.2, 0.05


class Verdict(NamedTuple):
    """What the evaluator said about one attempt, and what else is known of it."""

    key: Key
    trial: int
    passed: bool | None
    right: bool | None  # `None` unless something other than the evaluator has decided it.
    matches_answer: bool | None  # `None` unless the row has an answer and there is no scorer.
    further: bool  # It is past the limit, in a trial that a baseline was given to match another's spending.


def verdicts_of(results: Results, units: Sequence[Unit], name: str) -> list[Verdict]:
    """Those of one strategy, with its further trials. An attempt that was unfit to evaluate has none."""
    found = []
    for key in (Key(*unit, name) for unit in units):
        run, within_limit = results.longest(key), results.runs[key].attempts
        record = results.record(run)
        matches = record["matches_answer"]
        for at, trial in enumerate(record["trials"]):
            if not trial["error"]:
                right = None if run.truth_source == "evaluator" else record["truth"][at]
                found.append(Verdict(key, at + 1, trial["passed"], right, matches[at], at >= within_limit))
    return found


def by_stage(verdicts: Iterable[Verdict], *, shares_trials: bool) -> dict[str, list[Verdict]]:
    """The verdicts of the user's evaluator, by strategy and trial. A shared first trial counts once."""
    stages: dict[str, list[Verdict]] = {}
    sharing = None  # The strategy whose first trials stand for those of all that share them.
    for verdict in verdicts:
        name = verdict.key.strategy
        strategy = strategy_named(name)
        if strategy.judges_itself or not strategy.self_tests:
            continue  # It has another evaluator.
        stage = name if strategy.search else f"{name}, trial {verdict.trial}"
        if verdict.further:
            stage = f"{name}, further trials"
        elif verdict.trial == 1 and strategy.first_trial == "plain":
            stage, sharing = "First trial", sharing or name
            if shares_trials and name != sharing:
                continue
        stages.setdefault(stage, []).append(verdict)
    return stages


def audit(verdicts: Iterable[Verdict], *, audited: bool = True) -> dict[str, int | None]:
    """The verdicts against the ground truth. Without an independent one, its counts are `None`."""
    counts = Counter((verdict.passed, verdict.right) for verdict in verdicts)
    found = {
        "true_passes": counts[True, True],
        "false_passes": counts[True, False],
        "false_failures": counts[False, True],
        "true_failures": counts[False, False],
    }
    unverified = counts[None, True] + counts[None, False] + counts[None, None]
    return {**(found if audited else dict.fromkeys(found)), "unverified": unverified}


def passes_by_trial(verdicts: Iterable[Verdict]) -> list[dict[str, int]]:
    """For each trial, how many of its passes were right and how many wrong."""
    passes = Counter((each.trial, each.right) for each in verdicts if each.passed and each.right is not None)
    return [
        {"trial": trial, "right": passes[trial, True], "wrong": passes[trial, False]}
        for trial in sorted({trial for trial, _ in passes})
    ]


def harmful_trials(name: str, passes: Sequence[dict[str, Any]]) -> str | None:
    """Say so if a strategy's trials, from some later one on, added more wrong passes than right ones."""
    for at, each in enumerate(passes):
        right, wrong = (sum(later[kind] for later in passes[at:]) for kind in ("right", "wrong"))
        if each["trial"] > 1 and each["wrong"] > each["right"] and wrong > right:
            return (
                f"From trial {each['trial']} on, {name} added more wrong passes ({wrong:,}) than right ones "
                f"({right:,}). Each further trial is another chance to fool the evaluator."
            )
    return None


def many_false_passes(verdicts: Sequence[Verdict]) -> str | None:
    """Say so if the evaluator passed many wrong first attempts, or many wrong attempts of any trial."""
    first_attempts = [each for each in verdicts if each.trial == 1]
    for attempts, noun in ((first_attempts, "wrong first attempt"), (verdicts, "wrong attempt")):
        wrong = [each for each in attempts if each.right is False]
        passed = sum(each.passed is True for each in wrong)
        if _are_many(passed, len(wrong), len(attempts)):
            return (
                f"Your evaluator is the problem: it passed {passed:,} of {counted(len(wrong), noun)}. "
                "The loop stops at a pass, so no strategy can repair those. "
                "`reflexion audit` helps to improve an evaluator."
            )
    return None


def many_false_failures(verdicts: Sequence[Verdict]) -> str | None:
    right = [each for each in verdicts if each.right]
    failed = sum(each.passed is False for each in right)
    if not _are_many(failed, len(right), len(verdicts)):
        return None
    return (
        f"Your evaluator failed {failed:,} of {counted(len(right), 'right attempt')}. Each costs a further "
        "trial, which can spoil a right answer."
    )


def disagreements(verdicts: Iterable[Verdict]) -> Iterator[Verdict]:
    """The verdicts that the row's answer contradicts."""
    for each in verdicts:
        if None not in (each.passed, each.matches_answer) and each.passed != each.matches_answer:
            yield each


def disagreement_with_answers(verdicts: Sequence[Verdict]) -> str | None:
    if not (differing := list(disagreements(verdicts))):
        return None
    errors = []
    for passed, verdict, gave in ((True, "passed", "did not give"), (False, "failed", "gave")):
        if count := sum(each.passed is passed for each in differing):
            of = sum(each.passed is passed and each.matches_answer is not None for each in verdicts)
            errors.append(
                f"Of {counted(of, 'attempt')} that it {verdict}, {count:,} {gave} the row's answer."
            )
    if any(each.right is None for each in differing):
        outcome = "The figures go by the evaluator. To go by something else, give a --scorer."
    else:
        outcome = "The figures go by the rows' answers."
    return " ".join(["The rows' answers disagree with your evaluator.", *errors, outcome])


def _are_many(errors: int, possible: int, attempts: int) -> bool:
    return errors >= max(2, MANY * possible, NOT_RARE * attempts)
