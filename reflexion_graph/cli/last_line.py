"""The last line of a run: how it went, what it cost, and what to do next."""

from collections.abc import Mapping
from typing import Any

from reflexion_graph.cli.display import cost
from reflexion_graph.engine.storage.runs import StoredRun

_ADVICE = {
    "out_of_trials": "Try a higher --max-trials or a stronger --model",
    "out_of_budget": "Run it again with a larger budget",
    "stalled": "The attempts stopped improving, so try --schedule rethink or a stronger --model",
    "unverified": "Nothing could check the answer, so check it yourself",
}


def outcome(values: Mapping[str, Any]) -> str:
    """How a finished run ended: its status, its best trial, any reason, and its cost."""
    status, trials = values["status"], values["trials"]
    which = "no trial was finished"
    if trials:
        best = trials[trials[-1]["best"] - 1]
        which = f"trial {best['number']} of {len(trials)}"
        if status != "passed":
            which += " was the best"
        if best["basis"] not in ("", values.get("reason")):
            which += f", {best['basis']}"
    sentences = [f"{status.replace('_', ' ')}: {which}", values.get("reason"), cost(values["usage"])]
    return " ".join(" ".join(f"{each.removesuffix('.')}." for each in sentences if each).split())


def last_line(run: StoredRun, values: Mapping[str, Any]) -> str:
    advice = "Reword or shorten the task" if values.get("reason") else _ADVICE.get(values["status"])
    step = f"{advice}. " if advice else ""
    return f"{outcome(values)} {step}See every trial with: reflexion runs show {run['run_id']}"
