"""Bring what earlier releases stored in a results folder into today's form, as it is read.

`engine/storage/upgrades.py` does the same for checkpoints and trials.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from reflexion_graph.engine.models.usage import total

OTHER_PROMPTS = "An earlier version began this experiment, with other built-in prompts. The results mix both."
ANY_VERSION = "*"


def upgraded_settings(stored: dict[str, Any]) -> dict[str, Any]:
    if "sources" in stored:
        return stored
    # Up to 0.2.0, fingerprints were made from bytecode. With `sources` as `None`, they are not compared.
    missing: dict[str, Any] = {"sources": None, "finished": False, "built_in_prompts": {}, "notes": []}
    if "experiment" not in stored:  # 0.1.0 had only `bench`.
        missing |= {"experiment": "bench", "hide_rubric": False, "duplicates_together": False}
    if "fingerprints" not in stored:
        missing["notes"] = [OTHER_PROMPTS]
    return missing | stored


def is_same_setting(stored: Mapping[str, Any], name: str, now: Any) -> bool:
    """Earlier releases named our own roles by classes that have been renamed since."""
    kind = name.partition(" of ")[0] if stored["sources"] is None else None
    if kind == "scorer":
        return (stored.get(name) is None) == (now is None)
    return kind == "parts" or stored.get(name) == now


def upgraded_record(record: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """The record with all its keys. One that cannot count as it is also gets `redo`."""
    if "truth_source" not in record:
        return _from_the_first_release(record, settings)
    if settings["experiment"] in ("compare", "learn") and re.fullmatch("[0-9a-f]{16}", record["version"]):
        # 0.2.0 hashed an arm's arguments in another way. In these folders its name says all.
        return record | {"version": ANY_VERSION}
    return record


def unaccounted_dollars(records: Iterable[Mapping[str, Any]]) -> float:
    """What a benchmark's runs cost, which 0.1.0 kept no account of. Each run's longest record comes last."""
    runs = {(each["task_id"], each["repeat"], each["strategy"]): each for each in records}
    spent, first_trials = 0.0, set()
    for (task_id, repeat, _), run in runs.items():
        spent += run["state"].get("charged_cost", 0)
        if run["trials"]:  # Strategies that shared a first trial have the same figures for it.
            usages = [usage for role, usage in run["trials"][0]["usage"].items() if role != "reflector"]
            if (first := (task_id, repeat, repr(usages))) in first_trials:
                spent -= total(*usages)["cost"] or 0
            first_trials.add(first)
    return spent


def _from_the_first_release(record: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    truth, by_model = record["truth"], record.get("truth_by_model", record["kind"] == "rubric")
    blank = {"score": None, "feedback": "", "basis": "", "by_model": by_model, "usage": total()}
    missing = {
        "version": "",
        "scores": [{"passed": right, **blank} for right in truth],
        "solved_after": [truth[trial["best"] - 1] for trial in record["trials"]],
        "matches_answer": [None] * len(truth),
        "truth_source": _truth_source(record, settings),
        "truth_by_model": by_model,
        "scorer_fault": None,
        "scoring_usage": total(),
    }
    error = (record["fault"] or "").partition(":")[0]
    if "cost" not in record["usage"] and error and not re.search("Refusal|Overflow", error):
        missing["redo"] = "run"  # Every HTTP 400 was blamed on the task, even that of an empty account.
    elif record["kind"] == "answer" and missing["truth_source"] == "evaluator":
        # Any evaluator overruled the row's answer. A model no longer may, and other code only if it is
        # seen to read that answer.
        missing["redo"] = "scoring" if by_model else "run"
    return missing | record


def _truth_source(record: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    if settings.get("scorer"):
        return "scorer"
    if record["kind"] == "answer" and "evaluator" in settings.get("parts", {}) and record["oracle"]:
        return "evaluator"
    by_kind = {"python": "tests", "rust": "tests", "game": "game", "answer": "answer"}
    return by_kind.get(record["kind"], "evaluator")
