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
MANY_FALSE_FAILURES = 0.2  # Of the right answers.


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
    """Whether the evaluator can be trusted, and what a loop on it can reach."""
    right_passes, wrong, right = summary["right_passes"], summary["not_caught"], summary["false_failures"]
    if not summary["errors"]["of"]:
        return "No labelled answer got a verdict, so nothing is known about this evaluator."
    if _lacks_verdicts(summary):
        without = summary["labelled"] - summary["errors"]["of"]
        return (
            f"{without:,} of {summary['labelled']:,} labelled answers got no verdict. A loop ends at such an "
            "answer, right or wrong, so this evaluator cannot be trusted."
        )
    if not right_passes["of"]:
        passed_none = "passed no labelled answer, so a loop on it would use all its trials every time."
        return (
            f"This evaluator cannot be trusted. It {passed_none}"
            if right["of"]
            else f"The evaluator {passed_none}"
        )
    if not wrong["of"]:
        return "No answer is labelled wrong, so it is unknown whether this evaluator can be trusted."

    let_through = f"{_what_it_does(summary)} {wrong['count']:,} of {counted(wrong['of'], 'wrong answer')}"
    failed = f"fails {right['count']:,} of {counted(right['of'], 'right answer')}"
    if _passes_too_many(summary):
        verdict = f"This evaluator cannot be trusted: it {let_through}."
        if wrong["share"] >= 0.5:  # How often a pass is right then says more of the file than of the judge.
            return f"{verdict} A loop stops at a pass, so most wrong answers would reach your users."
    elif _fails_too_many(summary):
        verdict = f"This evaluator cannot be trusted: it {failed}."
    elif _is_trusted(summary):
        verdict = f"On these labels, the evaluator can be trusted: it {let_through}, and {failed}."
    else:
        verdict = (
            f"It is not yet clear whether this evaluator can be trusted: it {let_through}, and {failed}."
        )
    return (
        f"{verdict} On answers like these, a loop on it can reach about {percent(right_passes['share'])} "
        f"right answers ({percent_range(right_passes['interval'])}) at best, "
        "however many trials it gets, because that is how often a pass is right."
    )


def _what_it_does(summary: Summary) -> str:
    """With a wrong answer that gets past it."""
    return "passes" if summary["not_caught"] == summary["false_passes"] else "passes or gives no verdict on"


def _passes_too_many(summary: Summary) -> bool:
    return bool(summary["not_caught"]["interval"][0] > summary["false_pass_limit"])


def _fails_too_many(summary: Summary) -> bool:
    return bool(summary["false_failures"]["interval"][0] > MANY_FALSE_FAILURES)


def _is_trusted(summary: Summary) -> bool:
    """False passes are clearly within the limit, and it clearly passes most right answers."""
    has_few_false_passes = summary["not_caught"]["interval"][1] < summary["false_pass_limit"]
    return bool(has_few_false_passes and summary["false_failures"]["interval"][1] < 0.5)


def next_step(summary: Summary, *, has_judge: bool) -> str:
    """`has_judge` says whether the evaluator has a built-in judge, for which a playbook can be learnt."""
    if summary["out_of_budget"]:
        return "Next, raise --cost-budget and run the same command again to finish."
    if summary.get("adopted"):
        return f"Next, give the playbook to your judge() or rubric(): playbook={summary['playbook']!r}"
    if _lacks_verdicts(summary):
        return "Next, read why answers got no verdict, and fix that in the evaluator or its model."
    if not summary["not_caught"]["of"]:
        return "Next, label some wrong answers, and audit again."
    if not summary["false_failures"]["of"]:
        return "Next, label some right answers, and audit again."
    if _passes_too_many(summary) or _fails_too_many(summary) or not summary["right_passes"]["of"]:
        if not has_judge:
            return "Next, read the disagreements in the report, and make the evaluator check what it missed."
        if "adopted" in summary:
            return (
                "Next, put what the judge missed into its criteria, or try a stronger model, and audit again."
            )
        return "Next, read the disagreements in the report, and learn a playbook from them with --improve."
    if _is_trusted(summary):
        return "Next, use the evaluator, and audit it again when its model or your tasks change."
    if summary["labels_needed"] is not None and summary["labels_needed"] <= MOST_LABELS:
        return "Next, label more answers, drawn at random, and audit again."
    return "Next, read the false passes in the report, and make the evaluator check what it missed."


def _lacks_verdicts(summary: Summary) -> bool:
    return bool(summary["labelled"] - summary["errors"]["of"] > summary["labelled"] / 10)


def advice(summary: Summary) -> Iterator[str]:
    """What else follows: whether false passes are within the limit, and how many answers are right."""
    false_passes, needed = summary["not_caught"], summary["labels_needed"]
    limit = f"{100 * summary['false_pass_limit']:g}%"
    passes = _what_it_does(summary)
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
