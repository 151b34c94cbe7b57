import base64
import json
import multiprocessing
import random
import threading

import pytest
from conftest import ROOT
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware, before_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

import reflexion_graph as rg
from reflexion_graph.engine.storage.log import LogReader, Record, append, is_log
from reflexion_graph.testing import ScriptedModel, tool_call

FIXTURE = ROOT / "tests/formats/log-1.jsonl"
TASK = {"task": {"prompt": "Six times seven?", "data": {"user": "ada"}}}
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(9000)).decode()


def is_42(submission):
    return rg.Evaluation("42" in submission.answer, feedback="That is not the product.")


def loop(log, factory=rg.create_reflexion_agent, **arguments):
    return factory(actor=lambda brief: str(40 + brief.trial), evaluator=is_42, log=log, **arguments)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs/runs.jsonl"


@pytest.fixture
def record():
    return next(iter(LogReader(FIXTURE)))


@pytest.mark.parametrize("factory", [rg.create_reflexion_agent, rg.create_search_agent])
def test_each_finished_run_adds_one_record(invoke, log, tmp_path, factory):
    (playbook := tmp_path / "playbook.md").write_text("Count twice.")
    result = invoke(loop(log, factory, playbook=playbook), TASK)
    invoke(loop(str(log), factory), {"task": {"prompt": "Again.", "reference": "42"}})
    first, second = LogReader(log)
    assert first.keys() == Record.__required_keys__ | {"run", "playbook_name", "instructions", "evidence"}
    assert first["task"] == {**TASK["task"], "history": []}
    assert all(first[key] == result[key] for key in ("status", "answer", "trials", "usage"))
    assert (first["playbook"], second["playbook"]) == ("63ab4fcd6a9c7ac1", None)
    assert (second["task"]["reference"], second["id"] != first["id"]) == ("42", True)


def test_a_run_is_logged_when_it_finishes_and_not_when_it_pauses():
    records, thread = [], {"configurable": {"thread_id": "7"}}

    async def keep(record):
        records.append(record)

    agent = loop(keep, checkpointer=InMemorySaver(), interrupt_after=["reflector"])
    agent.invoke(TASK, thread)
    assert records == []
    agent.invoke(None, thread)
    assert [(each["thread_id"], len(each["trials"])) for each in records] == [("7", 2)]


def test_a_log_that_fails_or_changes_its_record_does_the_run_no_harm(tmp_path, caplog):
    def vandal(record):
        record["trials"][0].clear()
        raise OSError("disk full")

    for log in (vandal, tmp_path):
        result = loop(log).invoke(TASK)
        assert (result["status"], result["trials"][0]["answer"]) == ("passed", "41")
    assert caplog.text.count("A run is missing from the log") == 2


def test_a_turn_is_logged_with_what_redaction_let_through_and_no_image(invoke, log):
    def screenshot(of: str) -> str:
        """Take a screenshot."""
        return f"bob@example.com sees data:image/png;base64,{PNG} here"

    pii = PIIMiddleware("email", apply_to_output=True, apply_to_tool_results=True)
    model = ScriptedModel([tool_call("screenshot", of=PNG), "42, says eve@example.com"])
    agent = create_agent(model, [screenshot], middleware=[pii, rg.ReflexionMiddleware(is_42, log=log)])
    image = {"type": "image", "base64": PNG, "mime_type": "image/png"}
    invoke(agent, {"messages": [HumanMessage(["I am ada@example.com.", image])]})
    [record] = LogReader(log)
    assert (record["task"]["prompt"], record["task"]["media_left_out"]) == ("I am [REDACTED_EMAIL].", 1)
    assert record["trials"][0]["steps"][0]["observation"] == "[REDACTED_EMAIL] sees [data left out] here"
    assert "@example" not in log.read_text()
    assert log.stat().st_size < 2000


def test_a_turn_that_a_guard_blocked_is_logged_without_the_request_that_nothing_has_redacted(log):
    @before_agent(can_jump_to=["end"])
    def guard(state, runtime):
        return {"messages": [AIMessage("No.")], "jump_to": "end"}

    agent = create_agent(ScriptedModel([]), middleware=[guard, rg.ReflexionMiddleware(is_42, log=log)])
    result = agent.invoke({"messages": "I am ada@example.com."})
    [record] = LogReader(log)
    assert (record["status"], record["task"]["prompt"], record["trials"]) == ("unverified", "", [])
    assert result["messages"][-1].response_metadata["status"] == "unverified"


def write_many(log, record, writer):
    def write(thread):
        for number in range(25):
            append(log, {**record, "id": f"{writer} {thread} {number}", "answer": "é" * 40_000})

    threads = [threading.Thread(target=write, args=(thread,)) for thread in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def test_processes_and_threads_share_one_file(log, record):
    forking = multiprocessing.get_context("fork")
    writers = [forking.Process(target=write_many, args=(log, record, writer)) for writer in range(4)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert len({json.loads(line)["id"] for line in log.read_bytes().splitlines()}) == 200


def test_a_line_that_was_cut_short_anywhere_spoils_no_other(log, record):
    append(log, {**record, "answer": "é\u2028\n" * 100})
    line = log.read_bytes()
    for cut in [1, 5, len(line) - 2, *random.Random(0).sample(range(1, len(line) - 1), 40)]:
        log.write_bytes(line[:cut])
        append(log, record)
        reader = LogReader(log)
        assert (list(reader), reader.damaged, is_log(log)) == ([record], [1], True)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-8", "\n\n")])
def test_a_log_that_an_editor_has_saved_reads_the_same(tmp_path, encoding, newline):
    (copy := tmp_path / "copy.jsonl").write_text(FIXTURE.read_text("utf-8").replace("\n", newline), encoding)
    assert list(LogReader(copy)) == list(LogReader(FIXTURE))


def test_what_is_no_log_of_this_version_is_refused(tmp_path, record):
    path = tmp_path / "file"
    problems = {
        "question,answer": "line 1: not a record",
        '{"prompt": "Hello."}': "line 1: not a record",
        json.dumps({**record, "version": 2}): "version 2, and this release reads version 1",
        json.dumps({key: record[key] for key in record if key != "usage"}): "has no 'usage'",
    }
    for text, message in problems.items():
        path.write_text(text)
        assert is_log(path) == ("version" in text)
        with pytest.raises(ValueError, match=message):
            list(LogReader(path))


def test_a_log_of_version_1_opens():
    reader = LogReader(FIXTURE)
    refund, kept = reader
    assert (refund["status"], refund["answer"], refund["usage"]["calls"]) == ("passed", "It is paid: R-1.", 4)
    assert [trial["feedback"] for trial in refund["trials"]] == ["Quote the receipt."] * 2
    assert refund["trials"][0]["steps"][0]["args"] == {"order": "A1"}
    assert (kept["status"], kept["task"]["reference"], reader.damaged) == ("unverified", "42", [2])
    assert "TimeoutError" in kept["reason"]


def logged_line(path):
    agent = rg.create_reflexion_agent(actor=lambda brief: "naïve", evaluator=lambda each: True, log=path)
    agent.invoke({"task": "Describe it."})
    return path.read_text("utf-8")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_log_in_another_encoding_is_an_error_that_says_so(cli, tmp_path, encoding):
    path = tmp_path / "runs.jsonl"
    path.write_text(logged_line(path), encoding)
    done = cli("runs", "report", path)
    assert done.status != 0
    assert "line 1: not UTF-8" in done.err


def test_a_record_that_a_crash_cut_inside_a_letter_is_only_skipped(tmp_path):
    path = tmp_path / "runs.jsonl"
    line = logged_line(path).encode()
    path.write_bytes(line[: line.index("ï".encode()) + 1] + b"\n" + line)
    log = LogReader(path)
    assert ([record["answer"] for record in log], log.damaged) == (["naïve"], [1])
