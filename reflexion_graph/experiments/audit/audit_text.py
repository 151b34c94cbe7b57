"""What an audit found, in sentences that the terminal and the page share."""

from collections.abc import Iterator, Mapping
from typing import Any

from reflexion_graph.engine.text import dollars
from reflexion_graph.experiments.report.formatting import (
    about,
    counted,
    difference_in_words,
    duration,
    listed,
    percent,
    percent_range,
)

Summary = Mapping[str, Any]

MOST_LABELS = 100_000  # A file holds no more rows.


def rate_in_words(rate: Mapping[str, Any]) -> str:
    """`85 of 663 (13%; 10% to 16%)`."""
    if not rate["of"]:
        return "0 of 0"
    related = f", which count as {rate['groups']:,}" if rate["groups"] < rate["of"] else ""
    figures = f"{percent(rate['share'])}; {percent_range(rate['interval'])}"
    return f"{rate['count']:,} of {rate['of']:,}{related} ({figures})"


def cost_in_words(per_verdict: Mapping[str, float | None]) -> str:
    """`$0.0004, 310 tokens, 1.2 s`."""
    seconds = duration(per_verdict["seconds"] or 0)
    if not per_verdict["calls"]:
        return f"no model call, {seconds}"
    price = "price unknown" if per_verdict["cost"] is None else dollars(per_verdict["cost"])
    tokens = [] if per_verdict["tokens"] is None else [counted(round(per_verdict["tokens"]), "token")]
    return ", ".join([price, *tokens, seconds])


def figures(summary: Summary) -> Iterator[tuple[str, str]]:
    """The rows of the audit's table."""
    yield "False passes: wrong answers that it passed", rate_in_words(summary["false_passes"])
    yield "False failures: right answers that it failed", rate_in_words(summary["false_failures"])
    yield "Passes that are right", rate_in_words(summary["right_passes"])
    yield "Answers without a verdict", f"{summary['unverified']:,}"
    yield from further_figures(summary)


def further_figures(summary: Summary) -> Iterator[tuple[str, str]]:
    """The rows of the table that are not always there, and that open no list on the page."""
    if summary["not_caught"] != summary["false_passes"]:
        yield "Wrong answers that it passed or gave no verdict on", rate_in_words(summary["not_caught"])
    if summary["per_verdict"] and summary["per_verdict"]["seconds"] is not None:
        by = f" by {listed(summary['models'])}" if summary["models"] else ""
        yield f"A verdict{by} costs", cost_in_words(summary["per_verdict"])
    if recorded := summary["recorded"]:
        yield "False passes among the file's own verdicts", rate_in_words(recorded["false_passes"])
        yield "False failures among the file's own verdicts", rate_in_words(recorded["false_failures"])


def conclusion(summary: Summary) -> str:
    """A loop stops at its first pass, so in the end it is right as often as a pass is."""
    right_passes = summary["right_passes"]
    if not summary["errors"]["of"]:
        return "No labelled answer got a verdict, so nothing is known about this evaluator."
    if (without := summary["labelled"] - summary["errors"]["of"]) > summary["labelled"] / 10:
        return (
            f"{without:,} of {summary['labelled']:,} labelled answers got no verdict. A loop ends at such an "
            "answer, right or wrong, so this evaluator cannot be relied on."
        )
    if not right_passes["of"]:
        return "The evaluator passed no labelled answer, so a loop on it would use all its trials every time."
    return (
        f"On answers like these, a loop on this evaluator can reach about {percent(right_passes['share'])} "
        f"right answers ({percent_range(right_passes['interval'])}) at best, "
        "however many trials it gets, because that is how often a pass is right."
    )


def advice(summary: Summary) -> Iterator[str]:
    """What else follows: whether false passes are within the limit, and how many answers are right."""
    false_passes, needed = summary["not_caught"], summary["labels_needed"]
    limit = f"{100 * summary['false_pass_limit']:g}%"
    passes = "passes" if false_passes == summary["false_passes"] else "passes or gives no verdict on"
    question = f"whether it {passes} more than {limit} of the wrong answers"
    if needed == 0:
        side = "more" if false_passes["share"] > summary["false_pass_limit"] else "fewer"
        yield f"It clearly {passes} {side} than {limit} of the wrong answers."
    elif needed and needed <= MOST_LABELS:
        yield f"About {about(needed)} more random labels would settle {question}."
    elif false_passes["of"]:
        yield f"No number of labels is likely to settle {question}, since it is so close to that."

    if summary["true_share"] and summary["labelled"] < summary["rows"]:
        right = summary["true_share"]
        yield (
            f"It passes {percent(summary['passed_share'])} of all {summary['rows']:,} answers. If the "
            f"{summary['labelled']:,} with labels were drawn at random, about {percent(right['estimate'])} "
            f"are really right ({percent_range(right['interval'])})."
        )


def gate_in_words(gate: Mapping[str, Any]) -> str:
    limit = f"the limit of {100 * gate['max_false_passes']:g}%"
    if gate["passed"]:
        return f"The false passes are within {limit}."
    if gate["wrong_answers"] < gate["wrong_answers_needed"]:
        return (
            f"It takes {gate['wrong_answers_needed']} wrong answers to check {limit}, and these count as "
            f"{gate['wrong_answers']}, since related rows count once. Label more rows."
        )
    return f"The false passes are not within {limit}. A wrong answer without a verdict counts as one."


def improvement_in_words(summary: Summary) -> Iterator[str]:
    """The result on the untouched rows, and why the playbook was adopted or not."""
    if summary["method"] is None:
        mistakes = counted(summary["training"]["failed"], "mistake")
        yield f"There is no playbook: no method made one from the {mistakes} on the rows for learning."
        return
    before, after = summary["test"]["before"], summary["test"]["after"]
    changes = [
        f"{name} from {before[key]['count']:,} to {after[key]['count']:,}"
        for key, name in (
            ("errors", "errors"),
            ("false_passes", "false passes"),
            ("false_failures", "false failures"),
        )
    ]
    yield (
        f"On {counted(summary['test']['rows'], 'untouched row')}, the playbook took {changes[0]}: "
        f"{changes[1]}, and {changes[2]}."
    )
    comparison = difference_in_words(summary, "judging with it", "judging without", "row")
    yield comparison[0].upper() + comparison[1:]
    lost = after["unverified"] + after["faults"] - before["unverified"] - before["faults"]
    if lost > 0:
        yield f"With it, {counted(lost, 'more row')} got no verdict, which counts against it."
    if summary["more_false_passes"] and summary["adopted"]:
        yield "It passes more wrong answers than before, and is adopted as --max-false-passes allows."
    elif summary["more_false_passes"] and summary["gain"]:
        yield (
            "It is not adopted, because it passes more wrong answers than before. "
            "If that trade suits you, say how many may pass with --max-false-passes."
        )
    elif summary["harmed"]:
        yield f"It is not adopted, because it clearly does worse on {listed(summary['harmed'])}."
    else:
        yield (
            "The playbook is adopted."
            if summary["adopted"]
            else "It is not adopted: it is not clearly better."
        )
