"""What a built-in judge is given besides its criteria: a playbook, and the task's reference.

Both travel to the judge with the submission, so they reach one that is inside `rubric` or `all_of`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypedDict, TypeVar, Unpack, cast
from weakref import WeakKeyDictionary

from reflexion_graph.engine.runtime.driver import BuiltinRole, role_factory
from reflexion_graph.memory.playbook import PlaybookSource, read_playbook
from reflexion_graph.roles import Evaluation, Submission

BuiltinEvaluator: TypeAlias = BuiltinRole[Submission, Evaluation]
E = TypeVar("E")

# The `work` of each evaluator that has a judge in it, and the text of that judge's playbook. The arguments
# in a role's `made_by` would not do: they name a file that may have changed, and a rubric may need no judge.
_PLAYBOOKS: WeakKeyDictionary[object, str] = WeakKeyDictionary()


class Guidance(TypedDict, total=False):
    """What the judge is given. A key that is left out is off."""

    playbook: str  # Its text.
    show_reference: bool
    keep_reasons: bool  # Put the reasons in the feedback, although the judge has seen the reference.


@dataclass(frozen=True, kw_only=True)
class _GuidedSubmission(Submission):
    guidance: Guidance


def guidance_of(submission: Submission) -> Guidance:
    """What the evaluators around a judge have added to its submission."""
    return submission.guidance if isinstance(submission, _GuidedSubmission) else {}


def as_judge(
    evaluator: BuiltinEvaluator, playbook: PlaybookSource | None, show_reference: bool
) -> BuiltinEvaluator:
    """An evaluator that asks a judge, with the two arguments that `judge` and `rubric` share."""
    _PLAYBOOKS[evaluator.work] = ""
    if show_reference:
        evaluator = _guided(evaluator, show_reference=True)
    advice = read_playbook(playbook)
    return evaluator if advice is None else with_playbook(evaluator, advice.text)


def note_judges(evaluator: BuiltinEvaluator, members: Sequence[object]) -> BuiltinEvaluator:
    """Let `playbook_of` find the judges among the members of an evaluator, and return it."""
    playbooks = [text for text in map(playbook_of, members) if text is not None]
    if playbooks:
        _PLAYBOOKS[evaluator.work] = "\n\n".join(dict.fromkeys(filter(None, playbooks)))
    return evaluator


def playbook_of(evaluator: object) -> str | None:
    """The text of the judge's playbook, which may be empty, or `None` if there is no built-in judge."""
    return _PLAYBOOKS.get(evaluator.work) if isinstance(evaluator, BuiltinRole) else None


def with_playbook(evaluator: object, text: str) -> BuiltinEvaluator:
    """The same evaluator, whose judges have this text in place of their own playbook."""
    if playbook_of(evaluator) is None:
        raise ValueError("Only judge() and rubric() take a playbook, alone or inside all_of().")
    guided = _guided(cast(BuiltinEvaluator, evaluator), playbook=text)
    _PLAYBOOKS[guided.work] = text
    return guided


def with_reasons(evaluator: E) -> E:
    """The same evaluator, with the reasons of a judge that sees the reference in its feedback.

    They may give the reference away, so this is for verdicts that no actor will read.
    """
    if playbook_of(evaluator) is None:
        return evaluator
    return cast(E, _guided(cast(BuiltinEvaluator, evaluator), keep_reasons=True))


@role_factory
def _guided(evaluator: BuiltinEvaluator, **guidance: Unpack[Guidance]) -> BuiltinEvaluator:
    async def evaluate(submission: Submission) -> Evaluation:
        merged = guidance | guidance_of(submission)  # What was given further out wins.
        return await evaluator.work(_GuidedSubmission(**{**vars(submission), "guidance": merged}))

    guided = BuiltinRole(evaluate, evaluator.prepare)
    _PLAYBOOKS[guided.work] = _PLAYBOOKS[evaluator.work]
    return guided
