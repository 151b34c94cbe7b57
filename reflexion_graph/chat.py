"""Any of our graphs, for apps whose state is `messages`."""

from typing import Annotated, Any

from langchain_core.messages import AIMessage, AnyMessage
from langgraph.graph import END, START, StateGraph, add_messages
from typing_extensions import TypedDict

from reflexion_graph.runtime.results import as_task
from reflexion_graph.runtime.wiring import Graph, without_step_limit
from reflexion_graph.state import Status, Update


class Messages(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]


class ChatState(Messages):
    task: Any
    answer: str | None
    status: Status


def as_chat(agent: Graph) -> Graph:
    """Wrap `agent` so that it answers the last human message with exactly one AI message.

    That message's `response_metadata["status"]` says how the run ended. The wrapper uses the
    agent's checkpointer and store.
    """
    builder = StateGraph(ChatState, agent.context_schema, input_schema=Messages, output_schema=Messages)
    builder.add_node(listen).add_node("agent", agent).add_node(reply)
    builder.add_edge(START, "listen")
    builder.add_edge("listen", "agent")
    builder.add_edge("agent", "reply")
    builder.add_edge("reply", END)
    return without_step_limit(
        builder.compile(agent.checkpointer, store=agent.store, name=f"{agent.name}_chat")
    )


def listen(state: ChatState) -> Update:
    messages = state["messages"]
    human = [position for position, message in enumerate(messages) if message.type == "human"]
    if not human:
        raise ValueError("There is no human message to answer.")
    return {"task": as_task({"prompt": messages[human[-1]].text, "history": messages[: human[-1]]})}


def reply(state: ChatState) -> Update:
    # Some providers refuse a history that holds an empty message.
    text = state["answer"] or f"No answer was reached ({state['status']})."
    return {"messages": [AIMessage(text, response_metadata={"status": state["status"]})]}
