"""What Postgres does differently: it stores no NUL, and orders ties as it likes."""

import asyncio

import pytest
from cli_runs import newest_run
from conftest import need
from langgraph.store.base import PutOp
from servers import postgres, postgres_programs

from reflexion_graph import Attempt, Evaluation, create_reflexion_agent
from reflexion_graph.engine.storage.opening import open_database
from reflexion_graph.engine.storage.pages import read_all
from reflexion_graph.testing import ScriptedModel


@pytest.fixture(scope="module")
def url():
    need(postgres_programs(), "Postgres")
    with postgres() as url:
        yield url


@pytest.mark.parametrize("task", ["a\0b", {"prompt": "a\0b", "data": {"k\0": "v\0"}}], ids=["text", "whole"])
def test_a_nul_anywhere_in_a_run_with_lessons_is_stored(url, task):
    async def run():
        async with open_database(url) as database:
            agent = create_reflexion_agent(
                ScriptedModel(lambda request: "When in doubt\0, count again."),
                actor=lambda b: Attempt(f"{b.trial}\0", [{"observation": "\0"}], {"note": "\0"}),
                evaluator=lambda s: Evaluation(bool(s.trials), feedback="no\0", basis="\0", notes="\0"),
                lessons=True,
                checkpointer=database.checkpointer,
                store=database.store,
            )
            return await agent.ainvoke({"task": task}, {"configurable": {"thread_id": "1"}})

    assert asyncio.run(run())["answer"] == "2\ufffd"


def test_a_stored_run_of_the_command_line_keeps_a_nul_in_its_task(url, cli, provider, monkeypatch):
    monkeypatch.setenv("REFLEXION_DATABASE", url)
    assert cli("ask", "Six\0sevens?", "--expect", "42", *provider.flags).status == 3
    provider.replies = ["42"]
    assert cli("runs", "resume", newest_run(cli)).out == "42\n"
    assert "Six\0sevens?" in provider.requests[-1]


def test_pages_miss_nothing_among_records_of_the_same_moment(url):
    async def count():
        async with open_database(url) as database:
            await database.store.abatch([PutOp(("pages",), f"k{n}", {"n": n}) for n in range(5500)])
            return len(await read_all(database.store, ("pages",)))

    assert asyncio.run(count()) == 5500
