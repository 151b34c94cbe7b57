import gzip
import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from conftest import ROOT
from langchain_core.load import dumpd
from langchain_core.messages import convert_to_messages, messages_to_dict

import reflexion_graph as rg
from reflexion_graph.experiments.recorded.reader import RecordedRuns, holds_recorded_runs
from reflexion_graph.testing import ScriptedModel

TAU = "messages=traj,score=reward,group=task_id"
CALL = {"name": "refund", "arguments": '{"order": 7}'}
OPENAI = [
    {"role": "system", "content": "Sell tea."},
    {"role": "user", "content": "Refund order 7."},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "type": "function", "function": CALL}]},
    {"role": "tool", "tool_call_id": "c", "content": "Paid."},
    {"role": "assistant", "content": "Done."},
    {"role": "user", "content": "Thanks!"},
]


def with_call(call, result):
    return [*OPENAI[:2], call, result, *OPENAI[4:]]


FORMS = {
    "openai": OPENAI,
    "in a cell": json.dumps([{**each, "role": each["role"].upper()} for each in OPENAI]),
    "messages_to_dict": messages_to_dict(convert_to_messages(OPENAI)),
    "dumpd": dumpd(convert_to_messages(OPENAI)),
    "model_dump": [each.model_dump() for each in convert_to_messages(OPENAI)],
    "responses": with_call(
        {"type": "function_call", "call_id": "c", **CALL},
        {"type": "function_call_output", "call_id": "c", "output": [{"type": "input_text", "text": "Paid."}]},
    ),
    "functions": with_call(
        {"role": "assistant", "function_call": CALL},
        {"role": "function", "name": "refund", "content": "Paid."},
    ),
}


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("form", FORMS)
def test_a_conversation_stays_whole_in_each_format(form):
    [run] = RecordedRuns([{"messages": FORMS[form], "thumbs": "down", "info": "The right calls."}])
    assert [each.text for each in run.messages] == [each["content"] or "" for each in OPENAI]
    assert (run.instructions, run.prompt, run.attempt.answer) == ("Sell tea.", "Refund order 7.", "Done.")
    assert [(step["args"], step["observation"]) for step in run.attempt.steps] == [({"order": 7}, "Paid.")]
    assert (run.passed, run.right_answer) == (False, None)
    assert "right calls" not in repr(run)


def test_any_order_of_messages_is_read_whole_or_refused_with_its_row():
    chance = random.Random(0)
    broken_call = {"role": "assistant", "tool_calls": [{"id": "d", "function": {**CALL, "arguments": "{7"}}]}
    choices = [*OPENAI, broken_call, {"role": "user", "content": " "}, {"role": "critic", "content": "?"}, 3]
    outcomes = set()
    for _ in range(300):
        messages = chance.choices(choices, [4] * 8 + [1, 1], k=chance.randint(1, 6))
        try:
            [run] = RecordedRuns([{"messages": messages, "score": 1}])
        except ValueError as error:
            outcomes.add(str(error).partition(":")[0])
        else:
            outcomes.add(len(run.messages) == len(messages) and bool(run.prompt))
    assert outcomes == {True, "examples, row 1"}


@pytest.mark.parametrize(
    ("row", "arguments", "message"),
    [
        ({"messages": [*OPENAI, {"role": "user"}]}, {}, 'row 1: message 7 of "messages"'),
        ({"messages": OPENAI, "rating": 4}, {}, 'row 1: "rating" is 4. A score is a number from 0'),
        ({"log": OPENAI}, {}, r"found: log\). Name it with --columns messages=NAME"),
        ({"messages": OPENAI}, {"columns": "score=won"}, 'no "won" column'),
        ({"messages": OPENAI}, {"since": "7d"}, "--since needs the time of each run"),
        ({"messages": OPENAI}, {"since": "30"}, "--since takes a date"),
        ({"messages": OPENAI, "at": 46095}, {"columns": "time=at"}, "46095 is not a time"),
        ({"messages": OPENAI, "at": "noon"}, {"columns": "time=at"}, "'noon' is not a time"),
    ],
)
def test_what_cannot_be_read_gets_a_message_that_names_the_cause(row, arguments, message):
    with pytest.raises(ValueError, match=message):
        list(RecordedRuns([row], **arguments))


def test_since_takes_a_date_or_an_age_and_times_in_any_zone():
    yesterday = datetime.now(UTC) - timedelta(days=1)
    times = ["2026-03-01T00:30:00+02:00", "2026-03-01", yesterday.timestamp()]
    rows = [{"messages": OPENAI, "created_at": time} for time in times]
    assert [run.number for run in RecordedRuns(rows, since="2026-03-01")] == [2, 3]
    assert [run.number for run in RecordedRuns(rows, since="25h")] == [3]


@pytest.mark.parametrize(
    ("row", "columns", "is_recorded"),
    [
        ({"prompt": "q", "answer": "a", "label": "no"}, None, True),
        ({"prompt": "q", "response": "a", "thumbs": "down"}, None, True),
        ({"traj": OPENAI, "reward": 0}, None, True),
        ({"prompt": "q", "answer": "a", "won": 0}, "score=won", True),
        ({"prompt": "q", "label": "no"}, None, False),
        ({"prompt": "q", "answer": "a", "label": "algebra"}, None, False),
        ({"prompt": "q", "output": "a", "label": "no"}, "answer=label", False),
        ({"messages": OPENAI}, None, False),
        ({"messages": OPENAI[:2], "label": "no"}, None, False),
        ({"prompt": "q", "answer": "a", "label": "no", "notes": "x", "comment": "y"}, None, True),
    ],
)
def test_recorded_runs_are_told_from_tasks_by_an_answer_with_its_outcome(row, columns, is_recorded):
    assert holds_recorded_runs([row], columns) == is_recorded


@pytest.mark.parametrize("reference", ["golden_answer", "target"])
def test_a_sheet_is_audited_under_the_names_that_a_task_file_takes(tmp_path, reference):
    asked = [{"role": "user", "content": "Which river?"}]
    rows = [
        {"messages": asked, "response": said, reference: "Avon", "thumbs": thumbs, "reason": "Seen on a map."}
        for said, thumbs in (("Avon", "up"), ("Tyne", "down"))
    ]
    seen = []

    def check(submission):
        seen.append(submission.task)
        return submission.answer == submission.reference

    assert rg.audit_evaluator(rows, out=tmp_path, evaluator=check)["errors"]["share"] == 0
    assert seen == [{"prompt": "Which river?", "history": [], "data": {}}] * 2


def test_a_plain_function_is_audited_without_the_embedded_model(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("REFLEXION_MODEL", raising=False)
    monkeypatch.setattr("reflexion_graph.engine.models.local._needed_modules", lambda: ["not_installed"])
    (tmp_path / "check.py").write_text("def check(submission):\n    return submission.answer == 'a'\n")
    (tmp_path / "labels.csv").write_text("prompt,answer,label\nq,a,yes\nq,b,no\n")
    done = cli("audit", "labels.csv", "--evaluator", "check.py:check", "--out", "audit", "--json")
    assert (done.status, done.json()["errors"]["share"]) == (0, 0)


def test_a_log_with_feedback_is_audited_and_exported_with_no_sheet(cli, tmp_path):
    log = tmp_path / "runs.jsonl"
    agent = rg.create_reflexion_agent(actor=lambda brief: "42", evaluator=lambda submission: True, log=log)
    ids = [agent.invoke({"task": task})["id"] for task in ("Six sevens?", "Six eights?", "Half of 84?")]
    assert "needs feedback on both right and wrong" in cli("audit", log, "--out", "audit").err.replace(
        "\n", " "
    )
    rg.add_feedback(log, ids[0], score=1)
    rg.add_feedback(log, ids[1], correction="48")
    rg.add_feedback(log, "nobody's", score=0)

    audit = cli("audit", log, "--out", "audit", "--json").json()
    assert (audit["rows"], audit["false_passes"]["count"], audit["true_share"]) == (2, 1, None)
    assert "1 unknown id" in audit["warnings"][0]

    for format in ("tasks", "labels", "sft", "preference"):
        assert "1 unknown id" in cli("export", log, "--format", format, "-o", f"{format}.jsonl").err
    assert [row["answer"] for row in lines_of(tmp_path / "tasks.jsonl")] == [None, "48", None]
    assert [row["label"] for row in lines_of(tmp_path / "labels.jsonl")] == [None] * 3
    assert [row["messages"][-1]["content"] for row in lines_of(tmp_path / "sft.jsonl")] == ["42", "48"]
    [pair] = lines_of(tmp_path / "preference.jsonl")
    assert (pair["chosen"][0]["content"], pair["rejected"][0]["content"]) == ("48", "42")


def test_a_long_log_is_audited_on_a_sample_from_all_of_it(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("reflexion_graph.experiments.audit.rows.MOST_RUNS", 40)
    record, log = lines_of(ROOT / "tests/formats/log-1-feedback.jsonl")[0], tmp_path / "runs.jsonl"
    log.write_text("".join(json.dumps({**record, "id": str(number)}) + "\n" for number in range(200)))
    for number in range(200):
        rg.add_feedback(log, str(number), score=number < 100)
    done = cli("audit", log, "--out", "audit", "--json")
    assert (done.json()["rows"], 10 < done.json()["false_passes"]["of"] < 30) == (40, True)
    assert "random sample of 40" in " ".join(done.err.split())


def test_real_support_conversations_are_reported_audited_and_exported(cli, tmp_path, data):
    source = data / "recorded/tau-airline-gpt4o.json.gz"
    report = cli("runs", "report", source, "--columns", TAU, "--json").json()
    assert (report["runs"], report["passed"]) == (200, 84)

    model = ScriptedModel(lambda request: "PASS")
    audit = rg.audit_evaluator(source, out=tmp_path / "audit", columns=TAU, model=model, limit=10)
    assert audit["false_passes"]["count"] == audit["false_passes"]["of"] > 0
    assert all("Airline Agent Policy" in each and "gt_data_hash" not in each for each in model.requests)

    for format in ("labels", "sft"):
        assert (
            cli("export", source, "--columns", TAU, "--format", format, "-o", f"{format}.jsonl").status == 0
        )
        assert "gt_data_hash" not in (tmp_path / f"{format}.jsonl").read_text()
    again = list(RecordedRuns(tmp_path / "labels.jsonl"))
    assert (sum(run.passed for run in again), len({run.group for run in again})) == (84, 50)
    examples = [*lines_of(tmp_path / "sft.jsonl"), *lines_of(tmp_path / "sft.validation.jsonl")]
    good = [row for row in json.loads(gzip.decompress(source.read_bytes())) if row["reward"]]

    def calls_in(conversations):
        return sum(len(message.get("tool_calls") or []) for each in conversations for message in each)

    assert calls_in(row["messages"] for row in examples) == calls_in(row["traj"] for row in good)
    assert "gt_data_hash" in json.dumps(good)
