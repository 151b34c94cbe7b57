"""What `reflexion bench` prints: short answers to the questions of its report, in the same order."""

from typing import Any

from reflexion_graph.cli.display import output, print_table
from reflexion_graph.engine.text import dollars, printable
from reflexion_graph.experiments.bench import bench_text
from reflexion_graph.experiments.bench.summary import table_of_options
from reflexion_graph.experiments.report.formatting import counted, duration, gist, number, percent

MOST_CAUSES = 3


def show_summary(summary: dict[str, Any]) -> None:
    for warning in summary["warnings"]:
        _say(f"{warning}\n", "yellow")
    if chosen := summary["recommendation"]:
        _say(f"Recommendation: {chosen['text']}\n\n{chosen['code']}\n")
    _show_options(summary)
    _show_groups(summary)
    _say(summary["truth"]["text"])
    if summary["passes_by_trial"]:
        _say(bench_text.right_passes(summary["passes_by_trial"]))
    for text in [answer["text"] for answer in summary["answers"]] or [summary["verdict"]]:
        _say(f"\n{text}")
    if failures := summary["failures"]:
        in_all = counted(chosen["failed"], "failure")
        _say(f"\nWhat still fails with the recommended option ({in_all}), commonest first:")
        for cause in failures[:MOST_CAUSES]:
            _say(f"{cause['count']:>6,}  {gist(cause['feedback']) or 'No reason was given.'}")
    _say(f"\n{summary['next_step']}")


def _say(text: str, style: str | None = None) -> None:
    output.print(printable(text), style=style)


def _show_options(summary: dict[str, Any]) -> None:
    if not (options := table_of_options(summary)):
        return
    chosen, label = summary["recommendation"], summary["truth"]["label"].capitalize()
    priced = any(option["cost"] for option in options)
    rows = []
    for option in options:
        name, rate, tasks = bench_text.option_name(option), option["solved"], option["tasks"]
        row = {
            "Option": f"{name} (recommended)" if chosen and name == bench_text.option_name(chosen) else name,
            label: f"{number(rate * tasks)} of {tasks:,} ({percent(rate)})",
        }
        if any(each["false_passes"] for each in options):
            row["False passes"] = f"{option['false_passes']:,}"
        if priced:
            row["Cost a task"] = dollars(option["cost"])
        else:
            row["Tokens a task"] = f"{option['tokens']:,.0f}"
        row["Median time"] = duration(option["latency"]["median"])
        if chosen and chosen["worth"]:
            row["Profit a task"] = "" if option["profit"] is None else bench_text.profit(option)
        rows.append(row)
    print_table(list(rows[0]), (list(row.values()) for row in rows))
    print()


def _show_groups(summary: dict[str, Any]) -> None:
    if not summary["by"]:
        return
    names = list(summary["strategies"])
    rows = []
    for value, group in summary["by"]["values"].items():
        solved = list(group["solved"].values())
        if summary["recommendation"]:
            solved.insert(0, group["recommended"])
        rows.append([gist(value, 40), group["tasks"], *(percent(each / group["tasks"]) for each in solved)])
    if summary["recommendation"]:
        names.insert(0, "Recommended")
    _say(f"By {summary['by']['column']}, the percentage {summary['truth']['label']}:")
    print_table(["Value", "Tasks", *names], rows)
    print()
