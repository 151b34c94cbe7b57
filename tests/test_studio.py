"""Against a real `langgraph dev`, through the SDK that Studio uses."""

import json
import shutil

import pytest
from conftest import ROOT
from langgraph_sdk import get_sync_client
from servers import Provider, langgraph_dev

SLOGAN = {"task": "A slogan for a bakery."}
LONG, SHORT = "Our bread is the very best bread in town", "Bread at its best"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(ROOT / "my_agent", folder / "my_agent")
    own, ready = (
        json.loads((ROOT / name).read_text()) for name in ("langgraph.json", "langgraph.examples.json")
    )
    (folder / "langgraph.json").write_text(json.dumps(ready | {"graphs": own["graphs"] | ready["graphs"]}))
    models = {"REFLEXION_MODEL": "openai:fake", "REFLEXION_MODELS": "openai:listed"}
    with Provider() as provider, langgraph_dev(folder, OPENAI_BASE_URL=provider.url, **models) as url:
        yield get_sync_client(url=url), provider, url


@pytest.fixture
def client(served):
    return served[0]


@pytest.fixture
def provider(served):
    served[1].requests.clear()
    return served[1]


@pytest.mark.parametrize("graph", ["my_agent", "general", "code", "chat", "question", "search"])
def test_studio_has_the_schemas_for_its_forms(client, graph):
    assistant = client.assistants.search(graph_id=graph)[0]
    schemas = client.assistants.get_schemas(assistant["assistant_id"])
    keys = {"chat": ["messages"], "my_agent": ["messages", "task"]}.get(graph, ["task"])
    assert list(schemas["input_schema"]["properties"]) == keys
    assert ("messages" if graph == "chat" else "status") in schemas["output_schema"]["properties"]
    assert schemas["state_schema"]
    assert {"general": "rubric", "code": "tests", "question": "documents"}.get(graph, "") in json.dumps(
        schemas["input_schema"]
    )
    prompt = schemas["context_schema"]["properties"]["actor_prompt"]
    assert (prompt["langgraph_type"], prompt["langgraph_nodes"], bool(prompt["default"])) == (
        "prompt",
        ["actor"],
        True,
    )


def test_the_template_holds_a_conversation(client, provider):
    provider.replies = [LONG, "I used too many words.", SHORT, "Fresh daily"]
    thread = client.threads.create()["thread_id"]
    for text in ("A slogan for a bakery.", "Another."):
        result = client.runs.wait(
            thread, "my_agent", input={"messages": [{"type": "human", "content": text}]}
        )
    assert [each["content"] for each in result["messages"][1::2]] == [SHORT, "Fresh daily"]
    assert provider.requests[3].endswith(f"{SHORT}\n\nAnother.")


def test_a_run_is_interrupted_edited_resumed_and_forked(client, provider):
    provider.replies = [LONG, "I used too many words.", SHORT, "Fresh daily"]
    thread = client.threads.create()["thread_id"]
    client.runs.wait(
        thread, "my_agent", input=SLOGAN, interrupt_after=["reflector"], context={"actor_prompt": "Be funny."}
    )
    paused = client.threads.get_state(thread)
    assert (paused["next"], paused["values"]["reflections"]) == (["actor"], ["I used too many words."])

    client.threads.update_state(thread, {"reflections": ["Four words at most."]})
    assert client.runs.wait(thread, "my_agent")["answer"] == SHORT
    assert provider.requests[2].startswith("Be funny.")
    assert "Four words at most." in provider.requests[2]

    fork = client.threads.update_state(
        thread, {"reflections": ["Say fresh."]}, checkpoint=paused["checkpoint"]
    )
    assert client.runs.wait(thread, "my_agent", checkpoint=fork["checkpoint"])["answer"] == "Fresh daily"
    assert "Say fresh." in provider.requests[3]


def test_the_tutorials_script_runs(served, provider, capsys):
    provider.replies = [LONG, "I used too many words.", "Rosa bakes best"]
    script = (ROOT / "docs/tutorial.md").read_text().partition("```py\n")[2].partition("```")[0]
    exec(script.replace("http://127.0.0.1:2024", served[2]), {})
    assert "Begin the slogan with the word Rosa." in provider.requests[2]
    assert capsys.readouterr().out == "Rosa bakes best\n"


def test_a_fork_takes_the_edited_prompt(client, provider):
    provider.replies = [LONG, "I used too many words.", SHORT]
    thread = client.threads.create()["thread_id"]
    client.runs.wait(thread, "my_agent", input=SLOGAN, interrupt_after=["reflector"])
    paused = client.threads.get_state(thread)["checkpoint"]
    client.runs.wait(thread, "my_agent", checkpoint=paused, context={"actor_prompt": "Be funny."})
    assert provider.requests[2].startswith("Be funny.")


@pytest.mark.parametrize("subgraphs", [False, True])
def test_a_chat_client_is_sent_exactly_the_accepted_answer(client, provider, subgraphs):
    provider.replies = ["Go away.", "1. FAIL: rude", "I was rude to them.", "Hello there.", "1. PASS"]
    given = {"messages": [{"role": "user", "content": "Hi"}]}
    parts = client.runs.stream(
        None, "chat_accepted", input=given, stream_mode="messages-tuple", stream_subgraphs=subgraphs
    )
    assert (
        "".join(part.data[0]["content"] for part in parts if part.event.startswith("messages"))
        == "Hello there."
    )


def test_a_client_escalates_only_to_a_listed_model(client, provider):
    provider.replies = [LONG, SHORT]
    context = {"schedule": ["escalate"], "escalate_to": ["openai:listed"]}
    assert (
        client.runs.wait(None, "my_agent", input=SLOGAN, context=context)["trials"][1]["model"]
        == "openai:listed"
    )
    with pytest.raises(Exception, match="not listed"):
        client.runs.wait(
            None, "my_agent", input=SLOGAN, context=context | {"escalate_to": ["openai:expensive"]}
        )
    assert len(provider.requests) == 2


def test_the_general_graph_streams_against_a_rubric(client, provider):
    provider.replies = ["Roses", "1. FAIL: no rhyme", "It has to rhyme.", "Roses, noses", "1. PASS"]
    given = {"task": {"prompt": "A poem.", "data": {"rubric": "It rhymes."}}}
    parts = list(client.runs.stream(None, "general", input=given, stream_mode=["custom", "messages-tuple"]))
    assert [part.data["status"] for part in parts if part.event == "custom" and "status" in part.data] == [
        "passed"
    ]
    assert (
        "".join(part.data[0]["content"] for part in parts if part.event == "messages") == "RosesRoses, noses"
    )
    assert "1. It rhymes." in provider.requests[1]


def test_the_code_graph_runs_its_sandbox_without_blocking_the_server(client, provider):
    provider.replies = ["def one(): return 1", "def one(): return 1", "assert one() == 1"]
    given = {"task": {"prompt": "Write one().", "data": {"tests": "assert one() == 1"}}}
    assert client.runs.wait(None, "code", input=given)["status"] == "passed"
    assert client.runs.wait(None, "code", input={"task": "Write one()."})["status"] == "passed"


def test_the_chat_graph_appends_one_message(client, provider):
    provider.replies = ["Hello.", "PASS"]
    messages = client.runs.wait(None, "chat", input={"messages": [{"role": "user", "content": "Hi"}]})[
        "messages"
    ]
    assert [(each["content"], each["response_metadata"]) for each in messages] == [
        ("Hi", {}),
        ("Hello.", {"status": "passed"}),
    ]


def test_the_question_graph_reads_documents_from_its_input_and_never_from_a_path(client, provider):
    provider.replies = ["Search[harbour]", "Finish[Solheim]", "Search[MIT licence]", "Finish[no]"]
    task = {
        "prompt": "Who built it?",
        "data": {"documents": {"Harbour": "Solheim built it."}},
        "reference": "Solheim",
    }
    assert client.runs.wait(None, "question", input={"task": task})["details"] == {"sources": ["Harbour"]}
    client.runs.wait(
        None,
        "question",
        input={"task": task | {"data": {"documents": [str(ROOT / "LICENSE")]}, "reference": "no"}},
    )
    assert "hereby" not in provider.requests[-1]


def test_a_person_is_the_evaluator_in_studio(client, provider):
    provider.replies, thread = [SHORT], client.threads.create()["thread_id"]
    assert client.runs.wait(thread, "reviewed", input=SLOGAN)["__interrupt__"][0]["value"]["answer"] == SHORT
    assert client.runs.wait(thread, "reviewed", command={"resume": "yes"})["status"] == "passed"


def test_the_search_graph_is_served(client, provider):
    provider.replies = [LONG, SHORT, LONG]
    task = {"prompt": "A slogan.", "data": {"rubric": "At most 4 words"}}
    assert client.runs.wait(None, "search", input={"task": task})["answer"] == SHORT


def test_a_benchmark_runs_on_the_server(served, provider, cli, tmp_path):
    provider.replies = lambda request: (
        "Think harder." if "You study" in request else "42" if "harder" in request else "41"
    )
    (tmp_path / "tasks.csv").write_text("question,answer\nSix sevens?,42\n")
    done = cli(
        "bench",
        "tasks.csv",
        "--out",
        "out",
        "--server",
        served[2],
        "--strategies",
        "single,reflexion",
        "--json",
    )
    assert [each["solved"] for each in done.json()["strategies"].values()] == [0, 1]
    assert len(provider.requests) == 3


@pytest.mark.parametrize("how", ["command", "update_state"])
def test_an_agent_with_the_middleware_is_paused_edited_and_resumed(client, provider, how):
    provider.replies = [LONG, "1. FAIL: too long", "I used too many words.", SHORT, "1. PASS: short"]
    thread, edit = client.threads.create()["thread_id"], {"reflexion": {"reflections": ["Use four words."]}}
    given = {"messages": [{"role": "user", "content": SLOGAN["task"]}]}
    paused = client.runs.wait(
        thread, "middleware", input=given, interrupt_after=["ReflexionMiddleware.after_agent"]
    )
    assert paused["reflexion"]["reflections"] == ["I used too many words."]
    if how == "update_state":
        client.threads.update_state(thread, {**edit, "jump_to": "model"})
    done = client.runs.wait(thread, "middleware", command={"update": edit} if how == "command" else None)
    assert "Use four words." in provider.requests[3]
    assert [message["content"] for message in done["messages"]] == [SLOGAN["task"], SHORT]
    assert done["reflexion"]["status"] == "passed"


def test_a_request_can_name_only_a_listed_model(client, provider):
    provider.replies = [SHORT]
    client.runs.wait(None, "my_agent", input=SLOGAN, context={"model": "openai:listed"})
    assert provider.bodies[-1]["model"] == "listed"
    with pytest.raises(Exception, match="REFLEXION_MODELS"):
        client.runs.wait(None, "my_agent", input=SLOGAN, context={"reflector_model": "openai:expensive"})

    thread = client.threads.create()["thread_id"]
    client.runs.wait(thread, "my_agent", input=SLOGAN, interrupt_before=["actor"])
    settings = client.threads.get_state(thread)["values"]["settings"]
    client.threads.update_state(thread, {"settings": settings | {"model": "local:/a/folder"}})
    with pytest.raises(Exception, match="REFLEXION_MODELS"):
        client.runs.wait(thread, "my_agent")
    assert len(provider.requests) == 1


def test_a_misspelt_setting_is_refused_and_keys_of_the_config_are_not(client, provider):
    provider.replies = lambda request: SHORT
    with pytest.raises(Exception, match="Did you mean 'max_trials'"):
        client.runs.wait(None, "reviewed", input=SLOGAN, context={"max_trial": 1})
    assert provider.requests == []
    config = {"configurable": {"tenant": "a", "max_trials": 1}}
    assert len(client.runs.wait(None, "my_agent", input=SLOGAN, config=config)["trials"]) == 1
