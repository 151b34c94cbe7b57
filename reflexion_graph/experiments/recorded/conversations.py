"""A conversation as a run: its last request that got a reply is the task, and the rest leads up to it."""

from collections.abc import Sequence
from typing import Any, cast

from langchain_core.messages import BaseMessage

from reflexion_graph.engine.defaults.agent import steps_in
from reflexion_graph.engine.messages.conversation import media
from reflexion_graph.engine.validation.tasks import as_task
from reflexion_graph.roles import Attempt, Task


def last_turn(messages: Sequence[BaseMessage]) -> tuple[Task, Attempt]:
    """The task and the attempt, as the middleware would have given them to an evaluator."""
    replies = [at for at, each in enumerate(messages) if each.type == "ai"]
    # OpenAI's evals often ask in a system message.
    requests = _places(messages, "human") or _places(messages, "system")
    if not requests:
        raise ValueError("the conversation has no message from the user.")
    answered = [at for at in requests if replies and at < replies[-1]]
    asked = (answered or requests)[-1]
    final = messages[replies[-1]] if answered else None
    answer = final.text if final and not getattr(final, "tool_calls", None) else ""
    task = checked_task(messages[asked].content, messages[:asked])
    return task, Attempt(answer, steps_in(messages[asked:]))


def checked_task(prompt: Any, history: Any, data: Any = None) -> Task:
    task: Any = as_task({"prompt": prompt, "history": history, "data": data})
    del task["reference"]
    return cast(Task, task)


def _places(messages: Sequence[BaseMessage], kind: str) -> list[int]:
    """Where the requests of one kind are. Anthropic sends the results of tools as a user's message."""
    return [at for at, each in enumerate(messages) if each.type == kind and _asks(each)]


def _asks(message: BaseMessage) -> bool:
    return bool(message.text.strip()) or any(
        each.get("type") != "tool_result" for each in media(message.content)
    )
