import csv
import gzip
import json

import pytest

from reflexion_graph.experiments.datasets.tasks import read_tasks


def record(id, prompt, **task):
    return {
        "version": 1,
        "id": id,
        "time": "2026-01-01T00:00:00+00:00",
        "thread_id": None,
        "playbook": None,
        "task": {"prompt": prompt, "history": [], "data": {}, **task},
        "status": "passed",
        "reason": None,
        "answer": "LOGGED",
        "trials": [{"answer": "LOGGED", "passed": True}],
        "usage": {"calls": 1},
    }


HISTORY = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
RECORDS = [record("a", "One?", data={"order": 7}, history=HISTORY), record("b", "Two?", reference="2")]
LINES = "".join(json.dumps(each) + "\n" for each in RECORDS)


def test_a_logged_answer_is_never_the_right_one_however_the_log_was_saved(tmp_path):
    (tmp_path / "runs.jsonl").write_text(LINES)
    (tmp_path / "runs.gz").write_bytes(gzip.compress(LINES.encode()))
    (tmp_path / "runs.json").write_text(json.dumps(RECORDS, indent=2))
    with (tmp_path / "runs.csv").open("w") as file:
        csv.writer(file).writerows([RECORDS[0], *(each.values() for each in RECORDS)])
    for source in (RECORDS, *tmp_path.glob("*.*")):
        tasks = read_tasks(source, custom=True)
        assert [(task.id, task.answer) for task in tasks] == [("a", None), ("b", "2")]
        assert tasks[0].input == {
            "prompt": "One?",
            "history": HISTORY,
            "data": {"order": 7},
            "reference": None,
        }
        assert "LOGGED" not in repr(tasks)


def test_a_log_in_utf_16_is_refused_as_by_every_other_command(tmp_path):
    (tmp_path / "wide.jsonl").write_text(LINES, encoding="utf-16")
    with pytest.raises(ValueError, match="Save the log as UTF-8"):
        read_tasks(tmp_path / "wide.jsonl", custom=True)


def test_a_log_without_references_needs_an_evaluator():
    with pytest.raises(ValueError, match="never taken for the right one"):
        read_tasks(RECORDS)
    assert read_tasks(RECORDS[1:])[0].kind == "answer"


def test_torn_lines_repeats_and_tasks_with_images_are_left_out_and_counted(tmp_path):
    more = [RECORDS[0], record("c", "Two?"), record("d", "What is this?", media_left_out=1), record("e", "")]
    (tmp_path / "runs.jsonl").write_text("\n".join([LINES + LINES[:40], *map(json.dumps, more)]))
    notes = []
    tasks = read_tasks(tmp_path / "runs.jsonl", custom=True, say=notes.append)
    assert [task.answer for task in tasks] == [None, "2"]
    assert [note.partition(": ")[2] for note in notes] == [
        "skipped lines that were cut short: 3.",
        "runs that repeat an earlier task were left out: 1.",
        "runs whose images or files are not in the log were left out: 1.",
        "runs whose prompt is not in the log were left out: 1.",
    ]


def test_tasks_from_a_log_or_an_export_are_marked_as_production_text():
    written = {"prompt": "Hello."}
    sources = [RECORDS, [written | {"exported_from": "runs.jsonl"}], [written]]
    assert [read_tasks(each, custom=True)[0].from_production for each in sources] == [True, True, False]
