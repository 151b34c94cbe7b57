"""LangSmith's datasets as tasks, and a benchmark as its experiments."""

import base64
from itertools import count
from uuid import uuid4

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_core.tracers.langchain import LangChainTracer
from langsmith import Client
from langsmith.utils import LangSmithRetry
from pydantic import BaseModel

from reflexion_graph import ReflexionMiddleware, as_chat, create_reflexion_agent, run_benchmark
from reflexion_graph.experiments.datasets.tasks import read_tasks
from reflexion_graph.testing import ScriptedModel, tool_call

pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning:reflexion_graph")

QUESTION = "Six times seven?"
CHAT = {"messages": [("user", "Hello."), ("assistant", "Hi."), ("user", QUESTION)]}
PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(LangSmithRetry, "sleep", lambda *_: None)


@tool
def multiply() -> str:
    """Multiply."""
    return "It is 42."


class Product(BaseModel):
    value: int


def is_42(submission):
    return "42" in submission.answer


def loop(*replies):
    return create_reflexion_agent(ScriptedModel(replies), evaluator=is_42, max_trials=1)


def with_middleware(*replies, **options):
    middleware = [ReflexionMiddleware(is_42, max_trials=1)]
    return create_agent(ScriptedModel(replies), [multiply], middleware=middleware, **options)


def added_to_a_dataset(langsmith, agent, given, run_type="chain"):
    """What "Add to dataset" makes of the root run, or of the last call of the model."""
    client = Client()
    agent.invoke(given, {"callbacks": [LangChainTracer(client=client)]})
    client.flush()
    runs = sorted(langsmith.runs.values(), key=lambda run: run["dotted_order"])
    run = runs[0] if run_type == "chain" else [each for each in runs if each["run_type"] == run_type][-1]
    langsmith.add_dataset(
        "ours", {key: run[key] for key in ("inputs", "outputs")} | {"source_run_id": run["id"]}
    )
    return langsmith.examples[0]


@pytest.mark.parametrize("run_type", ["chain", "llm"])
@pytest.mark.parametrize(
    ("agent", "given"),
    [
        (lambda: loop("42"), {"task": QUESTION}),
        (lambda: as_chat(loop("42")), CHAT),
        (lambda: with_middleware(tool_call("multiply"), "42"), CHAT),
        (lambda: with_middleware("42"), {"messages": QUESTION}),
    ],
    ids=["loop", "chat", "middleware", "text for messages"],
)
def test_an_example_from_a_run_is_the_last_user_message_and_the_last_reply(langsmith, agent, given, run_type):
    added_to_a_dataset(langsmith, agent(), given, run_type)
    (task,) = read_tasks("langsmith:ours")
    assert (task.prompt, task.answer, task.from_production) == (QUESTION, "42", True)
    said = [turn["content"] for turn in task.given["history"] if turn["role"] != "system"]
    assert said == (["Hello.", "Hi."] if given is CHAT else [])
    assert "42" not in repr(read_tasks("langsmith:ours", custom=True)[0].input["data"])


def test_a_structured_response_is_the_answer(langsmith):
    added_to_a_dataset(
        langsmith, with_middleware(tool_call("Product", value=42), response_format=Product), CHAT
    )
    assert read_tasks("langsmith:ours")[0].answer == {"value": 42}


@pytest.mark.parametrize(
    ("agent", "given"), [(loop, {"task": QUESTION}), (with_middleware, CHAT)], ids=["loop", "middleware"]
)
def test_a_reply_that_was_rejected_is_no_right_answer_until_it_is_edited(langsmith, agent, given):
    outputs = added_to_a_dataset(langsmith, agent("<think>Hm.</think>41"), given)["outputs"]
    with pytest.raises(ValueError, match="row 1: its output is a reply that the evaluator rejected"):
        read_tasks("langsmith:ours")
    assert read_tasks("langsmith:ours", custom=True)[0].answer is None

    if "messages" in outputs:
        outputs["messages"][-1]["content"] = "42"
    else:
        outputs["answer"] = "42"
    assert read_tasks("langsmith:ours")[0].answer == "42"


def test_the_reference_of_a_traced_task_outranks_the_runs_answer_but_not_an_edit(langsmith):
    example = added_to_a_dataset(langsmith, loop("41"), {"task": {"prompt": QUESTION, "reference": "42"}})
    assert read_tasks("langsmith:ours")[0].answer == "42"
    example["outputs"]["answer"] = "Forty-two"
    assert read_tasks("langsmith:ours")[0].answer == "Forty-two"


def test_an_example_from_openais_own_client_is_read(langsmith):
    inputs = {"messages": [{"role": "user", "content": QUESTION}], "model": "small"}
    outputs = {"id": "1", "choices": [{"message": {"role": "assistant", "content": "42"}}]}
    langsmith.add_dataset("ours", {"inputs": inputs, "outputs": outputs})
    assert [(task.prompt, task.answer) for task in read_tasks("langsmith:ours")] == [(QUESTION, "42")]


@pytest.mark.parametrize("message", [["customer", QUESTION], {"role": "customer", "content": QUESTION}])
def test_messages_that_cannot_be_read_do_not_become_the_prompt(langsmith, message):
    langsmith.add_dataset("ours", {"inputs": {"messages": [message]}, "outputs": {"answer": "42"}})
    with pytest.raises(ValueError, match='row 1: "messages" cannot be read as a conversation'):
        read_tasks("langsmith:ours")


def example(number, **fields):
    return {"inputs": {"question": f"What is {number}?"}, "outputs": {"answer": str(number)}, **fields}


def test_every_page_of_a_dataset_is_read_in_spite_of_a_rate_limit(langsmith):
    langsmith.add_dataset("many", *map(example, range(250)))
    numbers = count()
    langsmith.refuse = lambda request: 429 if next(numbers) % 5 else None
    assert len(read_tasks("langsmith:many")) == 250


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [("other", None, "no dataset named 'other'"), ("ours", 401, "Check LANGSMITH_API_KEY")],
)
def test_a_dataset_that_cannot_be_read_is_an_error_with_its_cause(langsmith, name, status, message):
    langsmith.add_dataset("ours", example(1))
    langsmith.refuse = lambda request: status
    with pytest.raises(ValueError, match=message):
        read_tasks(f"langsmith:{name}")


def test_an_example_is_never_asked_without_its_attachment(langsmith):
    langsmith.add_dataset("ours", example(1, attachments={"photo": ("image/png", PNG)}))
    langsmith.files.clear()
    with pytest.raises(ValueError, match=r"attachment 'photo' .* could not be downloaded"):
        read_tasks("langsmith:ours")


def bench(tasks, out, **options):
    """`single` solves nothing, and `retry` every task."""
    briefs = []

    def actor(brief):
        briefs.append(brief)
        return brief.task["prompt"][8] if brief.trial > 1 else "no"

    options = {"strategies": "single,retry", "langsmith": True, "max_trials": 2} | options
    run_benchmark(tasks, out=out, actor=actor, evaluator=lambda s: s.answer == s.reference, **options)
    return briefs


def scores_by_experiment(langsmith):
    """With the ids of the examples that they are for."""
    return {
        project["name"].partition("-")[0]: sorted(
            (langsmith.runs[each["run_id"]]["reference_example_id"], each["score"])
            for each in langsmith.feedback
            if each["session_id"] == project["id"]
        )
        for project in langsmith.projects
    }


def assert_two_whole_experiments(langsmith):
    (dataset,), ids = langsmith.datasets, sorted(each["id"] for each in langsmith.examples)
    assert [each["reference_dataset_id"] for each in langsmith.projects] == [dataset["id"]] * 2
    assert scores_by_experiment(langsmith) == {
        "single": [(id, 0) for id in ids],
        "retry": [(id, 1) for id in ids],
    }
    assert len(langsmith.runs) == 2 * len(ids)


def test_a_users_dataset_keeps_its_attachments_and_metadata_and_gets_the_experiments(
    langsmith, tmp_path, monkeypatch
):
    monkeypatch.setenv("LANGSMITH_TRACING_SAMPLING_RATE", "0")
    files = {"photo": ("image/png", PNG), "notes.txt": ("text/plain", b"Look left.")}
    langsmith.add_dataset(
        "ours",
        example(
            1, id=str(uuid4()), metadata={"topic": "birds", "dataset_split": ["test"]}, attachments=files
        ),
        example(2, metadata={"topic": "fish", "dataset_split": ["base"]}),
    )
    tries = count(1)  # Each request of the upload is refused four times.
    langsmith.refuse = lambda request: 429 if request.method == "POST" and next(tries) % 5 else None
    briefs = bench("langsmith:ours", tmp_path, by="topic")

    assert_two_whole_experiments(langsmith)
    assert langsmith.projects[0]["extra"]["metadata"]["dataset_splits"] == ["base", "test"]
    asked = next(brief for brief in briefs if "1" in brief.task["prompt"]).messages[-1]
    assert [each["base64"] for each in asked.content_blocks if each["type"] == "image"] == [
        base64.b64encode(PNG).decode()
    ]
    assert "Look left." in asked.text
    assert "birds" in (tmp_path / "summary.json").read_text()
    assert "birds" not in repr(briefs)


def test_an_upload_that_broke_off_goes_on_in_the_same_experiment(langsmith, tmp_path, caplog):
    image = {"type": "image", "base64": base64.b64encode(PNG).decode(), "mime_type": "image/png"}
    rows = [
        {"prompt": [{"type": "text", "text": "What is 1?"}, image], "answer": "1", "split": "test"},
        {"prompt": "What is 2?", "answer": "2", "metadata": {"topic": "fish", "gold_label": "Kept here"}},
    ]
    langsmith.refuse = lambda request: 429 if request.path == "/runs" and len(langsmith.runs) == 3 else None
    bench(rows, tmp_path)
    assert ("the same command goes on" in caplog.text, len(langsmith.feedback)) == (True, 3)

    # A process that is killed may not have noted the last run that it sent.
    noted = tmp_path / "checkpoints" / "langsmith"
    noted.write_text(noted.read_text().rpartition("\n")[0])
    langsmith.refuse = lambda request: None
    assert bench(rows, tmp_path, reuse=True) == []
    assert_two_whole_experiments(langsmith)

    first, second = sorted(langsmith.examples, key=lambda each: each["inputs"]["prompt"])
    assert (first["metadata"], list(langsmith.files.values())) == ({"dataset_split": ["test"]}, [PNG])
    assert second["metadata"] == {"topic": "fish", "dataset_split": ["base"]}
    assert b"Kept here" not in langsmith.received
