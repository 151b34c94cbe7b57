"""A playbook's examples, retrieved for each task."""

import json
import random

import pytest
from conftest import ROOT
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from typing_extensions import TypedDict

import reflexion_graph as rg
from reflexion_graph.testing import ScriptedModel

ROWS = [
    {"id": "card", "prompt": "My new card has not arrived", "answer": "card_arrival"},
    {"id": "lost", "prompt": "I lost my card", "answer": "lost_card"},
    {"id": "rate", "prompt": "What is the exchange rate for euros?", "answer": "exchange_rate"},
]
TASK = "Why has the new card still not arrived here?"
THREAD = {"configurable": {"thread_id": "1"}}


def playbook(**settings):
    return rg.Playbook("Reply with a label.", **{"examples": ROWS, "count": 2} | settings)


def is_right(submission):
    return submission.answer == "card_arrival"


class Requests(BaseCallbackHandler):
    def __init__(self):
        self.sent = []

    def on_chat_model_start(self, serialized, messages, **_):
        self.sent.append([(each.type, each.text) for each in messages[0]])


def retriever(queries):
    def search(query):
        queries.append(query)
        return [Document(row["prompt"], metadata=row) for row in ROWS]

    return RunnableLambda(search)


def as_loop(model, **arguments):
    return rg.create_reflexion_agent(model, evaluator=is_right, **arguments), {"task": TASK}


def as_search(model, **arguments):
    return rg.create_search_agent(model, evaluator=is_right, width=1, **arguments), {"task": TASK}


def around_an_agent(model, **arguments):
    return as_loop(model, actor=create_agent(model), **arguments)


def as_middleware(model, tools=(), checkpointer=None, **arguments):
    middleware = [rg.ReflexionMiddleware(is_right, **arguments)]
    return create_agent(model, tools, middleware=middleware, checkpointer=checkpointer), {"messages": TASK}


SHAPES = [as_loop, as_search, around_an_agent, as_middleware]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_nearest_are_earlier_turns_with_the_nearest_last(shape, invoke):
    requests, log = Requests(), []
    agent, given = shape(ScriptedModel(["card_arrival"]), playbook=playbook(), log=log.append)
    result = invoke(agent, given, {"callbacks": [requests]})
    turns = [turn for turn in requests.sent[0] if turn[0] != "system"]
    assert [kind for kind, _ in turns] == ["human", "ai", "human", "ai", "human"]
    assert [text for _, text in turns[1::2]] + [turns[-1][1]] == ["lost_card", "card_arrival", TASK]
    assert "Reply with a label." in requests.sent[0][0][1]
    assert "other people" in requests.sent[0][0][1]
    assert result.get("reflexion", result)["examples"] == log[0]["examples"] == ["card", "lost"]
    assert "lost my card" not in str(result.get("messages"))


@pytest.mark.parametrize("shape", SHAPES)
def test_they_are_retrieved_once_and_survive_a_crash(shape):
    queries, saver = [], InMemorySaver()
    first = ScriptedModel(["lost_card", "I chose the wrong label.", ConnectionError()])
    agent, given = shape(first, playbook=playbook(examples=retriever(queries)), checkpointer=saver)
    with pytest.raises(ConnectionError):
        agent.invoke(given, THREAD)
    second = ScriptedModel(["card_arrival"])
    agent, _ = shape(second, playbook=playbook(examples=retriever(queries)), checkpointer=saver)
    agent.invoke(None, THREAD)
    assert queries == [TASK]
    assert ("I lost my card" in second.requests[0], "euros" in second.requests[0]) == (True, False)


def test_in_a_conversation_a_follow_up_is_searched_with_the_turn_before_and_no_example_is_a_turn():
    requests = Requests()
    agent, _ = as_middleware(
        ScriptedModel(lambda _: "card_arrival"), checkpointer=InMemorySaver(), playbook=playbook(count=1)
    )
    agent.invoke({"messages": "Tell me today's exchange rate for my euros, please."}, THREAD)
    follow_up = agent.invoke({"messages": "And now?"}, THREAD | {"callbacks": [requests]})
    assert follow_up["reflexion"]["examples"] == ["rate"]
    assert [kind for kind, _ in requests.sent[0]] == ["system", "human", "ai", "human"]
    assert agent.invoke({"messages": TASK}, THREAD)["reflexion"]["examples"] == ["card"]


def test_a_stored_example_of_a_tool_agent_shows_its_calls_and_its_note():
    def refund(cents: int) -> str:
        """Pay back."""

    model = ScriptedModel(["card_arrival"])
    agent, _ = as_middleware(model, [refund], playbook=ROOT / "tests/formats/examples-1/playbook.md")
    assert agent.invoke({"messages": "Refund the jam."})["reflexion"]["examples"] == ["tea"]
    assert model.requests[0].startswith("- Amounts are in cents.\n\nRefund the jam.")
    assert all(each in model.requests[0] for each in ('refund({"cents": 300})', "R-1", "in dollars"))


def test_any_graph_reads_them_with_get_advice():
    class State(TypedDict):
        question: str
        answer: str

    graph = (
        StateGraph(State)
        .add_node("write", lambda state: {"answer": rg.get_advice()})
        .add_edge(START, "write")
    )
    keys = {"task_key": "question", "answer_key": "answer"}
    agent = rg.create_reflexion_agent(actor=graph.compile(), evaluator=bool, playbook=playbook(), **keys)
    result = agent.invoke({"question": TASK})
    assert result["answer"].index("lost_card") < result["answer"].index("card_arrival")
    assert result["reflexion"]["examples"] == ["card", "lost"]


@pytest.mark.parametrize("make", [rg.judge, rg.rubric])
def test_a_judge_gets_its_own_examples_once_for_a_run(make):
    queries, judging = [], ScriptedModel(["1. FAIL: rude", "1. PASS: fine"])
    evaluator = make(["It is polite."], model=judging, playbook=playbook(examples=retriever(queries)))
    actor = ScriptedModel(["No.", "No, sorry."])
    result = rg.create_reflexion_agent(actor, evaluator=evaluator, schedule=["revise"]).invoke({"task": TASK})
    assert (result["status"], len(queries)) == ("passed", 1)
    assert ["I lost my card" in each for each in judging.requests + actor.requests] == [
        True,
        True,
        False,
        False,
    ]


def test_a_later_run_on_the_thread_does_not_keep_the_examples():
    model = ScriptedModel(lambda _: "card_arrival")
    agent, given = as_loop(model, playbook=playbook(), checkpointer=InMemorySaver())
    agent.invoke(given, THREAD)
    rg.with_arguments(agent, playbook=None).invoke(given, THREAD)
    assert "lost my card" not in model.requests[1]


def test_lessons_show_the_most_similar_runs_that_passed():
    model = ScriptedModel(lambda request: "None" if "lesson" in request else "card_arrival")
    agent, given = as_loop(model, lessons=rg.Lessons(example=True, count=2), store=InMemoryStore())
    for row in ROWS:
        agent.invoke({"task": row["prompt"]})
    requests = Requests()
    assert len(agent.invoke(given, {"callbacks": [requests]})["examples"]) == 2
    assert [text.split("\n")[-1] for _, text in requests.sent[0][1::2]] == [
        ROWS[1]["prompt"],
        ROWS[0]["prompt"],
        TASK,
    ]


class Topics(Embeddings):
    def __init__(self, *topics):
        self.topics, self.embedded = topics, []

    def embed_documents(self, texts):
        self.embedded += texts
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        return [float(any(word in text for word in topic.split())) for topic in self.topics]


def nearest_to(task, **settings):
    agent, _ = as_loop(ScriptedModel(["card_arrival"]), playbook=playbook(count=1, **settings))
    return agent.invoke({"task": task})["examples"]


def test_vectors_are_cached_for_each_model_and_only_new_examples_are_embedded():
    topics = "lost stolen", "euros dollars"
    first, again, other = Topics(*topics), Topics(*topics), Topics("arrived stolen", "euros", "model")
    assert nearest_to("It was stolen", embeddings=first) == ["lost"]
    assert nearest_to("dollars", embeddings=again, examples=[*ROWS, {"prompt": "Hi", "answer": "hello"}]) == [
        "rate"
    ]
    assert nearest_to("It was stolen", embeddings=other) == ["card"]
    assert (len(first.embedded), again.embedded, len(other.embedded)) == (3, ["Hi"], 3)


@pytest.mark.real_model
def test_the_local_model_finds_an_example_that_shares_no_word():
    assert nearest_to("Dollar conversion price", embeddings="local") == ["rate"]


def test_the_command_line_resumes_without_the_files(cli, provider, tmp_path):
    (tmp_path / "playbook.md").write_text("---\nexamples: examples.jsonl\n---\n")
    (tmp_path / "examples.jsonl").write_text(json.dumps(ROWS[0]))
    provider.replies = ["One two three", "I used too many words.", "Card"]
    flags = ["--rubric", "At most 1 word", "--playbook", "playbook.md", "--pause", *provider.flags]
    assert cli("write", TASK, *flags).status == 4
    (tmp_path / "examples.jsonl").unlink()
    assert cli("runs", "resume", "last", "--json").json()["examples"] == ["card"]
    assert "card_arrival" in provider.requests[2]


LINE = json.dumps(ROWS[0])


@pytest.mark.parametrize(
    ("front", "lines", "message"),
    [
        ("examples: missing.jsonl", LINE, "missing.jsonl"),
        ("examples: e.jsonl", "\n", "has no examples"),
        ("examples: ../e.jsonl", LINE, "own folder"),
        ("examples: [e.jsonl", LINE, "not YAML"),
        ("examples: e.jsonl\ncount: 0", LINE, "count must be"),
        ("examples: e.jsonl\nembedding: local", LINE, "Did you mean 'embeddings'"),
        ("examples: e.jsonl\nembeddings: minilm", LINE, "PROVIDER:MODEL"),
        ("examples: e.jsonl\nformat: 2", LINE, "newer"),
        ("examples: e.jsonl", f"{LINE}\n\n{{", "e.jsonl, line 3: not JSON"),
        ("examples: e.jsonl", f"{LINE}\n{LINE}", "line 2: an earlier example has the id 'card'"),
        ("examples: e.jsonl", '{"frage": "a", "answer": "b"}', 'no "prompt" column .found: frage, answer'),
        ("examples: e.jsonl", f"[{LINE}]", "line 1: each example must be an object of its own.*a list"),
        ("examples: e.jsonl", '{"prompt": "a", "answer": NaN}', 'no "answer" column'),
        ("examples: e.jsonl", '{"input": "a", "query": "b", "answer": "c"}', "could be the prompt. Keep one"),
        ("examples: e.jsonl", '{"prompt": "a", "answer": "b", "steps": "c"}', "list of objects"),
        ("examples: e.jsonl", json.dumps({"prompt": "a" * 20_001, "answer": "b"}), "limit is 20,000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_an_error_when_the_agent_is_built(tmp_path, front, lines, message):
    (tmp_path / "playbook.md").write_text(f"---\n{front}\n---\nBe brief.")
    (tmp_path / "e.jsonl").write_text(lines)
    with pytest.raises(ValueError, match=message):
        as_loop(None, playbook=tmp_path / "playbook.md")


def test_a_state_key_of_the_same_name_is_refused():
    with pytest.raises(ValueError, match="has the key 'examples'"):
        as_loop(None, playbook=playbook(), state_schema=TypedDict("Own", {"examples": list}))


def test_front_matter_without_examples_is_text(tmp_path):
    (tmp_path / "playbook.md").write_text(text := "---\ntitle: Mine\n---\nBe brief.")
    model = ScriptedModel(["card_arrival"])
    agent, given = as_loop(model, playbook=tmp_path / "playbook.md")
    assert "examples" not in agent.invoke(given)
    assert text in model.requests[0]


@pytest.mark.parametrize("seed", range(10))
def test_any_text_in_a_file_as_people_save_it_reaches_the_model_unchanged(tmp_path, seed):
    draw = random.Random(seed)
    pieces = ["{task}", '"', "\\", "\u2028", "\x85", "é", "日本", "NEAR(", "*", "\n", " x "]
    answer = f"a{''.join(draw.choices(pieces, k=12))}z"
    line = json.dumps(
        {draw.choice(["prompt", "Prompt"]): f"card {answer}", "answer": answer}, ensure_ascii=False
    )
    saved = {
        "encoding": draw.choice(["utf-8", "utf-8-sig", "utf-16"]),
        "newline": draw.choice(["\n", "\r\n"]),
    }
    (tmp_path / "e.jsonl").write_text(f"\n{line}\n\n", **saved)
    (tmp_path / "playbook.md").write_text("---\nExamples: e.jsonl\n---\n", **saved)
    model = ScriptedModel(["card_arrival"])
    as_loop(model, playbook=tmp_path / "playbook.md")[0].invoke({"task": f"My card {answer}"})
    assert model.requests[0].count(answer) == 3


def query(column, state):
    sql = f"SELECT {column} FROM state WHERE name = '{state.lower()}'"
    asked = {"area": "How large is", "capital": "Name the capital of", "rivers": "Which rivers cross"}[column]
    return {"id": f"{column} {state}", "prompt": f"{asked} {state}?", "answer": sql}


def retrieved(rows, task, count):
    playbook = rg.Playbook(examples=rows, count=count)
    agent = rg.create_reflexion_agent(ScriptedModel(["x"]), evaluator=bool, playbook=playbook)
    return agent.invoke({"task": task})["examples"]


QUERIES = [
    *(query("area", state) for state in ("Ohio", "Utah", "Iowa", "Maine")),
    *(query("capital", state) for state in ("Ohio", "New South Wales")),
    *(query("rivers", state) for state in ("Utah", "Iowa", "Maine", "Idaho")),
]


def test_a_value_that_answers_only_copy_does_not_decide_which_examples_are_nearest():
    *alike, last = retrieved(QUERIES, "How large is New South Wales?", 4)

    assert [each.split()[0] for each in alike] == ["area"] * 3
    assert last == "capital New South Wales"


def test_among_examples_that_differ_only_in_a_value_the_one_with_the_tasks_value_is_first():
    assert retrieved(QUERIES, "How large is Iowa?", 1) == ["area Iowa"]


def test_a_number_that_has_an_answer_of_its_own_is_searched_for():
    meanings = {401: "a wrong key", 402: "no credit", 404: "no such page"}
    rows = [
        {"id": str(code), "prompt": f"What is error {code}?", "answer": f"Error {code} means {meaning}."}
        for code, meaning in meanings.items()
    ]

    assert retrieved(rows, "It shows error 404", 1) == ["404"]


def test_a_key_of_json_that_every_prompt_also_names_is_not_taken_for_a_value():
    rows = [
        {"id": f"{key} {at}", "prompt": f"Change {key} to {at}", "answer": json.dumps({key: at})}
        for key in ("volume", "speed")
        for at in (1, 2)
    ]

    assert retrieved(rows, "Set the speed at 7", 2) == ["speed 1", "speed 2"]
