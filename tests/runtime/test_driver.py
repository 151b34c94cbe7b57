"""Roles that block or await, under `invoke` and `ainvoke`."""

import asyncio
import threading

import pytest
from clients import FakeModel
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain_core.messages import AIMessage

from reflexion_graph import Attempt, create_reflexion_agent
from reflexion_graph.testing import ScriptedModel


@pytest.mark.parametrize("kind", ["openai", "anthropic", "ollama"])
def test_an_async_role_can_use_one_client_again_and_again_under_invoke(kind):
    async def actor(brief):
        return await brief.model.ainvoke(brief.messages)

    with FakeModel(kind) as server:
        agent = create_reflexion_agent(server.model(), actor=actor, evaluator=bool)
        assert [agent.invoke({"task": "x"})["answer"] for _ in range(3)] == ["42"] * 3


def test_an_async_role_can_invoke_another_agent_that_has_one():
    async def inner_actor(brief):
        return "42"

    async def outer_actor(brief):
        return create_reflexion_agent(actor=inner_actor, evaluator=bool).invoke({"task": "x"})["answer"]

    assert create_reflexion_agent(actor=outer_actor, evaluator=bool).invoke({"task": "x"})["answer"] == "42"


def test_an_exit_inside_an_async_role_leaves_later_runs_working():
    async def actor(brief):
        if brief.task["prompt"] == "exit":
            raise SystemExit
        return "42"

    agent = create_reflexion_agent(actor=actor, evaluator=bool)
    with pytest.raises(SystemExit):
        agent.invoke({"task": "exit"})
    assert agent.invoke({"task": "x"})["answer"] == "42"


def test_sixty_blocking_evaluators_run_at_the_same_time():
    together = threading.Barrier(60, timeout=30)
    agent = create_reflexion_agent(actor=lambda brief: "42", evaluator=lambda s: together.wait() >= 0)

    async def sixty():
        return await asyncio.gather(*(agent.ainvoke({"task": "x"}) for _ in range(60)))

    assert {result["status"] for result in asyncio.run(sixty())} == {"passed"}


def test_a_wrapped_agents_retries_do_not_catch_the_end_of_the_budget(invoke, caplog):
    def look() -> str:
        """Look."""
        return "Nothing."

    usage = {"input_tokens": 50, "output_tokens": 50, "total_tokens": 100}
    call = AIMessage("", tool_calls=[{"name": "look", "args": {}, "id": "1"}], usage_metadata=usage)
    inner = create_agent(ScriptedModel([call, "42"]), [look], middleware=[ModelRetryMiddleware()])
    result = invoke(create_reflexion_agent(actor=inner, evaluator=bool, token_budget=50), {"task": "x"})
    assert result["status"] == "out_of_budget"
    assert caplog.records == []


def test_an_error_that_is_its_own_cause_is_raised(invoke):
    error = RuntimeError("round and round")
    error.__cause__ = error
    agent = create_reflexion_agent(ScriptedModel(["41", error]), evaluator=lambda s: False)
    with pytest.raises(RuntimeError, match="round and round"):
        invoke(agent, {"task": "x"})


def test_a_number_that_no_checkpoint_can_hold_is_refused_at_once():
    agent = create_reflexion_agent(actor=lambda brief: Attempt("a", details={"n": 2**70}), evaluator=bool)
    with pytest.raises(ValueError, match="64 bits"):
        agent.invoke({"task": "x"})
