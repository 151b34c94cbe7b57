"""An actor whose whole reply is the text to deliver."""

from reflexion_graph.engine.messages.layout import actor_messages, bullets
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.engine.runtime.driver import BuiltinRole, role_factory
from reflexion_graph.engine.validation.results import attempt_from
from reflexion_graph.evaluators.criteria import criteria_in
from reflexion_graph.prompts import render
from reflexion_graph.roles import Attempt, Brief


@role_factory
def write_text(*, show_rubric: bool = True) -> BuiltinRole[Brief, Attempt]:
    """Ask the model for the text alone, with no introduction or closing remark.

    Args:
        show_rubric: Show the writer the task's `data["rubric"]`. Otherwise it learns the criteria
            only from feedback.
    """

    async def act(brief: Brief) -> Attempt:
        criteria = criteria_in(brief.task) if show_rubric else []
        shown = render(brief, "write_rubric", criteria=bullets(criteria)) if criteria else ""
        return attempt_from(
            await ask(brief.model, actor_messages(brief, render(brief, "write"), shown)), brief
        )

    return BuiltinRole(act)
