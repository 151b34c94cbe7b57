"""What a run is charged for work that ran side by side, and how an error ends a role's work."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import NotRequired

from langgraph.errors import GraphBubbleUp
from typing_extensions import TypedDict

from reflexion_graph.engine.event_loop import in_worker_thread
from reflexion_graph.engine.models.meter import Meter
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.records import Usage
from reflexion_graph.engine.text import clip, storable, without_secrets
from reflexion_graph.engine.user_code import users_line
from reflexion_graph.state import State, Update

logger = logging.getLogger(__name__)


class Spending(TypedDict):
    """A meter's readings, as a checkpoint holds them."""

    usage: Usage
    charged: int  # The tokens that count against the budget.
    charged_cost: NotRequired[float]  # The same, in dollars.


def spending_of(meter: Meter) -> Spending:
    return Spending(usage=meter.usage, charged=meter.charged_tokens, charged_cost=meter.charged_cost)


def side_by_side(parts: Sequence[Spending]) -> Spending:
    """The sum of work that ran in parallel. It took as long as its slowest part."""
    usage = total(*(part["usage"] for part in parts))
    usage["seconds"] = max((part["usage"]["seconds"] for part in parts), default=0.0)
    return Spending(
        usage=usage,
        charged=sum(part["charged"] for part in parts),
        charged_cost=sum(part.get("charged_cost", 0) for part in parts),
    )


def charged(state: State, spent: Spending) -> Update:
    """The update that adds this spending to the run's."""
    return {
        "usage": total(state["usage"], spent["usage"]),
        "charged_tokens": state["charged_tokens"] + spent["charged"],
        "charged_cost": state.get("charged_cost", 0) + spent.get("charged_cost", 0),
    }


class ErrorKeepingMeter(Meter):
    """The meter under `on_error="keep"`. Once there is an answer to keep, any error ends its block too."""

    kept_an_error = False

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if super().__exit__(kind, error, traceback):
            return True
        if not is_error(error) or (self.role, self.trial) == ("actor", 1):
            return False
        self.ending, self.kept_an_error = ending_for(error, self.role, self.trial), True
        return True


def has_kept_an_error(meter: Meter) -> bool:
    return isinstance(meter, ErrorKeepingMeter) and meter.kept_an_error


def is_error(error: BaseException | None) -> bool:
    """LangGraph also raises to pause or to leave a graph, and Python to cancel."""
    return isinstance(error, Exception) and not isinstance(error, GraphBubbleUp)


def ending_for(error: BaseException | None, role: str, trial: int) -> Update:
    """The update that ends a run at an error which is not raised."""
    said = storable(clip(without_secrets(str(error)), 300))
    reason = f"The {role} failed in trial {trial} with {type(error).__name__}" + (
        f": {said}" if said else "."
    )
    # The reason may go to a server's client, so only the warning has a path.
    line = in_worker_thread(partial(users_line, error)) if error else None
    logger.warning("%s%s", reason, f" (in {line})" if line else "")
    return {"status": "stalled", "reason": reason}
