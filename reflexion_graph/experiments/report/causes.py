"""Group failures by their cause, without a model, so only where the cause is certainly the same.

That holds for one criterion of a judge, and for texts that differ only in numbers, ids and quoted values.
One word can turn a text into its opposite, so similar texts stay apart.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from sys import intern
from typing import Any, Generic, NamedTuple, TypeVar, cast

from reflexion_graph.engine.text import clip, without_secrets
from reflexion_graph.evaluators.criteria import Unmet, read_feedback

T = TypeVar("T")
U = TypeVar("U")

WORDING_LIMIT = 600  # Characters that are shown of a text. All of it is compared.
MOST_WORDINGS = 3
# A quotation in this fraction of the failures with its wording, such as a field's name, is part of the cause.
USUAL = 0.2
# Groups are scattered if so many, each below a fraction of the failures, together hold a fraction of them.
MANY_GROUPS, SMALL_GROUP, SCATTERED = 5, 0.2, 0.4

_QUOTATION = re.compile(r"""(?<!\w)(?:"[^"\n]*"|'[^'\n]*'|`[^`\n]*`|\u201c[^\u201d\u201c\n]*\u201d)(?!\w)""")
_EMAIL_ADDRESS = r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)+"
_WITH_A_DIGIT = r"(?<![A-Za-z_-])[A-Za-z_-]*+\d(?:[A-Za-z\d_-]|[.,:]\d)*+"
_NUMBER_OR_ID = re.compile(f"{_EMAIL_ADDRESS}|{_WITH_A_DIGIT}", re.ASCII)
_TOOL_ERROR = re.compile(r"\s*(?:Error|[A-Z]\w*(?:Error|Exception))(?::|\(| invoking tool| executing tool)")


@dataclass(frozen=True)
class Cause(Generic[T]):
    """Failures that have one cause. A failure can have several."""

    feedback: str  # Its name: a criterion, or the commonest of its wordings. Empty if no reason was given.
    failures: list[T]
    places: list[int]  # Where its failures are among all. It stays whole if only some `failures` are shown.
    of: int  # How many failures there are in all.
    wordings: list[tuple[str, int]]  # The commonest texts, each with its count.
    is_named: bool = False  # By a judge's criterion or by a model, so that its wordings may vary freely.
    note: str = ""  # What a page says after the count.

    @property
    def count(self) -> int:
        return len(self.places)

    def shown_as(self, failures: list[U], note: str = "") -> "Cause[U]":
        """The same cause with other values, such as links, for all or some of its failures."""
        return replace(cast("Cause[U]", self), failures=failures, note=note)


class _Reason(NamedTuple):
    """One thing that a feedback objects to. Hashes stand for texts, which would fill the memory."""

    wording: str
    criterion: str | None
    pattern: int  # The text without its values.
    quotations: tuple[int, ...]


class Grouping(Generic[T]):
    """Takes failures one at a time, and keeps only a bounded part of each text."""

    def __init__(self) -> None:
        self._failures: list[T] = []
        self._places: dict[_Reason, list[int]] = defaultdict(list)

    def add(self, failure: T, feedback: str | Sequence[str]) -> None:
        for reason in _reasons([feedback] if isinstance(feedback, str) else feedback):
            self._places[reason].append(len(self._failures))
        self._failures.append(failure)

    def causes(self) -> list[Cause[T]]:
        """The largest comes first."""
        causes = map(self._cause, _same_causes(self._places))
        return sorted(causes, key=lambda cause: (-cause.count, cause.places[0]))

    def _cause(self, reasons: list[_Reason]) -> Cause[T]:
        wordings = Counter[str]()
        for reason in reasons:
            wordings[reason.wording] += len(self._places[reason])
        commonest = wordings.most_common(MOST_WORDINGS)
        criterion = next((reason.criterion for reason in reasons if reason.criterion), None)
        places = sorted({place for reason in reasons for place in self._places[reason]})
        return Cause(
            feedback=criterion or commonest[0][0],
            failures=[self._failures[place] for place in places],
            places=places,
            of=len(self._failures),
            wordings=commonest,
            is_named=bool(criterion),
        )


def group_by_cause(failures: Iterable[tuple[T, str | Sequence[str]]]) -> list[Cause[T]]:
    """Group failures, each given with its feedback or with several such texts. The largest group is first."""
    grouping = Grouping[T]()
    for failure, feedback in failures:
        grouping.add(failure, feedback)
    return grouping.causes()


def share_a_cause(feedback: str, other: str) -> bool:
    return any(cause.count == 2 for cause in group_by_cause(enumerate([feedback, other])))


def failures_in(causes: Iterable[Cause[Any]]) -> int:
    """How many failures have any of these causes."""
    return len({place for cause in causes for place in cause.places})


def are_scattered(causes: Sequence[Cause[Any]]) -> bool:
    """Whether many groups are small, as when one cause is worded in many ways."""
    small = [cause for cause in causes if not cause.is_named and cause.count < SMALL_GROUP * cause.of]
    return len(small) >= MANY_GROUPS and failures_in(small) >= SCATTERED * causes[0].of


def is_tool_error(result: str) -> bool:
    """Whether a tool's result starts as LangGraph and Python word an error."""
    return bool(_TOOL_ERROR.match(result))


def tool_errors(steps: Iterable[Mapping[str, Any]]) -> list[str]:
    """The errors that a trial's tools returned, each after its tool's name."""
    return [
        f"{step['tool']}: {step['observation']}"
        for step in steps
        if step.get("tool") and is_tool_error(step["observation"])
    ]


def _reasons(texts: Iterable[str]) -> Iterable[_Reason]:
    unmet = [each for text in texts if text.strip() for each in read_feedback(without_secrets(text))]
    return dict.fromkeys(map(_as_reason, unmet or [Unmet("")]))


def _as_reason(unmet: Unmet) -> _Reason:
    pattern = _NUMBER_OR_ID.sub("0", _QUOTATION.sub('""', unmet.text))
    return _Reason(
        wording=clip(unmet.reason or unmet.text, WORDING_LIMIT),
        criterion=intern(clip(unmet.text, WORDING_LIMIT)) if unmet.is_criterion else None,
        pattern=hash(unmet.text if unmet.is_criterion else " ".join(pattern.casefold().split()).rstrip(".")),
        quotations=() if unmet.is_criterion else tuple(map(hash, _QUOTATION.findall(unmet.text))),
    )


def _same_causes(places: Mapping[_Reason, list[int]]) -> Iterator[list[_Reason]]:
    # A judge may give a reason at one time and none at another.
    criteria = {reason.criterion: reason.pattern for reason in places if reason.criterion}
    by_pattern: dict[int, list[_Reason]] = defaultdict(list)
    for reason in places:
        pattern = reason.pattern if reason.criterion else criteria.get(reason.wording, reason.pattern)
        by_pattern[pattern].append(reason)

    for reasons in by_pattern.values():
        if any(reason.criterion for reason in reasons):
            yield reasons
        else:
            yield from _by_usual_quotations(reasons, places)


def _by_usual_quotations(
    reasons: list[_Reason], places: Mapping[_Reason, list[int]]
) -> Iterable[list[_Reason]]:
    quoted = Counter[int]()
    for reason in reasons:
        quoted.update(dict.fromkeys(reason.quotations, len(places[reason])))
    least = max(2, USUAL * sum(len(places[reason]) for reason in reasons))
    groups = defaultdict(list)
    for reason in reasons:
        groups[tuple(each if quoted[each] >= least else None for each in reason.quotations)].append(reason)
    return groups.values()
