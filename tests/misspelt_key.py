"""Checked by mypy in `make lint`, which fails if an ignored error does not occur."""

from typing_extensions import TypedDict

from reflexion_graph import Status, create_reflexion_agent, create_search_agent


class Own(TypedDict):
    user: str


async def keys() -> Status | None:
    agent = create_reflexion_agent("local", evaluator=lambda submission: "42" in submission.answer)
    print(agent.invoke({"task": "x"})["anwser"])  # type: ignore[typeddict-item]
    print((await agent.ainvoke({"task": "x"}))["anwser"])  # type: ignore[typeddict-item]
    print(create_search_agent(evaluator=bool).invoke({"task": "x"})["anwser"])  # type: ignore[typeddict-item]
    print(create_reflexion_agent(evaluator=lambda _: True, state_schema=Own).invoke({"task": "x"})["user"])
    return agent.invoke({"task": "x"})["status"]
