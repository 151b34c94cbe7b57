"""What a report may call solved: only what something other than the agent's own evaluator has checked."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from reflexion_graph.experiments.report.formatting import counted, listed

_SOURCES = {
    "scorer": "your scorer",
    "tests": "the rows' tests",
    "game": "winning the game",
    "answer": "the rows' answers",
}


def truth_of(sources: Iterable[str]) -> dict[str, Any]:
    """What decided whether a task is solved, and so what to call a task that is.

    `sources` has each task's `truth_source`.
    """
    tasks = Counter(sources)
    independent = [name for source, name in _SOURCES.items() if tasks[source]]
    if independent:
        label, text = "solved", f"Whether a task is solved was decided by {listed(independent)}."
        if tasks["evaluator"]:
            text += (
                f" But for {counted(tasks['evaluator'], 'task')} there is only the loop's own evaluator: "
                'there it means "passed by your evaluator", and is not audited.'
            )
    else:
        label = "passed by your evaluator"
        text = (
            "Not audited: only the loop's own evaluator checked the answers, so a task that it passed may "
            "still be wrong. For an independent check, give a --scorer."
        )
    return {"sources": dict(tasks), "independent": bool(independent), "label": label, "text": text}
