"""A person as the evaluator, through LangGraph's `interrupt`."""

from collections.abc import Mapping

from langgraph.types import interrupt

from reflexion_graph.engine.runtime.driver import BuiltinRole, role_factory
from reflexion_graph.roles import Evaluation, Submission

QUESTION = 'Does this pass? Answer "yes", or say what to change.'

_YES = ("y", "yes", "ok", "pass", "true", "accept", "approve", "lgtm")
_NO = ("", "n", "no", "fail", "false")


@role_factory
def human() -> BuiltinRole[Submission, Evaluation]:
    """Pause the run until a person has judged the answer. The graph needs a checkpointer.

    Resume with `Command(resume=...)`: "yes", the feedback, or `{"passed": ..., "feedback": ...}`.
    """

    async def evaluate(submission: Submission) -> Evaluation:
        reply = interrupt(
            {"question": QUESTION, "answer": submission.answer, "trial": len(submission.trials) + 1}
        )
        if isinstance(reply, Mapping):
            return Evaluation(
                reply.get("passed") is True, feedback=str(reply.get("feedback") or ""), basis="a person"
            )
        word = str(reply).strip(" .!\n").lower()
        return Evaluation(word in _YES, feedback="" if word in _YES + _NO else str(reply), basis="a person")

    return BuiltinRole(evaluate)
