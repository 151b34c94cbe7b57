import csv
import random

import openpyxl
import pytest
from test_task_files import saved_in_many_ways

from reflexion_graph.experiments.audit.rows import audited_rows, judged_task
from reflexion_graph.experiments.datasets.saving import save_rows
from reflexion_graph.experiments.recorded.reader import RecordedRuns
from reflexion_graph.experiments.runner.sampling import Sampling

RIGHT = ["Yes", " pass ", "1", "1.0", "TRUE", "✓", "✔️", "✅", "y", "Correct."]
WRONG = ["No", "FAIL", "0", "false", "✗", "❌", "wrong"]


def read_labels(source, columns=None):
    rows = audited_rows(RecordedRuns(source, columns=columns), Sampling(), to_judge=True, say=print)
    return sorted(rows, key=lambda row: row.number)


def test_labels_are_read_as_people_write_and_save_them(tmp_path):
    rows = [["Café?", f"a{at}", label, ""] for at, label in enumerate([*RIGHT, *WRONG, "", " "])]
    for content in saved_in_many_ways(["question", "response", "label", "comment"], rows):
        (tmp_path / "labels").write_bytes(content)
        answers = read_labels(tmp_path / "labels")
        assert [each.label for each in answers] == [True] * len(RIGHT) + [False] * len(WRONG) + [None] * 2
        assert (answers[1].prompt, answers[1].attempt.answer) == ("Café?", "a1")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("prompt,answer,label\nq,a,yes\nq,b,maybe", "row 3: \"label\" is 'maybe', which says neither"),
        ("prompt,answer,label\nq,a,x\nq,b,no", "row 2: \"label\" is 'x'"),
        ("prompt,answer,label\nq,a,0.7\nq,b,no", "row 2: \"label\" is '0.7'"),
        ("prompt,answer,label,verdict\nq,a,yes,4\nq,b,no,1", "row 2: \"verdict\" is '4'"),
        ("prompt,answer,label\nq,a,✓\nq,b,", 'every label in "label" says right.*write "no"'),
        ("prompt,answer,label\nq,a,no\nq,b,0", 'every label in "label" says wrong'),
        ("prompt,answer,label\nq,a,\nq,b,", '"label" is empty in every row'),
        ("prompt,answer,grade\nq,a,1", r'no "label" column \(found: prompt, answer, grade\).*label=NAME'),
        ("prompt,text,label\nq,a,1", 'no "answer" column.*answer=NAME'),
        ("prompt,answer,human,correct\nq,a,1,1", 'both "human" and "correct" could be the label'),
        ("prompt,answer,response,label\nq,a,b,1", 'both "answer" and "response" could be what is judged'),
        ("prompt,answer,label\n,a,yes", 'row 2: "prompt" is empty'),
        (
            '{"prompt": "q", "answer": "", "label": 0}\n{"prompt": "q", "label": 1}',
            'row 2: "answer" is missing',
        ),
        ("Frage,Antwort\nq,a", "found: Frage, Antwort"),
        ("prompt,answer,label\n", "there are no answers"),
    ],
)
def test_a_file_that_cannot_be_audited_gets_a_message_that_names_the_cause(tmp_path, content, message):
    (tmp_path / "labels.csv").write_text(content)
    with pytest.raises(ValueError, match=f"labels.csv.*{message}"):
        read_labels(tmp_path / "labels.csv")


def test_an_evaluator_gets_the_other_columns_but_never_what_was_said_of_the_answer():
    row = {"id": 1, "prompt": "q", "answer": 0, "note": "n", "split": "test", "topic": "t", "verdict": 1}
    rows = [
        row | {"ok": True, "gpt4": False, "reference": '["x", "y"]'},
        row | {"ok": 0, "gpt4": float("nan")},
    ]
    first, second = read_labels(rows, columns="label=ok,verdict=gpt4")
    assert (judged_task(first)["data"], first.reference, first.attempt.answer) == (
        {"topic": "t"},
        ["x", "y"],
        "0",
    )
    assert (first.verdict, second.verdict, second.id) == (False, None, "1 (row 2)")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".jsonl", ".json"])
def test_a_saved_sheet_holds_no_formula_and_reads_back_as_it_was(tmp_path, suffix):
    chance, path = random.Random(0), tmp_path / f"sheet{suffix}"
    texts = ["".join([*chance.choices("=+-@'\",;\t\né1", k=4), "."]).strip() for _ in range(150)]
    save_rows(path, [{"prompt": text, "answer": text, "label": at % 2} for at, text in enumerate(texts)], "x")
    assert [(each.prompt, each.attempt.answer) for each in read_labels(path)] == [(t, t) for t in texts]
    if suffix == ".xlsx":
        assert {cell.data_type for row in openpyxl.load_workbook(path).active for cell in row} == {"s"}
    elif suffix == ".csv":
        with path.open(encoding="utf-8-sig") as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell.strip()[0] in "=+-@"]
