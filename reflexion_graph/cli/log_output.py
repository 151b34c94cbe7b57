"""What `reflexion runs report` prints."""

from typing import Any

from reflexion_graph.cli.display import output, print_table
from reflexion_graph.engine.text import printable
from reflexion_graph.experiments.report.formatting import gist
from reflexion_graph.experiments.runs.summary import spending

MOST_CAUSES = 5

_TITLES = {
    "failures": "Why runs failed",
    "ended_early": "What ended runs early",
    "rescued": "Why first attempts failed, in runs that passed later",
}


def show_summary(summary: dict[str, Any]) -> None:
    print(printable("\n".join(summary["text"])))
    for kind, title in _TITLES.items():
        if not (causes := summary[kind][:MOST_CAUSES]):
            continue
        output.print(f"\n{title}", style="bold")
        rows = [(f"{each['count']:,}", spending(each), gist(each["feedback"]) or "(none)") for each in causes]
        if others := summary["counts"][kind] - sum(each["count"] for each in causes):
            rows.append((f"{others:,}", "", "(rarer causes)"))
        print_table(("Runs", "Cost", "Reason"), rows)
