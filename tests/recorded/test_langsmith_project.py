import csv
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from conftest import ROOT
from langchain.agents import create_agent
from langchain_core.tracers import LangChainTracer
from langgraph.checkpoint.memory import InMemorySaver
from langsmith import Client
from langsmith.utils import get_env_var
from langsmith_server import LangSmith, route

import reflexion_graph as rg
from reflexion_graph.experiments.recorded.langsmith import download
from reflexion_graph.experiments.recorded.reader import RecordedRuns
from reflexion_graph.testing import ScriptedModel, tool_call

SOURCE = "langsmith-project:default"


def ago(**age):
    return (datetime.now(UTC) - timedelta(**age)).isoformat()


def moment(text):
    return datetime.fromisoformat(text)


class Project(LangSmith):
    """Answers queries as the SDK's types describe them, with three runs to a page."""

    def __init__(self):
        super().__init__()
        self.served = []

    def add_run(self, asked, said, days=3, **fields):
        id = str(uuid4())
        messages = [{"type": "human", "content": asked}, {"type": "ai", "content": said}]
        self.runs[id] = {
            "id": id,
            "trace_id": id,
            "run_type": "chain",
            "start_time": ago(days=days, seconds=2),
            "end_time": ago(days=days),
            "inputs": {"messages": messages[:1]},
            "outputs": {"messages": messages},
        } | fields
        return id

    def add_feedback(self, run=None, key="thumbs", source="api", **fields):
        times = dict.fromkeys(("created_at", "modified_at"), ago())
        about = {"id": str(uuid4()), "run_id": run, "trace_id": run, "feedback_source": {"type": source}}
        self.feedback.append({**about, **times, "key": key, **fields})

    @route("POST", "/api/v2/runs/query")
    def query(self, request):
        asked = request.json
        start, end = moment(asked.get("min_start_time", ago(days=1))), moment(asked["max_start_time"])
        if end - start > timedelta(days=401) or asked["project_ids"] != [self.project["id"]]:
            return {}, 400
        found = [
            run
            for run in self.runs.values()
            if start <= moment(run["start_time"]) < end
            and not (asked.get("is_root") and run.get("parent_run_id"))
            and asked.get("run_type") in (None, run["run_type"].upper())
        ]
        at = int(asked.get("cursor", 0))
        page = [self._selected(run, asked.get("selects", ["ID"])) for run in found[at : at + 3]]
        self.served += [run["id"] for run in page]
        return {"items": page, "next_cursor": str(at + 3) if found[at + 3 :] else None}

    def _selected(self, run, selects):
        status = "ERROR" if run.get("error") else "SUCCESS" if run.get("end_time") else "PENDING"
        whole = {"status": status, "metadata": run.get("extra", {}).get("metadata"), **run}
        return {field.lower(): whole.get(field.lower()) for field in selects}

    @route("GET", "/feedback")
    def list_feedback(self, request):
        assert request.query["session"] == [self.project["id"]]
        keys, sources = request.query.get("key"), request.query.get("source")
        since = moment(request.query["min_created_at"][0])
        found = [
            each
            for each in self.feedback
            if moment(each["created_at"]) >= since
            and (not keys or each["key"] in keys)
            and (not sources or each["feedback_source"]["type"] in sources)
        ]
        return request.page_of(found)


@pytest.fixture
def project(monkeypatch, tmp_path):
    with Project() as server:
        for name, value in {**server.environment, "REFLEXION_HOME": str(tmp_path / "home")}.items():
            monkeypatch.setenv(name, value)
        get_env_var.cache_clear()
        monkeypatch.setattr("langsmith._base_client.INITIAL_RETRY_DELAY", 0)
        monkeypatch.setattr(download, "RATE_LIMIT_PAUSES", (0,))
        yield server


def read(**arguments):
    return list(RecordedRuns(SOURCE, **arguments))


def test_a_project_is_reported_audited_and_exported_through_pages_and_a_rate_limit(project, cli, tmp_path):
    for number in range(10):
        run = project.add_run(
            f"Question {'abcdefghij'[number]}?", "42" if number < 6 else "No.", 2 + 30 * number
        )
        for score in [1] * 11 + [number < 4]:  # More than a page in all. The latest counts.
            project.add_feedback(run, score=score)
    project.add_feedback(run, correction={"output": "Yes."})
    refusals = iter([None, 429, 429, 429, 429])
    project.refuse = lambda request: next(refusals, None) if request.method == "POST" else None

    report = cli("runs", "report", SOURCE, "--json")
    assert (report.json()["runs"], report.json()["passed"]) == (10, 4)
    assert "rate limit" in report.err
    assert "downloaded 10 runs" in report.err
    assert cli("runs", "report", SOURCE, "--since", "40d", "--json").json()["runs"] == 2

    (tmp_path / "check.py").write_text("def check(submission):\n    return submission.answer == '42'\n")
    audit = cli("audit", SOURCE, "--evaluator", "check.py:check", "--out", "audit", "--json").json()
    assert (audit["false_passes"]["count"], audit["false_passes"]["of"], audit["true_share"]) == (2, 6, None)

    cli("export", SOURCE, "--format", "tasks", "-o", "tasks.csv")
    with (tmp_path / "tasks.csv").open(encoding="utf-8-sig") as file:
        assert {row["prompt"]: row["answer"] for row in csv.DictReader(file) if row["answer"]} == {
            "Question j?": "Yes."
        }
    assert len(project.served) == 10
    assert [oct(each.stat().st_mode)[-3:] for each in tmp_path.glob("home/langsmith/*.sqlite")] == ["600"]


def test_a_download_shows_progress_and_resumes_where_it_stopped(project, monkeypatch):
    monkeypatch.setattr(download, "PROGRESS_EVERY", 0)
    ids, said = [project.add_run(f"{number}?", "42", 9 - number) for number in range(8)], []
    project.refuse = lambda request: 403 if len(project.served) == 6 else None
    with pytest.raises(ValueError, match="The same command resumes"):
        read(say=said.append)
    assert "6 runs so far" in said[-1]

    project.refuse = lambda request: None
    assert [run.id for run in read()] == project.served == ids


def test_a_later_reading_keeps_deleted_traces_and_finds_new_runs_and_edited_feedback(project):
    old, slow = project.add_run("Old?", "42", 9), project.add_run("Slow?", "42", 0.5, end_time=None)
    project.add_feedback(old, score=1)
    assert read(since="7d") == []
    assert [(run.id, run.passed) for run in read()] == [(old, True)]

    del project.runs[old]
    project.runs[slow]["end_time"], project.feedback[0]["score"] = ago(), 0
    new = project.add_run("New?", "42", 0)
    assert [(run.id, run.passed) for run in read()] == [(old, False), (slow, None), (new, None)]


def test_feedback_on_a_thread_counts_for_its_last_turn_and_feedback_on_no_run_is_reported(project):
    for days in (5, 4):
        project.add_run("Refund?", "No.", days, thread_id="t1")
    project.add_feedback(feedback_thread_id="t1", value="down", comment="Never got it.")
    project.add_feedback(str(uuid4()), score=1)
    runs = RecordedRuns(SOURCE)
    assert [(run.group, run.passed, run.note) for run in runs] == [
        ("t1", None, ""),
        ("t1", False, "Never got it."),
    ]
    assert "1 unknown id" in runs.warnings[0]


def test_the_user_chooses_among_keys_and_an_evaluators_feedback_is_no_label(project):
    run = project.add_run("?", "42")
    project.add_feedback(run, "Judge score", "auto_eval", score=1)
    assert [(each.label, each.verdict) for each in read()] == [(None, None)]

    project.add_feedback(run, "thumbs", score=-1)
    project.add_feedback(run, "stars", "app", score=4)
    [found] = read(columns="score=thumbs,verdict=Judge score")
    assert (found.label, found.verdict) == (False, True)
    problems = {
        None: r"several keys: .*stars \(1\)",
        "score=stars": "has the score 4",
        "score=x": "the key 'x'",
    }
    for columns, message in problems.items():
        with pytest.raises(ValueError, match=message):
            read(columns=columns)


def test_runs_that_are_not_conversations_or_that_crashed_are_read(project):
    plain = {
        "inputs": {"question": "Tea?", "shop": 7, "expected": "No"},
        "outputs": {"answer": "Yes", "k": 1},
    }
    project.add_run("", "", 5, **plain)
    project.add_run("Tea?", "", 4, outputs=None, error="TimeoutError('db')\n\nTraceback")
    project.add_run("Tea?", "", 3, outputs={"__interrupt__": [{}]})
    runs = RecordedRuns(SOURCE)
    first, second = runs
    assert (first.prompt, first.task["data"], first.attempt.answer) == ("Tea?", {"shop": 7}, "Yes")
    assert (second.crashed, second.passed, second.reason) == (True, None, "The run raised TimeoutError('db')")
    assert "were paused" in runs.warnings[0]
    assert read(columns="answer=outputs.k,group=shop")[0].group == "7"
    with pytest.raises(ValueError, match=r"No run .* has 'inputs\.nope'"):
        read(columns="prompt=inputs.nope")
    with pytest.raises(ValueError, match="no project named 'other'"):
        list(RecordedRuns("langsmith-project:other"))


def test_a_traced_loop_and_a_traced_model_are_read_back(project):
    client = Client()
    traced = {"callbacks": [LangChainTracer(client=client, project_name="default")]}
    loop = rg.create_reflexion_agent(ScriptedModel(["41", "41"]), evaluator=lambda each: False, max_trials=1)
    loop.invoke({"task": {"prompt": "Six sevens?", "reference": "42"}}, traced)
    rg.as_chat(loop).invoke({"messages": [("user", "Seven sixes?")]}, traced)
    ScriptedModel(["Yes."]).invoke([("system", "Sell."), ("user", "Tea?")], traced)
    client.flush()
    runs = read()
    assert [(run.prompt, run.attempt.answer, run.verdict, run.right_answer) for run in runs] == [
        ("Six sevens?", "41", False, "42"),
        ("Seven sixes?", "41", False, None),
        ("Tea?", "Yes.", None, None),
    ]
    assert runs[2].instructions == "Sell."


def test_a_stored_copy_of_a_project_opens(project, tmp_path):
    (folder := tmp_path / "home/langsmith").mkdir(parents=True)
    with closing(sqlite3.connect(folder / f"{project.project['id']}.1.sqlite")) as copy:
        copy.executescript((ROOT / "tests/formats/langsmith-1.sql").read_text())
    [run] = read()
    assert ([each.text for each in run.messages], run.thread) == (["Sell.", "Tea?", "Yes."], "7")


def test_a_traced_agent_is_read_back_whole_and_its_log_names_its_trace(project, tmp_path):
    def price(item: str) -> str:
        """The price."""
        return "42 cents"

    model = ScriptedModel([tool_call("price", item="tea"), "It is 42.", "No idea."])
    check = rg.ReflexionMiddleware(
        lambda submission: "42" in submission.answer, max_trials=1, on_failure="Wait.", log=tmp_path / "log"
    )
    agent = create_agent(
        model, [price], system_prompt="Sell.", middleware=[check], checkpointer=InMemorySaver()
    )
    client = Client()
    for said in ("How much?", "And two?"):
        tracer = LangChainTracer(client=client, project_name="default")
        agent.invoke(
            {"messages": [("user", said)]}, {"configurable": {"thread_id": "7"}, "callbacks": [tracer]}
        )
    client.flush()

    first, second = read()
    texts = ["Sell.", "How much?", "", "42 cents", "It is 42."]
    assert [each.text for each in first.messages] == texts
    assert (first.verdict, first.attempt.steps[0]["args"], first.thread) == (True, {"item": "tea"}, "7")
    assert (second.verdict, second.attempt.answer, second.sent) == (False, "No idea.", "Wait.")
    logged = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert [each["trace_id"] for each in logged] == [first.id, second.id]
    assert [each["id"] for each in logged] == [run.metadata["reflexion_id"] for run in (first, second)]
