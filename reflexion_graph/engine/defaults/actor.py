"""The default actor: one model call, whose reply is the answer."""

from reflexion_graph.engine.models.replies import ask
from reflexion_graph.engine.runtime.driver import BuiltinRole
from reflexion_graph.engine.validation.results import attempt_from
from reflexion_graph.roles import Attempt, Brief, Evaluation, Submission


@BuiltinRole
async def answer(brief: Brief) -> Attempt:
    return attempt_from(await ask(brief.model, brief.messages, schema=brief.response_schema), brief)


@BuiltinRole
async def well_formed(submission: Submission) -> Evaluation:
    """The evaluator where there is only a `response_format`. An answer that reaches it has validated."""
    return Evaluation(True, basis="the answer has the required format")
