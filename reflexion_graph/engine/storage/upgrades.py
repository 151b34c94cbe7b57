"""Bring the checkpoints and trials that 0.1.0 stored into today's form, as they are read.

`experiments/runner/upgrades.py` does the same for a folder of results.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

from reflexion_graph.engine.settings.context import Settings
from reflexion_graph.roles import Step, Trial

S = TypeVar("S", bound=Mapping[str, Any])

_CALL_AS_TEXT = re.compile(r"([\w.-]+)\((\{.*\})\)", re.DOTALL)


def upgraded_state(state: S, settings: Settings) -> S:
    """A run's state, with those of the agent's `settings` that have been added since the run began."""
    if "settings" not in state:
        return state
    return cast(S, {**state, "settings": settings | state["settings"]})


def upgraded_branch(branch: S, lineage_of: Callable[[Sequence[Trial]], Any]) -> S:
    """A branch of a search, which held all the trials in place of its lineage."""
    return branch if "lineage" in branch else cast(S, {**branch, "lineage": lineage_of(branch["trials"])})


def owes_no_model_call(turn: Any) -> bool:
    """Whether a turn of the middleware was sent to the model node only to meet the model. It says so once."""
    if lost := bool(turn.get("model_lost")):
        turn["model_lost"] = False
    return lost


def upgraded_trial(trial: Trial) -> Trial:
    """A trial with `by_model`, which only the wording of its basis gave, and with its tool calls as data."""
    last = trial["basis"].rpartition("; ")[2]
    by_model = last.startswith(("a model's", "the model's", "an estimate")) or "self-written" in last
    return {
        **trial,
        "by_model": trial.get("by_model", by_model),
        "steps": list(map(_with_call, trial["steps"])),
    }


def last_valid_json(candidates: Sequence[str], is_valid: Callable[[str], bool]) -> str:
    """The value that was accepted from an answer with several, which is now refused as ambiguous."""
    return next(filter(is_valid, reversed(candidates)), "null")


def _with_call(step: Step) -> Step:
    if "tool" not in step and (found := _CALL_AS_TEXT.fullmatch(step["action"])):
        with suppress(ValueError):
            return {**step, "tool": found[1], "args": json.loads(found[2])}
    return step
