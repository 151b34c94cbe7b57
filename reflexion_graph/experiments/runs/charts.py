"""What the page draws of a log over time. Positions and heights are in percent of a chart."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from reflexion_graph.engine.text import dollars
from reflexion_graph.experiments.report.formatting import counted, percent
from reflexion_graph.experiments.runs.summary_text import moment

Period = Mapping[str, Any]


class Bar(NamedTuple):
    left: float
    width: float
    height: float
    title: str
    is_bad: bool = False


class Chart(NamedTuple):
    title: str
    top: str  # The value of a bar of full height.
    bars: list[Bar]


class Timeline:
    def __init__(self, summary: Mapping[str, Any]) -> None:
        self._summary, self._periods = summary, summary["trend"]["periods"]
        self._start, second = (datetime.fromisoformat(each["start"]) for each in self._periods[:2])
        self._length = second - self._start

    def date(self, time: str) -> str:
        """A time, as exact as the periods are."""
        return time[:10] if self._length.days else moment(time)

    def charts(self) -> Iterator[Chart]:
        change = self._summary["change"]
        fall = self._place(change["after"]["from"]) if change and change["fell"] else None
        passes = self._bars(lambda each: _ratio(each["passed"], each["with_outcome"]), 1, percent)
        marked = [
            bar._replace(is_bad=fall is not None and bar.left + bar.width / 2 >= fall) for bar in passes
        ]
        yield Chart("Pass rate", "100%", marked)

        if 0 < self._summary["feedback"]["runs"] < self._summary["with_outcome"]:
            good = self._bars(
                lambda each: _ratio(each["feedback"]["passed"], each["feedback"]["runs"]), 1, percent
            )
            yield Chart("Feedback that is good", "100%", good)

        figure, shown = ("cost", dollars) if self._summary["cost"] else ("tokens", _tokens)
        if most := max(_ratio(each[figure], each["runs"]) or 0 for each in self._periods):
            costs = self._bars(lambda each: _ratio(each[figure], each["runs"]), most, shown)
            yield Chart("Cost a run", shown(most), costs)

    def span(self, playbook: Period) -> Bar:
        """When a playbook was in use."""
        left, right = self._place(playbook["from"]), self._place(playbook["to"])
        dates = " to ".join(dict.fromkeys(self.date(playbook[end]) for end in ("from", "to")))
        return Bar(min(left, 99), max(right - left, 1), 100, dates)

    def _place(self, time: str) -> float:
        return 100 * ((datetime.fromisoformat(time) - self._start) / self._length) / len(self._periods)

    def _bars(
        self, value_of: Callable[[Period], float | None], top: float, shown: Callable[[float], str]
    ) -> list[Bar]:
        """A period without a value has no bar, and one of 0 has a thin one."""
        values: Sequence[tuple[Period, float | None]] = [(each, value_of(each)) for each in self._periods]
        return [
            Bar(
                left=self._place(each["start"]),
                width=90 / len(self._periods),
                height=max(100 * value / top, 2),
                title=f"{self.date(each['start'])}: {shown(value)} ({counted(each['runs'], 'run')})",
            )
            for each, value in values
            if value is not None
        ]


def _ratio(part: float | None, whole: int) -> float | None:
    return part / whole if whole and part is not None else None


def _tokens(count: float) -> str:
    return counted(round(count), "token")
