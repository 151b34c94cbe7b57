"""A trial's steps as the messages that they came from."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from reflexion_graph.engine.records import Step


def steps_as_messages(steps: Sequence[Step]) -> list[BaseMessage]:
    """Each of the model's replies, and then the results of its tool calls."""
    messages: list[BaseMessage] = []
    reply = None
    for number, step in enumerate(steps, 1):
        tool, id = step.get("tool"), f"step{number}"
        if reply is None or not step.get("parallel"):
            said = step["thought"] if tool else "\n".join(filter(None, (step["thought"], step["action"])))
            messages.append(reply := AIMessage(said))
        if tool:
            reply.tool_calls.append(ToolCall(name=tool, args=step.get("args", {}), id=id, type="tool_call"))
        if tool or step["observation"]:
            messages.append(ToolMessage(step["observation"], tool_call_id=id, name=tool))
    return messages
