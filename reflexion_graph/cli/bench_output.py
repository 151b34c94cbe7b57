"""What `reflexion bench` prints."""

from typing import Any

from reflexion_graph.cli.display import note, print_table
from reflexion_graph.text import dollars, printable


def show_summary(summary: dict[str, Any]) -> None:
    if summary["warning"]:
        note(summary["warning"], "yellow")
    rows = [
        {
            "Strategy": name,
            "Solved": f"{each['solved']} of {each['tasks']}",
            "Calls": each["usage"]["calls"],
            "Tokens": _tokens(each["usage"]),
            "Cost": each["usage"]["cost"] and dollars(each["usage"]["cost"]),
            "Repeats": each["repeated_attempts"],
            "Unscored": each["unscored"],
            "Faults": each["faults"],
            "False passes": each["audit"]["false_passes"],
            "False failures": each["audit"]["false_failures"],
        }
        for name, each in summary["strategies"].items()
    ]
    shown = [column for column in rows[0] if any(row[column] for row in rows)]
    print_table(
        shown, (["unknown" if row[column] is None else row[column] for column in shown] for row in rows)
    )
    if summary["comparisons"]:
        print()
        print_table(
            ("Strategy", "Baseline", "Equal", "Solved", "Points", "95% interval", "Verdict"),
            (
                (
                    each["strategy"],
                    each["baseline"],
                    each["matched"],
                    "{:g} against {:g}".format(*each["solved"]),
                    f"{100 * each['difference']:+.1f}",
                    " to ".join(f"{100 * end:+.1f}" for end in each["interval"]),
                    each["verdict"],
                )
                for each in summary["comparisons"]
            ),
        )
    if chosen := summary["recommendation"]:
        print(printable(f"\nRecommendation: {chosen['text']}\n\n{chosen['code']}"))
    print(f"\n{summary['verdict']}")


def _tokens(usage: dict[str, Any]) -> str:
    counts = usage["input_tokens"], usage["output_tokens"]
    return "unknown" if None in counts else f"{sum(counts):,}"
