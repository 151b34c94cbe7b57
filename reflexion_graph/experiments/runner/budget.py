"""The dollars that an experiment has spent, over all its starts."""

import math
from pathlib import Path

from reflexion_graph.experiments.runner.records import Journal
from reflexion_graph.roles import Usage

SPENDING = "spending.jsonl"


class OutOfBudget(Exception):
    """The experiment has spent its `cost_budget`. A higher one goes on from there."""


class Budget:
    """Each piece of work is charged under a name, so that charging it again after a resume adds nothing."""

    def __init__(self, folder: Path, limit: float | None) -> None:
        self.limit = limit or math.inf
        self._journal = Journal(folder / SPENDING)
        entries = self._journal.read(repair=True)
        self._charges: dict[str, float] = {entry["name"]: entry["dollars"] for _, entry in entries}
        self.spent = sum(self._charges.values())
        self.has_stopped_work = False

    def check(self) -> None:
        """Call this before any work starts."""
        if self.spent >= self.limit:
            self.has_stopped_work = True
            raise OutOfBudget(
                f"Stopped at the budget of ${self.limit:g}. Run it again with a higher one to go on."
            )

    def charge(self, name: str, dollars: float) -> None:
        before = self._charges.get(name, 0)
        if dollars != before:
            self._journal.add({"name": name, "dollars": dollars})
            self._charges[name] = dollars
            self.spent += dollars - before

    def require_known(self, usage: Usage, charged: float) -> None:
        """Raise if there is a limit, and some work has called a model that has no price."""
        estimated = charged and usage["input_tokens"] is None  # The price is known, but not the tokens.
        if self.limit < math.inf and usage.get("cost", 0) is None and not estimated:
            raise ValueError(
                "cost_budget needs the price of every model that is called. Give it with --price."
            )
