import csv
import gzip
import io
import json
import random
import tracemalloc

import openpyxl
import pytest
import yaml
from langchain.agents import create_agent

from reflexion_graph import compare_agents
from reflexion_graph.engine.tables import read_rows
from reflexion_graph.experiments.datasets.columns import TaskColumns
from reflexion_graph.experiments.datasets.tasks import read_tasks
from reflexion_graph.tasks.code.language import RunOptions
from reflexion_graph.tasks.code.python import PYTHON
from reflexion_graph.tasks.code.rust import RUST
from reflexion_graph.tasks.questions.answers import best_score, same_answer
from reflexion_graph.testing import ScriptedModel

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
    "pasted.csv": f"```csv\n{delimited()}```\n".encode(),
    "marked.csv": delimited().encode("utf-8-sig"),
    "unicode.txt": delimited("\t").encode("utf-16"),
    "sheet.xlsx": workbook(),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, OBJECTS)).encode(),
    "list.json": json.dumps(OBJECTS, indent=2).encode("utf-16"),
    "lines.jsonl.gz": gzip.compress("\n".join(map(json.dumps, OBJECTS)).encode()),
    "printed.json": "".join(json.dumps(each, indent=2) for each in OBJECTS).encode(),
    "cases.json": json.dumps({"cases": OBJECTS, "evaluators": [{"MaxDuration": 2}]}).encode(),
    "cases.yaml": yaml.safe_dump({"name": "Quiz", "cases": OBJECTS}, allow_unicode=True).encode(),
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
        ("id,body\n1,x", r'row 1: no "prompt" column.*found: id, body'),
        ("Frage,Art\nWer?,text\nWo?,Bild", 'row 1: no "prompt" column.*found: Frage, Art'),
        ("question,answer,Answer\na,b,c", 'row 2: two fields are named "answer"'),
        ("question,answer\na,b\n\nc,", 'row 4: "answer" is empty'),
        ("question,answer\n,b", 'row 2: "question" is empty'),
        ("input,expected\n,b", 'row 2: "input" is empty'),
        ("input,expected\na,", 'row 2: "expected" is empty'),
        ('{"expected": "b"}', r'row 1: no "prompt" column \(found: expected\)'),
        ('{"input": "a"}', r'row 1: no "answer", "tests" or "rubric" \(found: input\)'),
        ("question,answer\na, b,c", "row 2: more cells"),
        ('question,answer\n"a,b\nc,d', "row 2: a quote is not closed"),
        ("question,tests\na,assert (", 'row 2: "tests": the tests are not valid Python'),
        ("question,answer,rubric\na,b,c", 'row 2: both "answer" and "rubric"'),
        ("id,question,answer\n1,a,b\n1,c,d", 'row 3: the "id"'),
        ('{"question": "a", "answer": "b"}\n{"question": "a"}', 'row 2: no "answer"'),
        ('{"question": "a", "answer": "b"}\n\n{"question": ', "line 3: not JSON"),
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
    tasks, rows = (
        read_tasks(data / "code" / name),
        [row for _, row in read_rows(data / "code" / name, TaskColumns())],
    )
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


def saved_in_many_ways(header, rows):
    """The same table, as people save it."""
    shouted = [f" {name.upper()} " for name in header]
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in (["Task", "Quiz of the week"], [], header, [], *rows):
        book.active.append(row)
    book.save(content)
    return [
        delimited(",", header, rows).encode(),
        f"Input\r\n\r\n{delimited(';', shouted, rows)};\r\n".encode("utf-8-sig"),
        delimited("\t", header, rows).encode("utf-16"),
        content.getvalue(),
        "\n\n".join(json.dumps(dict(zip(shouted, row, strict=True))) for row in rows).encode(),
    ]


CHOOSE = ["Capital?\n\nA. Rome\nB. Paris", ["B", "Paris"]]
TALK = [{"role": "user", "content": "Café?"}, {"role": "assistant", "content": "yes"}]


@pytest.mark.parametrize(
    ("header", "row", "columns", "expected"),
    [
        (["input", "expected"], ["Café?", "yes"], None, None),
        (["question", "ground_truth"], ["Café?", "yes"], None, None),
        (["Question", "Expected Answer"], ["Café?", "yes"], None, None),
        (["task", "reference"], ["Café?", "yes"], None, None),
        (["input", "output", "expected_output"], ["Café?", "no", "yes"], None, None),
        (["Frage", "Antwort"], ["Café?", "yes"], "prompt=Frage,answer=Antwort", None),
        (["question", "answer", "gold"], ["Café?", "no", "yes"], "answer=gold", None),
        (["id", "input_question", "output_answer"], ["7", "Café?", "yes"], None, None),
        (["input_text", "output_text"], ["Café?", "yes"], None, None),
        (["input_a", "input_b", "output_c"], ["x", "Café?", "yes"], "prompt=input_b", None),
        (["inputs.q", "outputs.a", "reference.a"], ["Café?", "no", "yes"], None, None),
        (["inputs", "outputs"], ['{"text": "Café?"}', "{'label': 'yes'}"], None, None),
        (["messages", "id"], [json.dumps(TALK), "1"], None, None),
        (["question", "answer"], ["Sum?", "1 + 1 = <<1+1=2>>2\n#### 1,200"], None, ["Sum?", "1,200"]),
        (["question", "A", "B", "C", "answer"], ["Capital?", "Rome", "Paris", "", "b"], None, CHOOSE),
        (
            ["question", "Option 1", "Option 2", "answer"],
            ["Capital?", "Rome", "Paris", "Paris"],
            None,
            CHOOSE,
        ),
        (["question", "choices", "answer"], ["Capital?", "['Rome', 'Paris']", "(B)"], None, CHOOSE),
        (["question", "options", "answer"], ["Capital?", "A) Rome\nB) Paris", "2"], None, CHOOSE),
        (["question", "choices", "key"], ["Capital?", "Rome|Paris", "1"], "answer_index=key", CHOOSE),
    ],
)
def test_the_usual_columns_are_read_however_the_table_was_saved(tmp_path, header, row, columns, expected):
    for content in saved_in_many_ways(header, [row]):
        (tmp_path / "tasks").write_bytes(content)
        (task,) = read_tasks(tmp_path / "tasks", columns=columns)
        assert [task.given["prompt"], task.answer] == (expected or ["Café?", "yes"])


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"question": "Capital?", "choices": ["Rome", "Paris"], "answer": 1}, CHOOSE),
        (
            {"question": "Capital?", "choices": {"text": ["Rome", "Paris"], "label": "AB"}, "answerKey": "B"},
            CHOOSE,
        ),
        ({"inputs": {"question": "Café?"}, "outputs": {"answer": "yes"}, "metadata": {}}, None),
        ({"inputs": {"messages": TALK[:1]}, "outputs": {"message": TALK[1]}}, None),
        (
            {
                "inputs": {"input": [{"type": "human", "data": {"content": "Café?"}}]},
                "outputs": {"output": {"type": "ai", "data": {"content": "yes"}}},
            },
            None,
        ),
        ({"task": {"prompt": "Café?", "reference": "yes"}}, None),
        ({"input": TALK[:1], "ideal": "yes"}, None),
        ({"task": "quiz", "rows": [{"input": "Café?", "target": "yes"}]}, None),
    ],
)
def test_nested_rows_are_read(tmp_path, row, expected):
    (tmp_path / "tasks.jsonl").write_text(json.dumps(row))
    assert pairs_in(tmp_path / "tasks.jsonl") == [expected or ["Café?", "yes"]]


@pytest.mark.parametrize(
    "row", [{"prompt": "And?", "history": TALK}, {"messages": [*TALK, {"role": "user", "content": "And?"}]}]
)
def test_a_conversation_keeps_its_history(row):
    assert read_tasks([row | {"answer": "no"}])[0].given["history"] == TALK


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Frage;Antwort\na;b", r"found: Frage, Antwort\).*--columns prompt=NAME"),
        ("input,query,expected\na,b,c", 'both "input" and "query".*--columns prompt='),
        ("question,answer,ground_truth\na,b,c", 'both "answer" and "ground_truth".*--columns answer='),
        ("question,Lösung\na,b", "found: .*lösung.*--columns answer=NAME"),
        ("question,A,B,C,answer\nq,x,y,z,1", "unclear which choices.*answer_index"),
        ("question,A,B,C,answer\nq,x,y,z,E", "'E' is none of the choices"),
    ],
)
def test_an_ambiguous_file_gets_a_message_that_names_its_columns_and_the_flag(tmp_path, content, message):
    (tmp_path / "tasks.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        read_tasks(tmp_path / "tasks.csv")


def test_guessed_and_unused_columns_are_said():
    notes = []
    read_tasks([{"input": "a", "expected": "b", "Topic": "c"}], say=notes.append)
    assert notes == [
        'tasks: "input" is the prompt; "expected" is the answer; not used: topic. To change that, pass --columns.'
    ]


def test_the_users_roles_get_the_other_columns_but_never_an_answer():
    row = {"input": "a", "expected": "b", "solution": "b", "topic": "c"}
    assert read_tasks([row], custom=True)[0].input["data"] == {"topic": "c"}


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (2134, "00000", "02134"),
        (5551234, "000\\-0000", "555-1234"),
        (7, '"ID-"000', "ID-007"),
        (2.675, "0.00", "2.68"),
        (1234567.5, "#,##0.00", "1,234,567.50"),
        (-0.5, "0.0#", "-0.5"),
        (-1200, "#,##0_);(#,##0)", "-1,200"),
        (-3, "0;[Red]-0", "-3"),
        (5, "0.00\\ [$€-407]", "5.00 €"),
        (0.125, "0.0%", "12.5%"),
        (0, "#,##0", "0"),
        (1e20, "0.00E+00", "1e+20"),
        (0.1 + 0.2, "General", "0.3"),
    ],
)
def test_an_xlsx_number_is_read_as_it_is_shown(tmp_path, value, number_format, text):
    book = openpyxl.Workbook()
    book.active.append(["question", "answer"])
    book.active.append(["Which?", value])
    book.active["B2"].number_format = number_format
    book.save(tmp_path / "tasks.xlsx")
    assert next(read_rows(tmp_path / "tasks.xlsx", TaskColumns()))[1]["answer"] == text


@pytest.mark.parametrize(
    ("encoding", "row"),
    [
        ("cp1250", ["Jak se řekne česky evening? Odpověz jedním slovem.", "večer"]),
        ("gb18030", ["中国的首都是哪个城市", "北京"]),
    ],
)
def test_a_file_in_a_national_encoding_gives_its_text(tmp_path, encoding, row):
    (tmp_path / "tasks.csv").write_bytes(delimited(rows=[row]).encode(encoding))
    assert pairs_in(tmp_path / "tasks.csv") == [row]


@pytest.mark.parametrize(
    ("reply", "right"), [("Answer: B", 1), ("Answer: Paris", 1), ("B. Paris", 1), ("Answer: A", 0)]
)
def test_a_choice_can_be_given_by_its_letter_or_its_text(reply, right):
    assert best_score(same_answer, reply, CHOOSE[1]) == right


def test_a_perfect_model_solves_gsm8k_as_published(data):
    path = data / "qa/gsm8k-test-200.jsonl"
    numbers = [row["answer"].split("#### ")[1].replace(",", "") for _, row in read_rows(path, TaskColumns())]
    scores = [
        best_score(same_answer, f"Answer: {n}", task.answer)
        for n, task in zip(numbers, read_tasks(path), strict=True)
    ]
    assert scores == [1] * 200


def solves(reply, task):
    return best_score(same_answer, reply, task.answer) == 1


@pytest.mark.parametrize(
    "cell",
    [
        '["Pier 4", "the fourth pier"]',
        "['Pier 4', 'the fourth pier']",
        "[\u201cPier 4\u201d, \u201cthe fourth pier\u201d]",
        "['Pier 4'\n 'the fourth pier']",
    ],
)
def test_a_cell_that_lists_texts_holds_several_right_answers(tmp_path, cell):
    for content in saved_in_many_ways(["question", "answer"], [["Where?", cell], ["Primes?", "[2, 3]"]]):
        (tmp_path / "tasks").write_bytes(content)
        notes = []
        pier, primes = read_tasks(tmp_path / "tasks", say=notes.append)
        assert [solves(reply, pier) for reply in ("Pier 4", "the fourth pier", "Pier 5")] == [1, 1, 0]
        assert [solves(reply, primes) for reply in ("[2, 3]", "2")] == [1, 0]
        assert "any one of them is right" in notes[0]
    assert read_tasks(tmp_path / "tasks", custom=True)[0].answer == cell
    assert read_tasks(tmp_path / "tasks", custom=True, matches_text=True)[0].answer == pier.answer


@pytest.mark.parametrize(
    ("fields", "right"),
    [
        ({"options": ["(A)41", "(B)42", "(C)43"], "label": "B"}, {"B", "42"}),
        ({"options": ["A)41", "B)42"], "label": ["B"], "answer": None}, {"B", "42"}),
        ({"options": "['A.41' 'B.42' 'C.43']", "label": "['B']"}, {"B", "42"}),
        ({"options": ["A.41", "B.42"], "answer": "B"}, {"B", "42"}),
        ({"options": "A.41, B.42", "answer": "B.42"}, {"B", "42"}),
        ({"options": ["42", "41", "42"], "answer": "A"}, {"A", "C", "42"}),
        ({"options": ["42", "41", "42"], "answer": "42"}, {"A", "C", "42"}),
    ],
)
def test_every_way_to_give_the_right_choice_solves_a_task_and_no_other(fields, right):
    (task,) = read_tasks([{"question": "Six sevens?", **fields}])
    assert {reply for reply in ("A", "B", "C", "41", "42", "43") if solves(reply, task)} == right


@pytest.mark.parametrize("choices", [["a.txt", "b.txt", "c.txt"], ["A.D. 100", "B.C. 100"]])
def test_a_choice_that_only_starts_like_its_letter_is_kept_whole(choices):
    assert read_tasks([{"question": "Which?", "choices": choices, "answer": "B"}])[0].answer[1] == choices[1]


def test_an_answer_that_names_two_choices_is_refused():
    with pytest.raises(ValueError, match="all of them or any one"):
        read_tasks([{"question": "Which?", "options": ["x", "y", "z"], "label": ["A", "C"]}])


@pytest.mark.parametrize("custom", [False, True])
@pytest.mark.parametrize("old", ["answer", "response"])
@pytest.mark.parametrize("column", ["ground_truths", "references", "Gold Labels", "true_answer"])
def test_a_models_old_answer_beside_the_ground_truth_gets_a_question(old, column, custom):
    rows = [{"question": "Capital?", old: "Lyon", column: ["Paris"]}]
    with pytest.raises(ValueError, match=f'both "{old}" and .* could be the answer'):
        read_tasks(rows, custom=custom)
    (task,) = read_tasks(rows, custom=custom, columns={"answer": column})
    assert (task.answer, task.input["data"]) == (["Paris"], {})


def test_a_column_that_is_only_named_a_little_like_ground_truth_is_no_rival():
    row = {"question": "q", "answer": "a", "reference_url": "u", "expected_tools": "t", "right": "r"}
    assert read_tasks([row])[0].answer == "a"
    assert read_tasks([{"question": "q", "ground_truths": ["a"]}])[0].answer == ["a"]


def test_a_system_message_alone_is_a_task():
    (task,) = read_tasks([{"input": [{"role": "system", "content": "Name a prime."}], "ideal": "2"}])
    assert (task.prompt, task.given["history"], task.answer) == ("Name a prime.", [], "2")


def test_a_list_in_a_cell_gives_its_texts_or_stays_text():
    chance = random.Random(0)
    for _ in range(300):
        texts = ["".join(["t", *chance.choices("'\"[], é\\", k=4), "."]) for _ in range(chance.randint(1, 3))]
        whole = chance.choice([json.dumps(texts), repr(texts), f"[{' '.join(map(repr, texts))}]"])
        cut = whole[: chance.randrange(2, len(whole) - 1)].strip()
        cells = [whole, f"See {whole}", f"{whole} or so", whole + whole, cut]
        answers = [task.answer for task in read_tasks([{"prompt": "q", "answer": cell} for cell in cells])]
        assert answers == [[*texts, whole], *cells[1:]]


def test_semicolons_in_a_message_do_not_make_a_valid_file_broken(tmp_path):
    rows = [["Fine, see you at six", "ham"], ["win &lt;cash&gt; now &amp; later", "spam"]]
    (tmp_path / "tasks.csv").write_text(delimited(",", ["text", "label"], rows))
    assert pairs_in(tmp_path / "tasks.csv") == rows


def test_a_dotted_path_reaches_into_a_cell_and_keeps_its_answer_from_the_actor(tmp_path):
    nested = {"Input": "Café?", "said": [{"text": "yes"}], "hint": "not no"}
    cells = [json.dumps(nested), json.dumps({"customer": "ada"})]
    files = [*saved_in_many_ways(["fields", "data"], [cells])]
    files.append(json.dumps({"fields": nested, "data": {"customer": "ada"}}).encode())
    for content in files:
        (tmp_path / "tasks").write_bytes(content)
        columns = "prompt=fields.input,answer=fields.said.0.text,group=data.customer"
        (task,) = read_tasks(tmp_path / "tasks", columns=columns, custom=True)
        assert (task.prompt, task.answer, task.group) == ("Café?", "yes", "ada")
        assert task.input["data"] == {"customer": "ada", "data_customer": "ada"}


def test_an_object_of_splits_gives_each_row_its_split(tmp_path):
    (tmp_path / "tasks.json").write_text(json.dumps({"train": OBJECTS[:1], "dev": [], "test": OBJECTS[1:]}))
    tasks = read_tasks(tmp_path / "tasks.json")
    assert [[task.prompt, task.answer, task.split] for task in tasks] == [
        [*ROWS[0], "train"],
        [*ROWS[1], "test"],
    ]


def test_yaml_keeps_an_answer_as_it_was_typed(tmp_path):
    answers = ["no", "02134", "1:30", "1.10", "2024-03-05", "42"]
    (tmp_path / "tasks.yml").write_text("".join(f"- question: q\n  answer: {each}\n" for each in answers))
    assert [task.answer for task in read_tasks(tmp_path / "tasks.yml")] == answers


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", {"shots": OBJECTS, "test": OBJECTS}, r"several lists of rows \(shots, test\)"),
        ("a.json", {"question": ["a", "b"], "answer": ["c", "d"]}, "one object .* and no list of rows"),
        ("a.json", {"q1": OBJECTS[0], "q2": OBJECTS[1]}, r"one object \(q1, q2\) and no list of rows"),
        ("a.json", [{"fields": {"input": "a"}, "answer": "b"}], "found: fields.input, answer.*prompt=NAME"),
        ("a.json", b"```json\n[]\n```", "line 1: not JSON .* It starts: '```json'"),
        ("a.yaml", b"- question: a: b", "not YAML .*line 1"),
        ("a.jsonl", b'{"question": "a", "answer": "b"}\n{"question": "caf\xe9"}', "line 2: not UTF-8"),
        ("a.jsonl.gz", FILES["lines.jsonl.gz"][:-9], "a damaged gzip file"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "",
)
def test_a_file_of_another_shape_is_refused_with_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with pytest.raises(ValueError, match=message):
        read_tasks(tmp_path / name)


def test_json_lines_are_streamed_and_a_caller_that_keeps_them_can_limit_their_size(tmp_path):
    path, line = tmp_path / "tasks.jsonl.gz", json.dumps({"prompt": "a" * 10_000})
    path.write_bytes(gzip.compress(f"{line}\n".encode() * 1000))
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_rows(path, TaskColumns(), limit=None)) == 1000
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()
    with pytest.raises(ValueError, match="larger than the limit of 50,000 bytes"):
        list(read_rows(path, TaskColumns(), limit=50_000))


@pytest.mark.parametrize("answer", [{"mood": "calm", "rush": False}, '{"mood": "calm", "rush": false}'])
def test_a_json_answer_is_solved_in_any_order_and_by_no_other_object(tmp_path, answer):
    replies = {"fenced": '```json\n{"rush": false, "mood": "calm"}\n```', "wrong": '{"mood": "calm"}'}
    agents = {name: create_agent(ScriptedModel([reply])) for name, reply in replies.items()}
    rows = [{"prompt": "Tag it.", "answer": answer, "metadata": {"topic": "moods"}}]
    summary = compare_agents(rows, agents=agents, out=tmp_path, by="topic")
    assert [each["solved"] for each in summary["agents"].values()] == [1, 0]
    assert "moods" in str(summary["by"]["values"])


def test_an_object_that_only_wraps_the_answer_is_not_compared_whole(tmp_path):
    rows = [{"prompt": "Capital?", "answer": {"value": "Paris", "aliases": []}}]
    agents = {name: create_agent(ScriptedModel(["Paris"])) for name in "ab"}
    with pytest.raises(ValueError, match=r"--columns answer=NAME\.value"):
        compare_agents(rows, agents=agents, out=tmp_path)
    summary = compare_agents(rows, agents=agents, out=tmp_path, columns="answer=answer.value")
    assert summary["agents"]["a"]["solved"] == 1


@pytest.mark.parametrize(("column", "mark"), [("label", "No"), ("thumbs", "down"), ("score", 0)])
def test_an_answer_that_is_marked_wrong_is_not_taken_for_the_right_one(column, mark):
    rows = [{"question": "Six times seven?", "answer": "48", column: mark, "fixed": "42"}]

    with pytest.raises(ValueError, match=f'"{column}" is .* judged wrong'):
        read_tasks(rows)
    assert read_tasks(rows, columns="answer=fixed")[0].answer == "42"


def test_a_label_of_no_can_be_the_right_answer_itself():
    assert read_tasks([{"question": "Is six odd?", "label": "no"}])[0].answer == "no"
