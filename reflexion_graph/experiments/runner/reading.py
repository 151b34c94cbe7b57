"""See whether a role reads a field of its input, such as the reference or the playbook."""

from collections.abc import Callable, Mapping, Set
from dataclasses import make_dataclass, replace
from functools import cache, partial
from typing import Any, ClassVar, TypeVar, cast

from reflexion_graph.engine.runtime.driver import BuiltinRole, call
from reflexion_graph.engine.validation.adapters import as_evaluator
from reflexion_graph.engine.validation.results import as_evaluation
from reflexion_graph.roles import Evaluation, Request, Submission

R = TypeVar("R", bound=Request)

# It starts a verdict's `basis`, which checkpoints and records keep, so a resumed run still knows.
_READ_THE_REFERENCE = "read the reference"


def watching_reference(evaluator: Any) -> BuiltinRole[Submission, Evaluation]:
    """The evaluator, with a note on each verdict for which it has read `submission.reference`."""
    inner = as_evaluator(evaluator)

    async def evaluate(submission: Submission) -> Evaluation:
        reads: list[str] = []
        result = await call(inner, watched(submission, {"reference"}, reads.append))
        verdict = as_evaluation(result, submission)
        if not reads or submission.reference is None:
            return verdict
        return replace(verdict, basis="; ".join(filter(None, [_READ_THE_REFERENCE, verdict.basis])))

    return BuiltinRole(evaluate, inner.prepare if isinstance(inner, BuiltinRole) else None)


def has_read_reference(verdict: Mapping[str, Any]) -> bool:
    """For a trial or a score."""
    return str(verdict["basis"]).startswith(_READ_THE_REFERENCE)


def watched(request: R, names: Set[str], on_read: Callable[[str], object]) -> R:
    """A copy of a role's input that calls `on_read(name)` when one of those fields is read.

    Printing it or copying it is no reading, and a copy from `replace` or `copy` is watched too.
    """
    kind = type(request)

    def read(self: R, name: str) -> Any:
        on_read(name)
        return vars(self)[name]

    class Watched(_without_fields(kind, frozenset(names))):  # type: ignore[misc]
        def __new__(cls, **fields: Any) -> Any:
            if names.isdisjoint(fields):
                return super().__new__(cls)
            return watched(kind(**vars(request) | fields), names - fields.keys(), on_read)

        def __init__(self, **fields: Any) -> None:
            self.__dict__.update(vars(request) | fields)

    for name in names:
        setattr(Watched, name, property(partial(read, name=name)))
    return cast(R, Watched()) if names else request


@cache
def _without_fields(kind: type, names: frozenset[str]) -> type:
    """`replace` and `repr` read every field, and pass over a class variable."""
    hidden = [(name, ClassVar[Any]) for name in names]
    return make_dataclass(kind.__name__, hidden, bases=(kind,), frozen=True, init=False)
