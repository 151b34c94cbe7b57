"""What `ReflexionMiddleware` costs an agent whose first answer passes, with an instant model on loopback."""

import json
import multiprocessing
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import uuid4

from deepagents import RubricMiddleware
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from benchmarks.fake_models import servers
from reflexion_graph import ReflexionMiddleware, judge

CRITERION = "The answer is correct."
GRADE = {"result": "satisfied", "explanation": "It is.", "criteria": [{"name": CRITERION, "passed": True}]}
QUESTION = {"messages": "What is six times seven?"}


@tool
def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


def answer(handler: Any, path: str, content: bytes) -> None:
    """Call the tool that is offered, once, and then answer or judge."""
    body = json.loads(content)
    message: dict[str, Any] = {"content": "1. PASS: it is" if CRITERION in content.decode() else "42"}
    if body.get("tools") and body["messages"][-1]["role"] != "tool":
        name = body["tools"][0]["function"]["name"]
        function = {"name": name, "arguments": json.dumps({"a": 6, "b": 7} if name == "multiply" else GRADE)}
        message = {
            "content": "",
            "tool_calls": [{"id": uuid4().hex, "type": "function", "function": function}],
        }
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
    usage = {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 11}
    handler.send({"id": uuid4().hex, "model": body["model"], "usage": usage, "choices": [choice]})


def serve(addresses: Any) -> None:
    """In a process of its own, so that the server's work is in neither side's time."""
    with servers.Provider() as provider:
        provider.answer = answer
        addresses.put(provider.url)
        provider.closing.wait(3600)


def middleware_ratios(ratio: Callable[[Any, Any, int], float], rounds: int = 200) -> dict[str, float]:
    """Against the same agent without it, with and without a tool call, and against `RubricMiddleware`."""
    addresses: Any = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(addresses,), daemon=True).start()
    model = ChatOpenAI(model="fake", base_url=addresses.get(), api_key=lambda: "none")

    def run(tools: list[Any], *middleware: Any, **given: str) -> Callable[[], Any]:
        agent: Any = create_agent(model, tools, middleware=middleware)
        return partial(agent.invoke, QUESTION | given)

    check = ReflexionMiddleware(evaluator=lambda submission: submission.answer == "42")
    judged = run([multiply], ReflexionMiddleware(evaluator=judge(CRITERION)))
    grades: list[Any] = []
    graded = run([multiply], RubricMiddleware(model=model, on_evaluation=grades.append), rubric=CRITERION)
    report, _ = judged()["reflexion"], graded()
    assert (report["status"], report["usage"]["calls"]) == ("passed", 3)
    assert [grade["result"] for grade in grades] == ["satisfied"]
    return {
        "one tool call": ratio(run([multiply], check), run([multiply]), rounds),
        "no tools": ratio(run([], check), run([]), rounds),
        "RubricMiddleware": ratio(judged, graded, rounds),
    }


if __name__ == "__main__":
    from benchmarks.performance.speed import ratio

    for name, value in middleware_ratios(ratio).items():
        print(f"{name}: {value:.2f}")
