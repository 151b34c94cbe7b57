"""The default actor: one model call, whose reply is the answer."""

from reflexion_graph.models.replies import ask
from reflexion_graph.roles import Attempt, Brief, Evaluation, Submission
from reflexion_graph.runtime.driver import BuiltinRole
from reflexion_graph.validation.results import attempt_from


@BuiltinRole
async def answer(brief: Brief) -> Attempt:
    return attempt_from(await ask(brief.model, brief.messages, schema=brief.response_schema), brief)


@BuiltinRole
async def well_formed(submission: Submission) -> Evaluation:
    """The evaluator where there is only a `response_format`. An answer that reaches it has validated."""
    return Evaluation(True, basis="the answer has the required format")
