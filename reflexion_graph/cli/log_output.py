"""`reflexion runs report`, and what it prints."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from reflexion_graph.cli import exits
from reflexion_graph.cli.display import cost, note, output, print_json, print_table
from reflexion_graph.cli.experiment_options import Terminal
from reflexion_graph.cli.models import model_name
from reflexion_graph.cli.options import picked, prices
from reflexion_graph.engine.text import dollars, printable
from reflexion_graph.experiments.report.formatting import counted, gist
from reflexion_graph.experiments.runs.api import Report, plan_report
from reflexion_graph.experiments.runs.summary_text import spending

MOST_CAUSES = 5

_TITLES = {
    "failures": "Why runs failed",
    "ended_early": "What ended runs early",
    "rescued": "Why first attempts failed, in runs that passed later",
}


async def report(arguments: Namespace) -> int:
    given = picked(arguments, "out", "force", "columns", "since", "limit", "seed", "prompts", "cost_budget")
    given |= picked(arguments, "base_url", "temperature", "max_tokens") | {"prices": prices(arguments)}
    if not (arguments.model or arguments.base_url):
        if arguments.dry_run:
            raise ValueError("--dry-run has an effect only with a model. Name one with --model.")
        summary = plan_report(arguments.log, model=None, say=note, **given).finish(None)
        (print_json if arguments.json else _show_summary)(summary)
        return _finish(arguments, summary)

    terminal = Terminal(arguments, has_folder=False)
    model = model_name(arguments.model, arguments.base_url)
    plan = plan_report(arguments.log, model=model, **given | vars(terminal.execution))
    return await _with_a_model(arguments, plan, terminal)


async def _with_a_model(arguments: Namespace, plan: Report, terminal: Terminal) -> int:
    diagnosing = plan.diagnosing
    assert diagnosing
    if arguments.dry_run:
        (print_json if arguments.json else _show_estimate)(diagnosing.estimate())
        return exits.PASSED

    async def work() -> dict[str, Any]:
        return plan.finish(await diagnosing.run())

    return await terminal.run(
        work, _show_summary, lambda summary: _finish(arguments, summary), lambda: diagnosing.models.loaded
    )


def _finish(arguments: Namespace, summary: Mapping[str, Any]) -> int:
    """Print the notes, and return the exit status."""
    for warning in summary["warnings"]:
        note(warning, "yellow")
    if diagnosis := summary["diagnosis"]:
        note(f"The model's replies are kept in {diagnosis['folder']}: {cost(diagnosis['usage'])}.")
    if arguments.out:
        note(f"The report: {arguments.out}")
    elif summary["runs"] and not arguments.json:
        note("For a page with the conversations, add -o runs.html.")
    return exits.NOT_PASSED if diagnosis and diagnosis["out_of_budget"] else exits.PASSED


def _show_estimate(found: Mapping[str, Any]) -> None:
    print(
        f"The model would read {found['sampled']:,} of {counted(found['failed'], 'failed run')}, "
        f"in at most {counted(found['most_calls'], 'call')}."
    )
    if found["cost"] is None:
        print("The cost is unknown. Give the model's price with --price NAME=INPUT,OUTPUT.")
    elif any(found["cost"]):
        least, most = map(dollars, found["cost"])
        print(f"From {least} to about {most}, if every reply is long and has to be asked for again.")


def _show_summary(summary: Mapping[str, Any]) -> None:
    print(printable("\n".join(summary["text"])))
    for kind, title in _TITLES.items():
        if not (causes := summary[kind]):
            continue
        output.print(f"\n{title}" + (", in a model's opinion" if causes[0]["by_model"] else ""), style="bold")
        rows = [
            (_count(each), spending(each), gist(each["feedback"]) or "(no reason was given)")
            for each in causes[:MOST_CAUSES]
        ]
        if causes[MOST_CAUSES:]:
            rows.append(("", "", "(and rarer causes)"))
        if summary["cost"] or summary["tokens"]:
            print_table(("Runs", "Cost", "Reason"), rows)
        else:
            print_table(("Runs", "Reason"), [(count, reason) for count, _, reason in rows])
    if summary["scattered"] and not summary["failures"][0]["by_model"]:
        print("There are many small groups, so a cause that is worded in many ways may be split.")
    if summary["next"]:
        output.print("\nWhat to do next", style="bold")
        print(printable("\n".join(summary["next"])))


def _count(cause: Mapping[str, Any]) -> str:
    if "interval" not in cause:
        return f"{cause['count']:,}"
    low, high = cause["interval"]
    return f"about {cause['count']:,} ({low:,} to {high:,})"
