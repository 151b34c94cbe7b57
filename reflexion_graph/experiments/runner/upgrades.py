"""Bring what earlier releases stored in a results folder into today's form, as it is read."""

from typing import Any

OTHER_PROMPTS = "An earlier version began this experiment, with other built-in prompts. The results mix both."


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
