"""A benchmark's findings in words, the same in the terminal, the summary and the page."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reflexion_graph.engine.text import dollars
from reflexion_graph.experiments.bench.recommendation import TOLERANCE
from reflexion_graph.experiments.bench.strategies import strategy_named
from reflexion_graph.experiments.report.formatting import (
    about,
    counted,
    difference_in_words,
    listed,
    number,
    percent,
)

EQUAL = 0.9  # Two sides spent equally if the smaller sum is at least this fraction of the larger.

_TOLERANCE = f"{100 * TOLERANCE:.0f} points"
_VERBS = {"helps": "helps compared with", "hurts": "hurts compared with"}
_MOVES = {
    "reflect": "reflect",
    "rethink": "reflect and start afresh",
    "revise": "revise from the feedback",
    "retry": "retry",
    "escalate": "escalate to the stronger model",
}
_FEEDBACK = "After a failure, the model sees its last attempt and the evaluator's feedback."
_DEFINITIONS = {
    "single": "One attempt, and no second chance.",
    "retry": "After a failure, the model gets the same request again, with no feedback.",
    "feedback": _FEEDBACK,
    "no-reflection": _FEEDBACK,
    "reflexion": "After a failure, the model reflects on its attempt and the feedback, and tries again.",
    "strong": "Every attempt is made by the stronger model, with no feedback.",
    "self-refine": "The model judges its own attempt, in place of the evaluator, and revises it.",
    "no-self-tests": "It reflects after a failure, but writes no tests of its own.",
    "lessons": "It reflects after a failure, and every attempt also reads lessons learnt on other tasks.",
    "lats": "A tree search, which builds on the most promising attempts.",
    "beam": "A beam search, which builds on the best attempts of each round.",
}


def definition(strategy: str) -> str:
    return _DEFINITIONS.get(strategy) or f"After a failure, {_moves(strategy_named(strategy).schedule)}."


def option_name(option: Mapping[str, Any]) -> str:
    if option["max_trials"] is None:
        return str(option["strategy"])
    if option["max_trials"] > 1:
        return f"{option['strategy']}, {option['max_trials']} trials"
    if option["starts_strong"]:
        return "one attempt on the strong model"
    return "one attempt with lessons" if option["lessons"] else "one attempt"


def spending(option: Mapping[str, Any]) -> str:
    """What an option spends on a task: in dollars, or in tokens where there are no prices."""
    return dollars(option["cost"]) if option["cost"] else counted(round(option["tokens"]), "token")


def profit(option: Mapping[str, Any]) -> str:
    """Worth less cost, a task. It has four places, since cents would hide what sets two options apart."""
    return f"${option['profit']:,.4f}".replace("$-", "-$")


def outcome(rate: float, tasks: int) -> str:
    """`54 of 60 tasks (90%)`."""
    return f"{number(rate * tasks)} of {counted(tasks, 'task')} ({percent(rate)})"


def verdict(summary: Mapping[str, Any]) -> str:
    """The first comparison in words, or why there is none."""
    if summary["unfinished"]:
        return f"The benchmark is unfinished ({summary['unfinished']} to go), so it gives no verdict yet."
    if not any(each["tasks"] for each in summary["strategies"].values()):
        return "No task could be scored: none had tests, an answer or a verdict of passed or failed."
    if not summary["comparisons"]:
        return "One strategy was run, so there is nothing to compare."
    return comparison_in_words(summary["comparisons"][0], summary)


def comparison_in_words(comparison: Mapping[str, Any], summary: Mapping[str, Any]) -> str:
    """The paired difference, with what each side solved and spent."""
    name, baseline, matched = comparison["strategy"], comparison["baseline"], comparison["matched"]
    spent = comparison[_unit_of(comparison)]
    if baseline == "single":
        setting = "With its further trials"
    elif matched == "trials" or not any(spent):
        setting = "At equal trials"
    elif min(spent) >= EQUAL * max(spent):
        setting = f"At equal {matched}"
    else:
        setting = "At unequal spending"
    if summary["oracle_feedback"] and summary["truth"]["independent"]:
        setting += ", with oracle feedback"
    finding = difference_in_words(comparison, name, baseline, verbs=_VERBS)
    finding = finding.replace("It is unclear", "it is unclear", 1)

    ours, theirs = map(number, comparison["solved"])
    figures = f"{summary['truth']['label'].capitalize()}: {ours} against {theirs}"
    if any(spent):
        figures += f", for {spending_of_both(comparison)} a task"
    sentences = [f"{setting}, {finding}", f"{figures}."]
    if matched != "trials" and any(spent):
        trials = counted(comparison["baseline_trials"], "trial")
        short = ", and still could not spend as much" if spent[1] < EQUAL * spent[0] else ""
        sentences.append(f"Here {baseline} took up to {trials}{short}.")
    return " ".join(sentences)


def spending_of_both(comparison: Mapping[str, Any]) -> str:
    """What the strategy and the baseline spent on a task."""
    runs = max(comparison["runs"], 1)
    if _unit_of(comparison) == "cost":
        return " against ".join(dollars(cost / runs) for cost in comparison["cost"])
    return " against ".join(f"{tokens / runs:,.0f}" for tokens in comparison["tokens"]) + " tokens"


def _unit_of(comparison: Mapping[str, Any]) -> str:
    return "cost" if comparison["cost"] and comparison["matched"] != "tokens" else "tokens"


def right_passes(passes: Sequence[Mapping[str, int]]) -> str:
    """How often a pass was right, for each trial."""
    counts = [
        f"{each['right']:,} of {each['right'] + each['wrong']:,} at trial {each['trial']}" for each in passes
    ]
    return f"Of the evaluator's passes, these were right: {listed(counts)}."


def advice(
    chosen: Mapping[str, Any],
    label: str,
    others: Sequence[Mapping[str, Any]] = (),
    *,
    evaluator_is_wrong: bool,
) -> str:
    """The recommendation, in a few sentences.

    `label` is what a solved task is called, and `others` are the strategies that no program can build.
    """
    better = [each for each in others if each["solved"] > chosen["best"]["solved"]]
    if not (chosen["best"]["solved"] or better):
        return f"No task was {label}, by any option. Read a few attempts in the report before you spend more."
    what = _what_to_do(chosen)
    if evaluator_is_wrong:
        what = "Check your evaluator first. As it is: " + what.replace(
            " is enough", " does about as well as more"
        )
    unshipped = [f"Only in a benchmark can this agent run {_in_short(each)}." for each in better]
    reasons = _reasons(chosen, label, is_beaten=bool(better))
    return " ".join([what, *reasons, *unshipped, *_cheaper_option(chosen)])


def next_step(summary: Mapping[str, Any]) -> str:
    chosen = summary["recommendation"]
    if summary["unfinished"]:
        return "Next, run the same command again to finish. If --cost-budget stopped it, raise that first."
    if not any(each["tasks"] for each in summary["strategies"].values()):
        return "Next, give the tasks answers or tests, or name a --scorer."
    if not chosen:
        return "Next, run it again with a strategy that you can ship, such as --strategies single,reflexion."
    if summary["evaluator_problem"]:
        return (
            "Next, fix the evaluator. `reflexion export FOLDER --format labels -o labels.csv` makes a sheet "
            "of this folder's answers to label, and `reflexion audit labels.csv` shows where it errs."
        )
    if not chosen["best"]["solved"]:
        return (
            "Next, read a few attempts: the tasks, their answers or the evaluator may not be what you meant."
        )
    if summary["failures"]:
        return (
            "Next, use the recommended code, and run `reflexion learn` on the same tasks and agent "
            "to make a playbook from what still fails."
        )
    return "Next, use the recommended code. With log=, `reflexion runs report` shows how it does live."


def _what_to_do(chosen: Mapping[str, Any]) -> str:
    if chosen["search"]:
        return f"Use the search {chosen['search']}."
    if chosen["judges_itself"]:
        return f"Let the model judge and revise its own answers, up to {chosen['max_trials']} trials."
    how = ""
    if chosen["starts_strong"]:
        how = f" on {chosen['model']}"
    elif chosen["lessons"]:
        how = " with lessons"
    limit = f"up to {chosen['max_trials']} trials"
    if chosen["max_trials"] == 1:
        return f"One attempt{how} is enough."
    if chosen["schedule"] == ["retry"]:
        return f"Just retry{how}, {limit}."
    if chosen["lessons"]:
        return f"Use the lessons. After a failure, {_moves(chosen['schedule'])}, {limit}."
    start = f"Start on {chosen['model']}. " if "escalate" in chosen["schedule"] and chosen["model"] else ""
    return f"{start}After a failure, {_moves(chosen['schedule'])}, {limit}."


def _moves(schedule: Sequence[str]) -> str:
    return ", then ".join(_MOVES[move] for move in schedule)


def _reasons(chosen: Mapping[str, Any], label: str, *, is_beaten: bool) -> Iterator[str]:
    best = chosen["best"]
    yield f"{label.capitalize()}: {outcome(chosen['measured'], chosen['tasks'])}{_for_how_much(chosen)}."
    if chosen["cut_short"]:
        runs = counted(chosen["cut_short"], "unsolved run")
        yield f"It may solve more, since the benchmark stopped {runs} before that limit."
    if chosen["false_passes"]:
        yield f"In {counted(chosen['false_passes'], 'run')}, the evaluator passed a wrong answer."
    if chosen["worth"] is not None:
        worth = dollars(chosen["worth"])
        yield f"If each is worth {worth}, it has the highest profit: {profit(chosen)} a task."
    if best["solved"] > chosen["measured"]:
        if chosen["worth"] is None:
            yield f"It is the cheapest option within {_TOLERANCE} of the best ({_in_short(best)})."
        else:
            yield f"The highest rate ({_in_short(best)}) does not pay for itself."
    elif chosen["worth"] is None and not is_beaten:
        yield "No option did better."


def _cheaper_option(chosen: Mapping[str, Any]) -> Iterator[str]:
    if not (cheaper := chosen["cheaper"]):
        return
    yield f"A cheaper option may be as good: {_in_short(cheaper)}."
    if cheaper["tasks_needed"] > chosen["tasks"]:
        yield f"About {about(cheaper['tasks_needed'])} tasks would tell."
    else:
        yield "Any gap between the two is small."


def _in_short(option: Mapping[str, Any]) -> str:
    return f"{option_name(option)}, with {percent(option['solved'])}{_for_how_much(option)}"


def _for_how_much(option: Mapping[str, Any]) -> str:
    return f" for {spending(option)} a task" if option["cost"] or option["tokens"] else ""
