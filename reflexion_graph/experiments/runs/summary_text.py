"""A log's summary in sentences: what changed, the totals, and what to do next."""

from collections.abc import Iterator, Mapping
from typing import Any

from reflexion_graph.engine.text import dollars
from reflexion_graph.experiments.report.formatting import counted, duration, gist, listed, percent
from reflexion_graph.experiments.runs.comparisons import comparison_text
from reflexion_graph.experiments.runs.log_figures import tokens_in

Summary = Mapping[str, Any]


def overview(summary: Summary) -> Iterator[str]:
    if not summary["runs"]:
        since = summary["since"]
        yield f"There are no runs since {moment(since)} UTC." if since else "The log has no runs yet."
        return
    if change := summary["change"]:
        yield _change(change)
    yield from _outcomes(summary)
    yield from comparison_text(summary["comparisons"])
    if summary["usage"]["calls"] or summary["statuses"] or summary["tokens"]:
        yield _costs(summary)
    if diagnosis := summary["diagnosis"]:
        yield _diagnosis(diagnosis)


def next_steps(summary: Summary, source: str) -> Iterator[str]:
    """What to do, the most urgent first. `source` names the runs in a command. Code is in backticks."""
    counts, change, diagnosis = summary["counts"], summary["change"], summary["diagnosis"]
    if not summary["runs"]:
        return
    if not summary["with_outcome"]:
        yield "Say how each run went: name the column of scores with `--columns score=NAME`, or add feedback."
        return
    split = [each for each in summary["comparisons"] if each["split"] == 0]
    if change and change["fell"]:
        may_undo = _new_playbook(change) and not split
        undo = " Go back to the earlier playbook if it is the cause." if may_undo else ""
        yield f"Read the runs that failed since {moment(change['after']['from'])} UTC.{undo}"
    yield from comparison_text(split)[-1:]
    if counts["ended_early"] > counts["failures"]:
        yield "Fix what ends runs early, since it costs more runs than wrong answers do."
    if diagnosis and diagnosis["out_of_budget"]:
        yield "Run the same command with a higher `--cost-budget`. It goes on where it stopped."
    elif diagnosis and 2 * (diagnosis["unread"] + diagnosis["other"]) > diagnosis["sampled"]:
        yield "Try a stronger model, since this one found no cause for most of the runs."
    elif not diagnosis and (summary["scattered"] or (counts["failures"] and not _first_cause(summary))):
        yield f"Have a model find the causes by meaning: `reflexion runs report {source} --model MODEL`."
    if summary["feedback"]["false_passes"]:
        yield f"Measure the evaluator, which passed wrong answers: `reflexion audit {source} -o audit`."
    if counts["failures"] or counts["rescued"]:
        yield (
            "Read a few runs of the commonest cause. Fix it in your code or your prompt, or have rules "
            f"written for it: `reflexion learn {source} --reflector-model MODEL -o learnt`."
        )
    elif not counts["ended_early"] and not summary["feedback"]["runs"]:
        yield "No run failed, so check the evaluator with `reflexion export` and `reflexion audit`."
    elif not counts["ended_early"]:
        yield "No run failed. Keep collecting feedback, and run this report again."


def spending(figures: Summary, runs: int = 1) -> str:
    """In dollars or, where there are none to tell, in tokens. It is divided by `runs`."""
    if figures["cost"]:
        return dollars(figures["cost"] / runs)
    if figures["tokens"] is None:
        return "unknown"
    return counted(round(figures["tokens"] / runs), "token")


def moment(time: str) -> str:
    """`2026-03-01 14:30`."""
    return time[:16].replace("T", " ")


def _first_cause(summary: Summary) -> str:
    return str(summary["failures"][0]["feedback"])


def _new_playbook(change: Summary) -> bool:
    old, new = change["before"]["playbook"], change["after"]["playbook"]
    return bool(old and new and old != new)


def _change(change: Summary) -> str:
    before, after = change["before"], change["after"]
    old, new = (percent(each["passed"] / each["runs"]) for each in (before, after))
    text = (
        f"The pass rate {'fell' if change['fell'] else 'rose'} from {old} to {new} "
        f"around {moment(after['from'])} UTC "
        f"({counted(before['runs'], 'run')} before, and {after['runs']:,} since)."
    )
    if _new_playbook(change):
        text += f" At about that time, the agent went from {before['playbook']} to {after['playbook']}."
    if change["fell"] and (cause := change["commonest_cause"]):
        text += (
            f" The commonest cause since then, in {counted(cause['count'], 'run')}: {gist(cause['feedback'])}"
        )
    return text


def _outcomes(summary: Summary) -> Iterator[str]:
    known, passed, feedback = summary["with_outcome"], summary["passed"], summary["feedback"]
    if not known:
        yield f"Nothing is known of how the {counted(summary['runs'], 'run')} went."
        return
    judge = "" if feedback["runs"] else " by your evaluator"
    at_once = f", {summary['passed_at_once']:,} of them at the first trial" if summary["statuses"] else ""
    yield f"Passed{judge}: {passed:,} of {counted(known, 'run')} ({percent(passed / known)}){at_once}."
    others = [
        f"{count:,} {ending}"
        for ending, count in summary["endings"].items()
        if not ending.startswith("passed")
    ]
    if others and (summary["statuses"] or known < summary["runs"]):
        yield f"Of the others, {listed(others)}."
    if 0 < feedback["runs"] < known:
        yield (
            f"Feedback came on {counted(feedback['runs'], 'run')}, and says that "
            f"{percent(feedback['passed'] / feedback['runs'])} of them were right. It outranks the evaluator."
        )


def _costs(summary: Summary) -> str:
    spent = [counted(summary["usage"]["calls"], "model call")]
    if summary["cost"] or summary["tokens"]:
        spent.append(f"{spending(summary)}, which is {spending(summary, summary['runs'])} a run")
    sentences = [f"In all, the runs took {listed(spent)}."]
    if fraction := _fraction_of_later_trials(summary):
        sentences.append(f"Later trials and reflections made up {percent(fraction)} of that.")
    if summary["cost"] is None:
        sentences.append("The cost in dollars is unknown. Give the agent its model's price with prices=.")
    median, p95 = duration(summary["latency"]["median"]), duration(summary["latency"]["p95"])
    return " ".join([*sentences, f"Half of the runs took at most {median}, and 95% at most {p95}."])


def _fraction_of_later_trials(summary: Summary) -> float | None:
    usage, first = summary["usage"], summary["first_trials_usage"]
    if summary["cost"]:
        in_all, at_first = usage["cost"], first["cost"]
    else:
        in_all, at_first = tokens_in(usage), tokens_in(first)
    if not in_all or at_first is None:
        return None
    return float(round(1 - at_first / in_all, 6))


def _diagnosis(diagnosis: Summary) -> str:
    model, failed = diagnosis["model"], counted(diagnosis["failed"], "failed run")
    if diagnosis["out_of_budget"]:
        return f"The budget ended before {model} had finished, so the causes are grouped by their words."
    sample = f"a random {diagnosis['sampled']:,} of " if diagnosis["sampled"] < diagnosis["failed"] else ""
    text = f"The model {model} read {sample}the {failed}."
    if diagnosis["unread"] + diagnosis["other"] == diagnosis["sampled"]:
        text += " It found no cause, so the causes are grouped by their words."
    else:
        text += " The causes are its opinion, so read a few runs of each."
    if diagnosis["unread"]:
        text += f" It gave no readable reply on {counted(diagnosis['unread'], 'run')}."
    return text
