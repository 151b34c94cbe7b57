"""An actor whose answer is a source file."""

from reflexion_graph.engine.messages.layout import actor_messages
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.engine.runtime.driver import BuiltinRole, role_factory
from reflexion_graph.engine.text import clip
from reflexion_graph.engine.validation.results import attempt_from
from reflexion_graph.prompts import render
from reflexion_graph.roles import Attempt, Brief
from reflexion_graph.tasks.code.language import Language
from reflexion_graph.tasks.code.registry import language_named

SHOWN_TESTS_LIMIT = 4_000


@role_factory
def write_code(language: str | Language = "python") -> BuiltinRole[Brief, Attempt]:
    """An actor that has the model write one source file. It is shown the task's `data["tests"]`, if any.

    Args:
        language: "python", "rust" or a `Language`. Give `code_tests` the same.
    """
    chosen = language_named(language)

    async def act(brief: Brief) -> Attempt:
        tests = brief.task["data"].get("tests")
        shown = ""
        if tests:
            shown = render(brief, "code_tests", tests=clip(str(tests).strip(), SHOWN_TESTS_LIMIT))
        instructions = render(brief, "code", language=chosen.name)
        reply = await ask(brief.model, actor_messages(brief, instructions, shown))
        if reply["problem"]:
            return attempt_from(reply, brief)
        code = chosen.extract(reply["text"], brief.task["prompt"])
        if not code.strip():
            return Attempt(reply["text"], error=render(brief, "reply_without_code"))
        return Attempt(code, evidence=shown)

    return BuiltinRole(act)
