"""Send a request through the middleware inside ours, and tell whether the reply is an answer."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, fields
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.agents.structured_output import StructuredOutputValidationError
from langchain_core.messages import ToolMessage

from reflexion_graph.engine.models.replies import read_reply
from reflexion_graph.middleware.request import (
    has_user_after_tool,
    is_mistral,
    refuses_the_order,
    with_reply_after_tools,
)
from reflexion_graph.middleware.run import AgentRun
from reflexion_graph.prompts import render
from reflexion_graph.roles import Brief
from reflexion_graph.state import Update

CallModel = Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]


async def send(
    run: AgentRun, request: ModelRequest[Any], brief: Brief, handler: CallModel
) -> tuple[ModelResponse[Any], ModelRequest[Any], object]:
    """The response, the request as the middleware inside ours sent it, and what is wrong with its format."""
    invocation = run.invocation
    if has_user_after_tool(request) and (invocation.needs_reply_after_tools or is_mistral(request.model)):
        request = with_reply_after_tools(request, brief)
    watched = WatchedRequest(
        **{each.name: getattr(request, each.name) for each in fields(ModelRequest)}, versions=[]
    )
    try:
        return await handler(watched), watched.versions[-1], None
    except StructuredOutputValidationError as error:
        if error.ai_message.tool_calls:  # The agent's owner has turned `handle_errors` off.
            raise
        return ModelResponse([error.ai_message]), watched.versions[-1], error.source
    except Exception as error:
        if not (has_user_after_tool(request) and refuses_the_order(error)):
            raise
    invocation.needs_reply_after_tools = True
    return await send(run, request, brief, handler)


@dataclass(init=False)
class WatchedRequest(ModelRequest[Any]):
    """Lists each `override` that is made of it, such as for the model that a fallback turns to."""

    versions: list[ModelRequest[Any]] = field(repr=False, compare=False, kw_only=True)

    def __init__(self, *, versions: list[ModelRequest[Any]], **given: Any) -> None:
        super().__init__(**given)
        vars(self)["versions"] = versions  # `ModelRequest` warns of any assignment.
        versions.append(self)


def outcome_of(
    response: ModelResponse[Any], request: ModelRequest[Any], brief: Brief, problems: object
) -> Update:
    """Whether a reply is an answer. Its text is left to be read from the state, where it is redacted."""
    reply, *results = response.result
    cannot_be_used = read_reply(reply)["problem"]  # Raises for a refusal.
    outcome: Update = {"reply": reply.id, "error": None, "format_call": None}
    if response.structured_response is not None:
        confirmation = next((each for each in results if isinstance(each, ToolMessage)), None)
        return outcome | {
            "answered": True,
            "format_call": confirmation.tool_call_id if confirmation else None,
        }
    if getattr(reply, "tool_calls", None):
        if results:  # LangChain has rejected a structured response. Beside a real call, it then stops.
            outcome["error"] = render(brief, "invalid_output", problems=results[0].text)
        return outcome | {"answered": False}
    if request.response_format and not cannot_be_used:
        problems = problems or render(brief, "no_structured_response")
        outcome["error"] = render(brief, "invalid_output", problems=problems)
    return outcome | {"answered": True}
