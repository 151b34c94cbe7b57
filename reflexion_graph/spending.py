"""What a run is charged for work that ran side by side, and how a fault ends a role's work."""

import logging
from collections.abc import Sequence
from typing import NotRequired

from langgraph.errors import GraphBubbleUp
from typing_extensions import TypedDict

from reflexion_graph.models.meter import Meter
from reflexion_graph.models.usage import total
from reflexion_graph.records import Usage
from reflexion_graph.state import State, Update
from reflexion_graph.text import clip, storable, without_secrets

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


class FaultKeepingMeter(Meter):
    """The meter under `on_error="keep"`. Once there is an answer to keep, any fault ends its block too."""

    kept_a_fault = False

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if super().__exit__(kind, error, traceback):
            return True
        if not is_fault(error) or (self.role, self.trial) == ("actor", 1):
            return False
        self.ending, self.kept_a_fault = ending_for(error, self.role, self.trial), True
        return True


def has_kept_a_fault(meter: Meter) -> bool:
    return isinstance(meter, FaultKeepingMeter) and meter.kept_a_fault


def is_fault(error: BaseException | None) -> bool:
    """LangGraph also raises to pause or to leave a graph, and Python to cancel."""
    return isinstance(error, Exception) and not isinstance(error, GraphBubbleUp)


def ending_for(fault: BaseException | None, role: str, trial: int) -> Update:
    """The update that ends a run at a fault which is not raised."""
    said = storable(clip(without_secrets(str(fault)), 300))
    reason = f"The {role} failed in trial {trial} with {type(fault).__name__}" + (
        f": {said}" if said else "."
    )
    logger.warning(reason)
    return {"status": "stalled", "reason": reason}
