"""Each private name that we rely on, against the installed library. A failure here means that it has changed."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

import httpx
import pytest
from clients import FakeModel
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.runtime import get_runtime
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite.aio import AsyncSqliteStore
from langgraph.types import Command
from langsmith import Client, RunTree
from langsmith_server import LangSmith

from reflexion_graph import ReflexionMiddleware, create_reflexion_agent
from reflexion_graph.engine.internals import LibraryChanged, langchain, langgraph, langsmith, model_calls
from reflexion_graph.testing import ScriptedModel


class State(TypedDict, total=False):
    value: object


def graph_of(work, **options):
    builder = StateGraph(State).add_node("only", lambda state: {"value": work()})
    return builder.add_edge(START, "only").compile(**options)


def test_a_node_can_reach_the_nodes_of_its_graph(invoke):
    nodes = invoke(graph_of(langgraph.running_nodes), {})["value"]
    assert set(nodes) == {START, "only"} and callable(nodes["only"].invoke)


def test_a_node_can_be_ended_with_the_updates_of_commands(invoke):
    assert invoke(graph_of(lambda: langgraph.end_node_with([Command(update={"value": 1})])), {}) == {
        "value": 1
    }


def test_a_node_finds_its_checkpoint_if_there_is_a_checkpointer():
    saver, found = InMemorySaver(), []
    graph_of(lambda: found.append(langgraph.current_checkpoint())).invoke({})
    saving = graph_of(lambda: found.append(langgraph.current_checkpoint()), checkpointer=saver)
    saving.invoke({}, {"configurable": {"thread_id": "1"}})
    without, (its_saver, place) = found
    assert (without, its_saver, saver.get_tuple(place).metadata["step"]) == (None, saver, 0)


def test_an_empty_context_reaches_a_graph():
    assert graph_of(lambda: get_runtime().context).invoke({}, langgraph.with_context({}, [])) == {"value": []}


def test_the_middleware_of_a_compiled_agent_is_found():
    ours = ReflexionMiddleware(bool)
    assert langgraph.middleware_in(create_agent(ScriptedModel([]), middleware=[ours])) == [ours]


def test_a_wrapped_stream_serves_invoke_also_in_a_copy():
    def stream(method, given, *arguments, **options):
        return method({"value": "wrapped"}, *arguments, **options)

    graph = StateGraph(State).add_node("only", lambda state: {}).add_edge(START, "only").compile()
    wrapped = langgraph.with_methods_wrapped(graph, stream=stream)
    assert [each.invoke({}) for each in (wrapped, wrapped.with_config(tags=["a"]))] == [
        {"value": "wrapped"}
    ] * 2


def test_the_task_of_an_async_store_can_be_stopped():
    async def tasks_left():
        async with AsyncSqliteStore.from_conn_string(":memory:") as store:
            await langgraph.stop_worker(store)
            return asyncio.all_tasks() - {asyncio.current_task()}

    assert asyncio.run(tasks_left()) == set()


@pytest.mark.parametrize(
    ("kind", "expected", "provider"),
    [
        ("openai", "openai-chat", "openai"),
        ("anthropic", "anthropic-chat", "anthropic"),
        ("bedrock", "amazon_bedrock_converse_chat", "amazon_bedrock"),
        ("ollama", "chat-ollama", "ollama"),
    ],
)
def test_a_model_tells_its_type_provider_and_name_also_through_a_wrapper(kind, expected, provider):
    with FakeModel(kind) as server:
        model = server.model()
    for each in (model, model.bind(stop=["x"]), model.with_fallbacks([model])):
        assert langchain.model_type(each) == expected
    metadata = langchain.call_metadata(model)
    assert (metadata["ls_provider"], metadata["ls_model_name"]) == (provider, server.name)


def test_the_callbacks_that_stream_tokens_are_told_from_the_others():
    def streaming(_, config):
        return [langchain.streams_tokens(each) for each in config["callbacks"].handlers]

    async def events():
        stream = RunnableLambda(streaming).astream_events(0, {"callbacks": [BaseCallbackHandler()]})
        return [event async for event in stream]

    assert sorted(asyncio.run(events())[-1]["data"]["output"]) == [False, True]


def test_the_providers_clients_tell_whether_they_have_credentials(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    with FakeModel("anthropic") as anthropic, FakeModel("bedrock") as bedrock:
        assert langchain.has_anthropic_credentials(anthropic.model())
        assert not langchain.has_anthropic_credentials(ChatAnthropic(model="x", base_url=anthropic.address))
        assert langchain.has_aws_credentials(bedrock.model())


def test_an_ollama_model_has_two_http_clients():
    with FakeModel("ollama") as server:
        clients = langchain.ollama_http_clients(server.model())
    assert [type(each) for each in clients] == [httpx.Client, httpx.AsyncClient]


def test_a_replica_in_another_project_has_ids_of_its_own():
    with LangSmith() as server:
        client = Client(server.address, api_key="fake-key", auto_batch_tracing=False)
        run = RunTree(name="run", ls_client=client, project_name="first", replicas=[{"project_name": "copy"}])
        ((replica, its_client, copy),) = langsmith.replicas_of(run)
    assert (replica["project_name"], copy["session_name"], its_client) == ("copy", "copy", client)
    assert copy["id"] != run.id


def test_the_calls_in_an_actors_thread_pool_are_counted():
    with ThreadPoolExecutor(1) as pool:
        agent = create_reflexion_agent(
            ScriptedModel(["42"]),
            actor=lambda brief: pool.submit(brief.model.invoke, "x").result(),
            evaluator=bool,
        )
        assert agent.invoke({"task": "x"})["usage"]["calls"] == 1


@pytest.mark.parametrize(
    ("use", "library"),
    [
        (lambda: RunnableLambda(lambda _: langgraph.running_nodes()).invoke(0), "langgraph"),
        (lambda: langgraph.end_node_with([object()]), "langgraph"),
        (lambda: asyncio.run(langgraph.stop_worker(InMemoryStore())), "langgraph-checkpoint"),
        (lambda: langchain.call_metadata(object()), "langchain-core"),
        (lambda: langchain.has_anthropic_credentials(object()), "langchain-anthropic"),
        (lambda: langchain.has_aws_credentials(object()), "botocore"),
        (lambda: langchain.ollama_http_clients(object()), "langchain-ollama"),
        (lambda: langsmith.replicas_of(object()), "langsmith"),
        (lambda: langsmith.open_runs(object()), "langchain-core"),
        (lambda: langsmith.masks(object()), "langsmith"),
    ],
)
def test_a_private_name_that_is_gone_is_an_error_that_names_the_library(use, library):
    with pytest.raises(LibraryChanged, match=rf"does not work with {library} \d"):
        use()


def test_a_callback_can_tell_which_model_is_called(invoke):
    class Watch(BaseCallbackHandler):
        run_inline = True

        def on_chat_model_start(self, *args, **kwargs):
            seen.append(model_calls.calling_model())

    seen, model = [], ScriptedModel(["Hello."])
    invoke(model.with_config(callbacks=[Watch()]), "Hello?")
    assert [each is model for each in seen] == [True]


def test_a_langchain_agent_shows_its_request_without_a_call():
    model = ScriptedModel([])
    schema = {"title": "Point", "type": "object", "properties": {}}
    agent = create_agent(model, response_format=schema)
    request = model_calls.request_of(agent)
    assert model_calls.is_langchain_agent(agent) and not model_calls.is_langchain_agent(graph_of(list))
    assert request.model is model and request.response_format.schema == schema
    assert not model.requests
