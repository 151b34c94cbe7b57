import csv
import gzip
import io
import json
import random

import openpyxl
import pytest

from reflexion_graph.bench.tables import read_rows
from reflexion_graph.bench.tasks import read_tasks
from reflexion_graph.tasks.code.languages import PYTHON, RUST, RunOptions

ROWS = [["Café, or tea; which?", "café"], ['Say "hi"\ntwice', "42"]]
OBJECTS = [dict(zip(("Question", "answer"), row, strict=True)) for row in ROWS]


def delimited(separator=",", header=("question", "answer"), rows=ROWS):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([header, *rows])
    return text.getvalue()


def workbook():
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Tasks")
    for row in (
        ["Our questions"],
        [],
        [None, "Question", "Answer"],
        [None, *ROWS[0]],
        [],
        [None, ROWS[1][0], 42.0],
    ):
        sheet.append(row)
    book.save(content)
    return content.getvalue()


FILES = {
    "plain.csv": delimited().encode(),
    "excel.csv": f"sep=;\r\nOur questions;\r\n;\r\n{delimited(';', (' Question ', 'ANSWER'))};\r\n".encode(
        "cp1252"
    ),
    "marked.csv": delimited().encode("utf-8-sig"),
    "unicode.txt": delimited("\t").encode("utf-16"),
    "sheet.xlsx": workbook(),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, OBJECTS)).encode(),
    "list.json": json.dumps(OBJECTS, indent=2).encode("utf-16"),
    "wrapped.json.gz": gzip.compress(json.dumps({"tasks": OBJECTS}).encode()),
}


def pairs_in(path):
    return [[task.given["prompt"], task.answer] for task in read_tasks(path)]


@pytest.mark.parametrize("name", FILES)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert pairs_in(tmp_path / name) == ROWS


def test_a_whole_number_that_a_table_gave_a_point_is_still_matched():
    assert read_tasks([{"question": "Six sevens?", "answer": 42.0}])[0].answer == ["42.0", "42"]


def test_any_cells_survive_any_separator(tmp_path):
    chance = random.Random(0)
    for _ in range(200):
        rows = [
            ["".join(["q", *chance.choices(',;|"é a\t\n', k=6), "."]) for _ in range(2)] for _ in range(3)
        ]
        (tmp_path / "tasks.csv").write_bytes(delimited(chance.choice(",;\t|"), rows=rows).encode())
        assert pairs_in(tmp_path / "tasks.csv") == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\n1,x", r'row 1: no header with a "question".*found: id, text'),
        ("question,answer\na,b\n\nc,", 'row 4: "answer" is empty'),
        ("question,answer\n,b", 'row 2: "question" is empty'),
        ("question,answer\na, b,c", "row 2: more cells"),
        ('question,answer\n"a,b\nc,d', "row 2: a quote is not closed"),
        ("question,tests\na,assert (", 'row 2: "tests": the tests are not valid Python'),
        ("question,answer,rubric\na,b,c", 'row 2: both "answer" and "rubric"'),
        ("id,question,answer\n1,a,b\n1,c,d", 'row 3: the "id"'),
        ('{"question": "a", "answer": "b"}\n{"question": "a"}', 'row 2: no "answer"'),
        ('{"question": "a", "answer": "b"}\n\n{"question": ', "row 3: not valid JSON"),
        ('{"prompt": "def f():", "entry_point": "f"}', 'row 1: no "test"'),
    ],
)
def test_a_bad_row_is_named_by_file_row_and_field(tmp_path, content, message):
    (tmp_path / "tasks.txt").write_text(content)
    with pytest.raises(ValueError, match=f"tasks.txt, {message}"):
        read_tasks(tmp_path / "tasks.txt")


@pytest.mark.parametrize(
    ("name", "count", "sample"),
    [
        ("HumanEval.jsonl.gz", 164, [0]),
        ("HumanEvalPlus.jsonl.gz", 164, [0, 32]),
        ("mbpp.jsonl", 974, [1, 366]),
        ("sanitized-mbpp.json", 427, [0]),
    ],
)
def test_reference_solutions_pass_and_the_actor_never_sees_their_bodies(data, name, count, sample):
    tasks, rows = read_tasks(data / "code" / name), [row for _, row in read_rows(data / "code" / name)]
    assert len(tasks) == count
    for at in sample:
        body = rows[at].get("code") or rows[at]["canonical_solution"]
        assert PYTHON.run(
            rows[at].get("code") or rows[at]["prompt"] + body, tasks[at].hidden_tests, RunOptions()
        ).passed
        assert "def " in tasks[at].given["prompt"]
        assert max((line for line in body.splitlines() if "def " not in line), key=len).strip() not in str(
            tasks[at].given
        )


@pytest.mark.parametrize(
    ("name", "language", "body"),
    [("mbpp-py.jsonl", PYTHON, "    return l ** 3"), ("mbpp-rs.jsonl", RUST, "    l * l * l")],
)
def test_multipl_e_is_read_as_it_is(data, name, language, body):
    task = read_tasks(data / "code" / name)[0]
    assert language.run(language.extract(body, task.given["prompt"]), task.hidden_tests, RunOptions()).passed


def test_hotpotqa_and_a_folder_of_games_are_read(data, alfworld):
    question = read_tasks(data / "qa/hotpotqa-distractor-100.json")[0]
    assert (question.kind, len(question.given["data"]["documents"])) == ("answer", 10)
    assert [task.given["prompt"][:16] for task in read_tasks(alfworld)] == ["Your task is to:"] * 2
