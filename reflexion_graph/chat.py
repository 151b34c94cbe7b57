"""Any of our graphs, for apps whose state is `messages`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, AnyMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.graph import END, START, add_messages
from typing_extensions import TypedDict

from reflexion_graph.engine.loop.declaration import Builder, declaration_of
from reflexion_graph.engine.messages.conversation import closing_message
from reflexion_graph.engine.models.watching import NO_DRAFTS
from reflexion_graph.engine.runtime.wiring import Graph, Node, as_agent, extended, schema_of
from reflexion_graph.engine.storage.run_record import ON_FAILURE, OnFailure
from reflexion_graph.engine.validation.tasks import as_task, last_request
from reflexion_graph.state import LogOutput, Status, Update


class Messages(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]  # The conversation.


class ChatState(Messages):
    task: Any  # The last human message, and what came before it.
    answer: str | None  # The agent's best answer.
    status: Status  # How the agent's run ended.


def as_chat(
    agent: Graph, *, stream: Literal["drafts", "accepted"] = "drafts", on_failure: str | None = None
) -> Graph:
    """Wrap `agent` so that it answers the last human message with exactly one AI message.

    That message's `response_metadata["status"]` says how the run ended. With `log=`, the output also has
    the run's `id`.

    Args:
        agent: A graph from one of our factories, or made of a `Reflexion`'s nodes.
            The wrapper uses its checkpointer and store.
        stream: `"drafts"` streams each attempt as it is written. `"accepted"` streams the final answer once,
            and nothing else, which suits a client that appends whatever it is sent.
        on_failure: The reply in place of an answer that did not pass.
    """
    if stream not in ("drafts", "accepted"):
        raise ValueError(f'stream must be "drafts" or "accepted", not {stream!r}.')

    def reply(state: ChatState) -> Update:
        text = state["answer"] if state["status"] == "passed" or on_failure is None else on_failure
        message = closing_message(text, state["status"])
        return {"messages": [AcceptedAnswer().invoke([message]) if stream == "accepted" else message]}

    declared = declaration_of(agent)
    if declared and declared.loop.arguments["task_key"]:
        raise ValueError("This agent has its graph's own keys, and no `task`. Use it without as_chat.")
    own = schema_of(list(declared.loop.config.own_keys) if declared else ())
    config = declared.loop.config if declared else None
    given, returned = extended(Messages, own), LogOutput if config and config.outputs_id else None
    builder = Builder(
        extended(ChatState, own, returned),
        agent.context_schema,
        input_schema=given,
        output_schema=extended(given, returned),
    )

    async def listen(state: ChatState) -> Update:
        cleared = {"id": None} if returned else {}  # A paused turn must not show the last one's.
        return {"task": as_task(last_request(state["messages"])), **cleared}

    builder.add_node("listen", Node(listen))
    inner = agent.with_config(metadata={NO_DRAFTS: True}) if stream == "accepted" else agent
    if config and on_failure is not None:
        inner = inner.with_config(configurable={ON_FAILURE: OnFailure(config.log, on_failure)})
    builder.add_node("agent", inner)
    builder.add_node("reply", reply)
    builder.add_edge(START, "listen")
    builder.add_edge("listen", "agent")
    builder.add_edge("agent", "reply")
    builder.add_edge("reply", END)
    if declared:
        builder.declaration = replace(
            declared,
            rebuild=lambda **changes: as_chat(
                declared.rebuild(**changes), stream=stream, on_failure=on_failure
            ),
            inside=agent,
        )
    return as_agent(builder.compile(agent.checkpointer, store=agent.store, name=f"{agent.name}_chat"))


class AcceptedAnswer(BaseChatModel):
    """Repeats the message that it is given. Clients of `astream_events` show only what a model streams."""

    cache: Literal[False] = False

    @property
    def _llm_type(self) -> str:
        return "accepted-answer"

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=messages[0].model_copy())])

    def _stream(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        fields = messages[0].model_dump(include={"content", "response_metadata"})
        yield ChatGenerationChunk(message=AIMessageChunk(**fields, chunk_position="last"))
