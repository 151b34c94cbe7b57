"""The default actor: one model call, whose reply is the answer."""

from reflexion_graph.prompts.layout import actor_messages
from reflexion_graph.roles import Attempt, Brief
from reflexion_graph.runtime.driver import BuiltinRole
from reflexion_graph.runtime.replies import ask
from reflexion_graph.runtime.results import attempt_from


@BuiltinRole
async def answer(brief: Brief) -> Attempt:
    return attempt_from(await ask(brief.model, actor_messages(brief)), brief)
