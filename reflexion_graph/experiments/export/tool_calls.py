"""A tool agent's steps as the messages that it really wrote and read."""

import json
from typing import Any

from langchain_core.utils.function_calling import convert_to_openai_tool

from reflexion_graph.roles import Trial


def calls_tools(trial: Trial) -> bool:
    return any("tool" in step for step in trial["steps"])


def tool_messages(trial: Trial, *, target: str) -> list[dict[str, Any]]:
    """Each call and its result. Calls that were made together come one after the other."""
    messages: list[dict[str, Any]] = []
    last_thought = ""
    for number, step in enumerate((each for each in trial["steps"] if "tool" in each), 1):
        name, args = step["tool"], step.get("args", {})
        arguments = json.dumps(args, ensure_ascii=False)
        call_id = f"call{number:05}"  # Mistral's template takes only nine letters and digits.
        messages += [
            {
                "role": "assistant",
                "content": "" if step["thought"] == last_thought else step["thought"],
                "tool_calls": [
                    {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
                ],
            },
            {"role": "tool", "tool_call_id": call_id, "name": name, "content": step["observation"]},
        ]
        last_thought = step["thought"]
    return with_arguments_for(target, messages)


def with_arguments_for(target: str, messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """OpenAI's format has a call's arguments as JSON text, and the chat templates of TRL as an object."""
    for message in messages if target == "trl" else ():
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return messages


def tool_schemas(request: dict[str, Any] | None) -> list[dict[str, Any]]:
    """The recorded tools in the form that chat templates take. Each provider's client has its own."""
    try:
        return [convert_to_openai_tool(tool) for tool in (request or {}).get("tools", [])]
    except (ValueError, TypeError, KeyError):
        return []
