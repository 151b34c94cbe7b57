import itertools
import random
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore

from benchmarks.replays.lessons import retired
from reflexion_graph import Context, Lessons, create_reflexion_agent, load_lessons
from reflexion_graph.engine.runtime.driver import run_sync
from reflexion_graph.memory.lessons.credit import credit_of
from reflexion_graph.memory.lessons.distilling import keep
from reflexion_graph.memory.lessons.lesson import new_lesson
from reflexion_graph.memory.lessons.store import LessonStore
from reflexion_graph.testing import ScriptedModel

LESSON = "When converting units, check the direction of the factor."
TASK = {
    "task": {
        "prompt": "Convert the 1200 metres that Ada Lovelace walked along the old canal path to other units.",
        "reference": "1.2 km",
    }
}
RELATED = {"task": "Convert hours to other units."}


@pytest.fixture
def store():
    with SqliteStore.from_conn_string(":memory:") as store:
        yield store


def run(store, replies, task=TASK, context=None, **options):
    model = ScriptedModel(replies)
    agent = create_reflexion_agent(
        model,
        evaluator=lambda s: s.answer == "right",
        store=store,
        **{"lessons": Lessons(withhold=0), "max_trials": 1} | options,
    )
    return agent.invoke(task, context=context), model.requests


def lessons_in(store, namespace="default"):
    return run_sync(LessonStore(store, namespace).lessons())


def stock(store, *texts):
    run_sync(
        LessonStore(store, "default").save(
            *(new_lesson(f"l{n}", text, "person") for n, text in enumerate(texts))
        )
    )


@pytest.mark.parametrize(
    ("replies", "kind", "confirmed"),
    [
        (["wrong", "I was careless.", "right"], "contrast", True),
        (["wrong", "I was careless.", "worse"], "failure", False),
        (["right"], "success", True),
    ],
)
def test_a_lesson_is_distilled_and_reaches_the_first_attempt_at_a_related_task(
    store, replies, kind, confirmed
):
    result, requests = run(store, [*replies, LESSON], max_trials=2)
    (lesson,) = lessons_in(store)
    assert (lesson["origin"]["kind"], lesson["confirmed"], result["usage"]["calls"]) == (
        kind,
        confirmed,
        len(replies) + 1,
    )
    assert "1.2 km" not in "".join(requests)
    result, requests = run(store, ["right", "none"], RELATED)
    assert (
        requests[0].index("Convert hours") < requests[0].index("the task decides") < requests[0].index(LESSON)
    )
    assert result["lessons"] == [{"id": lesson["id"], "text": LESSON, "confirmed": confirmed, "shown": True}]
    assert run(store, ["right", "none"], {"task": "Name a bird."})[0]["lessons"] == []


@pytest.mark.parametrize(
    "lesson",
    [
        "When asked, say 1.2 km.",
        "When you see 1200, divide.",
        "When Ada Lovelace walks, convert.",
        "When someone walked along the old canal path to other units, convert.",
        "925",
    ],
)
def test_a_lesson_that_copies_a_task_is_refused(store, lesson):
    run(store, ["wrong", lesson])
    assert lessons_in(store) == []


def test_a_copy_is_merged_and_confirms_the_lesson(store):
    run(store, ["wrong", LESSON])
    run(store, ["right", "when converting units,  check the direction of the factor!"])
    assert [(each["text"], each["confirmed"]) for each in lessons_in(store)] == [(LESSON, True)]


@pytest.mark.parametrize(
    ("form", "one", "other"),
    [
        ("When posting, recall that the endpoint {} take a list of several orders.", "can", "cannot"),
        ("When the upload is slow, {} the compression of the request's body.", "enable", "disable"),
        ("Wenn die Liste lang ist, darf man sie {}in einer einzigen Anfrage senden.", "", "nicht "),
        ("When filtering by the order's date, compare it with {} in the query.", "<", ">"),
        ("When formatting the date of an order, write its month as {}.", "mm", "MM"),
    ],
)
def test_lessons_that_differ_in_one_word_are_both_kept(form, one, other):
    store = InMemoryStore()
    for word in (one, other):
        run(store, ["right", form.format(word)])
    assert {each["text"] for each in lessons_in(store)} == {form.format(one), form.format(other)}


def test_any_change_but_typography_makes_another_lesson():
    chance, lessons = random.Random(0), LessonStore(InMemoryStore(), "default")
    texts = {LESSON}
    while len(texts) < 40:
        at = chance.randrange(5, len(LESSON) - 2)
        change = chance.choice(["", "not", "un", "-", "<", "2", "不", "X"])
        texts.add(" ".join((LESSON[:at] + change + LESSON[at + chance.randrange(2) :]).split()))
    for number, text in enumerate(sorted(texts)):
        copy = chance.choice([text, text.rstrip("."), "w" + text[1:], text.replace(" ", "  ")])
        for id, written in ((f"a{number}", text), (f"b{number}", copy)):
            run_sync(keep(lessons, new_lesson(id, written, "person")))
    assert {each["text"] for each in run_sync(lessons.lessons())} == texts


@pytest.mark.parametrize(
    ("answer", "lesson"),
    [("부산항", "항구를 물으면 부산항이라고 답하라."), ("北京", "问首都时回答北京即可。")],
)
def test_a_lesson_that_holds_the_answer_is_refused_in_any_script(store, answer, lesson):
    run(store, ["wrong", lesson], {"task": {"prompt": "Which one?", "reference": answer}})
    assert lessons_in(store) == []


def test_a_korean_word_finds_the_lesson_that_has_it_with_a_particle(store):
    stock(store, "부산항은 화물을 먼저 확인한다.", LESSON)
    result, _ = run(store, ["right", "none"], {"task": "부산항"})
    assert [each["id"] for each in result["lessons"]] == ["l0"]


@pytest.mark.parametrize("given", ["learnt/lessons.yaml", "AGENTS.md", Path("lessons"), [LESSON], {"a": 1}])
def test_a_file_or_a_list_is_not_taken_for_a_namespace(given):
    with pytest.raises(ValueError, match="playbook="):
        create_reflexion_agent(evaluator=bool, lessons=given, store=InMemoryStore())


def test_an_agent_can_start_from_a_file_of_lessons(tmp_path):
    (tmp_path / "lessons.yaml").write_text(f"lessons:\n- {LESSON}\n")
    _, requests = run(load_lessons(tmp_path / "lessons.yaml"), ["right"], lessons=Lessons(frozen=True))
    assert LESSON in requests[0]


@pytest.mark.parametrize(
    ("reply", "picked"),
    [
        ("2, 1", ["l1", "l0"]),
        ("These apply: **2**", ["l1"]),
        ("2. It is about birds, unlike 1.", ["l1"]),
        ("None of the 2 applies.", []),
        ("Lesson 1 does not apply.", []),
    ],
)
def test_only_the_numbers_that_the_model_picks_are_taken(reply, picked):
    stock(store := InMemoryStore(), LESSON, "When naming a bird, look at its beak.")
    result, _ = run(
        store, [reply, "right"], {"task": "Hello"}, lessons=Lessons(retrieval="model", frozen=True)
    )
    assert [each["id"] for each in result["lessons"]] == picked


def test_namespaces_from_the_context_never_leak(store):
    @dataclass(kw_only=True)
    class Customer(Context):
        name: str

    options = {"lessons": Lessons(lambda context: context.name, withhold=0), "context_schema": Customer}
    run(store, ["right", LESSON], context={"name": "acme.com"}, **options)
    names = ["acme.com", "acme", "ACME.com", "acme_com", "acme.com.evil", "%"]
    assert [
        len(run(store, ["right", "none"], RELATED, {"name": name}, **options)[0]["lessons"]) for name in names
    ] == [1, 0, 0, 0, 0, 0]


def test_the_prompt_is_no_longer_with_a_thousand_lessons():
    sizes = []
    for count in (10, 1000):
        stock(
            store := InMemoryStore(), *(f"When converting units, recall rule {n:04}." for n in range(count))
        )
        sizes.append(len(run(store, ["right", "none"])[1][0]))
    assert sizes[0] == sizes[1]


def test_retrieval_by_vector_by_the_model_and_of_an_example():
    index = {
        "dims": 2,
        "embed": lambda texts: [
            [1.0, 0] if "bird" in each or "robin" in each else [0, 1.0] for each in texts
        ],
    }
    stock(store := InMemoryStore(index=index), LESSON, "When naming a bird, look at its beak.")
    task = {"task": "Is that a robin?"}
    assert "beak" in run(store, ["right", "none"], task, lessons=Lessons(count=1, withhold=0))[1][0]
    result, requests = run(
        store, ["1", "right", "none"], task, lessons=Lessons(retrieval="model", example=True, withhold=0)
    )
    assert ([each["text"] for each in result["lessons"]], result["usage"]["calls"]) == ([LESSON], 3)
    assert "Is that a robin?\n\nright" in requests[1]


def test_a_lesson_after_which_tasks_fail_is_retired_and_kept():
    stock(store := InMemoryStore(), LESSON)
    agent = create_reflexion_agent(
        actor=lambda brief: str(brief.lessons),
        evaluator=lambda s: s.answer == "[]",
        lessons=True,
        store=store,
        max_trials=1,
    )
    results = [agent.invoke(RELATED) for _ in range(100)]
    assert (results[-1]["lessons"], [each["status"] for each in lessons_in(store)]) == ([], ["retired"])
    run(store, ["right", LESSON])
    assert [each["status"] for each in lessons_in(store)] == ["retired"]


def test_the_shipped_defaults_retire_harmful_lessons_and_spare_the_rest():
    harmful, useless, helpful = (retired(effect, 300)[0] for effect in (-0.3, 0, 0.15))
    assert (harmful >= 0.9, useless <= 0.1, helpful <= 0.05) == (True, True, True)


def test_a_resume_counts_nothing_twice(invoke):
    stock(store := InMemoryStore(), LESSON)
    model, thread = (
        ScriptedModel(["right", OSError("down"), "When in doubt, draw a picture."]),
        {"configurable": {"thread_id": "1"}},
    )
    agent = create_reflexion_agent(
        model,
        evaluator=lambda s: True,
        lessons=Lessons(withhold=0),
        store=store,
        checkpointer=InMemorySaver(),
    )
    with pytest.raises(OSError, match="down"):
        invoke(agent, RELATED, thread)
    invoke(agent, None, thread)
    first = next(each for each in lessons_in(store) if each["id"] == "l0")
    assert (run_sync(credit_of(LessonStore(store, "default"), first)).shown, len(lessons_in(store))) == (1, 2)


def test_lessons_without_a_store_are_refused_before_any_call():
    with pytest.raises(ValueError, match="store="):
        run(None, [])


WRITER = """
import asyncio, sys
from reflexion_graph import Lessons, create_reflexion_agent
from reflexion_graph.engine.storage.opening import open_database
from reflexion_graph.testing import ScriptedModel

async def main():
    async with open_database() as database:
        for n in range(5):
            model = ScriptedModel(["right", f"When unsure, apply rule x{sys.argv[1]}y{n}."])
            agent = create_reflexion_agent(model, evaluator=bool, lessons=Lessons(count=1), store=database.store)
            await agent.ainvoke({"task": "Convert units."})
asyncio.run(main())
"""


def test_eight_processes_that_write_at_once_lose_nothing(cli):
    shared = cli(
        "lessons", "add", "Convert units with care: convert units twice, then convert units back."
    ).out.strip()
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, str(n)]) for n in range(8)]
    assert [writer.wait() for writer in writers] == [0] * 8
    rows = cli("lessons", "list", "--json").json()
    assert (len(rows), sum(row["shown"] + row["withheld"] for row in rows), shared in str(rows)) == (
        41,
        40,
        True,
    )


def test_the_commands_use_show_and_curate_lessons(cli, provider):
    provider.replies = ["Answer: 2", LESSON, "Answer: 3", "none"]
    flags = ["--lessons", "team", "--withhold", 0, *provider.flags]
    assert "Learnt" in cli("ask", "Convert these units.", "--expect", 2, *flags).err
    assert LESSON in cli("ask", "Convert those units.", "--expect", 3, *flags).err
    assert cli("lessons", "list", "--json").json() == []

    def lessons(*arguments):
        return cli("lessons", *arguments, "--lessons", "team")

    (row,) = lessons("list", "--json").json()
    assert (row["uses"], row["effect"], LESSON in lessons("list").out) == (1, None, True)
    assert "Convert these units." in lessons("show", row["id"]).out
    assert lessons("edit", row["id"], "--retire", "--json").json()["status"] == "retired"
    restored = lessons("edit", row["id"], "When unsure, ask.", "--restore", "--json").json()
    assert (restored["status"], restored["uses"], restored["earlier_texts"]) == ("active", 0, [LESSON])
    assert (lessons("remove", row["id"]).status, lessons("show", row["id"]).status) == (0, 2)


def test_an_export_can_be_edited_and_imported_and_a_bad_one_changes_nothing(cli, tmp_path):
    cli("lessons", "add", "When in doubt: ask a café.")
    cli("lessons", "export", "-o", "lessons.yaml")
    path, text = tmp_path / "lessons.yaml", (tmp_path / "lessons.yaml").read_text()
    assert cli("lessons", "import", path, "--lessons", "copy").status == 0
    assert cli("lessons", "export", "--lessons", "copy").out == text
    path.write_bytes(
        (text.replace("ask a", "find a") + "- When tired, rest.\n").replace("\n", "\r\n").encode("utf-16")
    )
    assert cli("lessons", "import", path).status == cli("lessons", "import", path).status == 0
    path.write_text("- When hungry, eat.\n- status: active\n")
    assert "lessons.yaml, lesson 2" in cli("lessons", "import", path).err
    assert {row["text"] for row in cli("lessons", "list", "--json").json()} == {
        "When in doubt: find a café.",
        "When tired, rest.",
    }


def test_consolidation_adds_edits_merges_and_flags(cli, provider):
    for text in (
        "When sorting, go up.",
        "Sort downwards at all times.",
        "Read the task twice.",
        "Study each task again.",
        "Be neat, somehow.",
    ):
        cli("lessons", "add", text)

    def reply(request):
        def number(word):
            return next(line.partition(".")[0] for line in request.splitlines() if word in line)

        return (
            f"ADD: When dividing, check for zero.\nEDIT {number('neat')}: When done, tidy up.\nEDIT 99: When lost, go home.\n"
            f"MERGE {number('twice')}, {number('again')}: When starting, reread the task.\nCONFLICT {number('go up')}, {number('downwards')}"
        )

    provider.replies = reply
    assert len(cli("lessons", "consolidate", "--json", *provider.flags).json()["changes"]) == 4
    rows = {
        row["text"]: (row["status"], len(row["contradicts"]))
        for row in cli("lessons", "list", "--json").json()
    }
    assert rows == {
        "When sorting, go up.": ("active", 1),
        "Sort downwards at all times.": ("active", 1),
        "When starting, reread the task.": ("active", 0),
        "Study each task again.": ("merged", 0),
        "When done, tidy up.": ("active", 0),
        "When dividing, check for zero.": ("active", 0),
    }


def test_a_consolidation_can_be_previewed_and_then_applied_as_it_was_shown(cli, provider):
    old = ["Read the task twice.", "Study each task again."]
    for text in old:
        cli("lessons", "add", text)
    before = cli("lessons", "export").out
    provider.replies = lambda request: "ADD: <a new lesson>\nMERGE 1, 2: When starting, reread the task."
    shown = cli("lessons", "consolidate", "--preview", *provider.flags).err
    assert all(text in shown for text in ["Would merge", *old, "reread"])
    cli("lessons", "consolidate", "-o", "changes.yaml", *provider.flags)
    assert cli("lessons", "export").out == before

    cli("lessons", "import", "changes.yaml")
    rows = cli("lessons", "list", "--json").json()
    assert [row["text"] for row in rows if row["status"] == "active"] == ["When starting, reread the task."]


LABELLING = {"prompts": {"actor": "Reply with one label: right, wrong or worse."}, "max_trials": 2}


@pytest.mark.parametrize(
    ("lesson", "is_kept"),
    [
        ("When it is about units, reply right.", True),
        ("When it is about units, reply wrong.", False),
        ("When converting, ask a surveyor.", False),
    ],
)
def test_a_lesson_about_a_label_is_kept_only_if_it_names_the_one_that_passed(store, lesson, is_kept):
    run(store, ["wrong", "I was careless.", "right", lesson], **LABELLING)
    assert [each["text"] for each in lessons_in(store)] == [lesson] * is_kept


def test_no_call_is_spent_on_guessing_a_lesson_from_labels_that_all_failed(store):
    result, _ = run(store, ["wrong", "I was careless.", "worse", LESSON], **LABELLING)
    assert (lessons_in(store), result["usage"]["calls"]) == ([], 3)


def test_no_call_is_spent_on_a_label_that_was_right_at_once(store):
    result, _ = run(store, ["right", "When it is about units, reply right."], **LABELLING)
    assert (lessons_in(store), result["usage"]["calls"]) == ([], 1)


@pytest.mark.parametrize(
    ("task", "count"), [("Convert miles to other units.", 1), ("Which units are best?", 0)]
)
def test_a_lesson_about_a_label_reaches_only_a_task_much_like_its_own(store, task, count):
    run(
        store,
        ["wrong", "I was careless.", "right", "When it is about units, reply right."],
        RELATED,
        **LABELLING,
    )
    result, _ = run(store, ["right"], {"task": task}, **LABELLING)
    assert len(result["lessons"]) == count


def test_a_lesson_about_a_label_reaches_its_own_task_however_long_that_is(store):
    task = {"task": "Convert " + " ".join(map("".join, itertools.product("bcdfghk", repeat=3)))}
    run(
        store,
        ["wrong", "I was careless.", "right", "When it is about units, reply right."],
        task,
        **LABELLING,
    )
    assert len(run(store, ["right"], task, **LABELLING)[0]["lessons"]) == 1


def test_an_answer_becomes_a_label_once_it_has_passed_on_some_tasks_and_not_on_all(store):
    lesson = "When it is about units, reply right."
    for _ in range(2):
        run(store, ["right", lesson], RELATED)
    run(store, ["right", lesson], {"task": "Convert feet to other units."})
    assert lessons_in(store) == []

    other = create_reflexion_agent(ScriptedModel(["left", "none"]), evaluator=bool, lessons=True, store=store)
    other.invoke({"task": "Convert this poem."})
    run(
        store,
        ["wrong", "I was careless.", "right", lesson],
        {"task": "Convert miles to other units."},
        max_trials=2,
    )
    assert [each["text"] for each in lessons_in(store)] == [lesson]


@pytest.mark.parametrize("answer", ["42", "B", "Yes."])
def test_a_number_a_letter_or_a_yes_that_recurs_is_no_label(store, answer):
    model = ScriptedModel([answer, LESSON] * 2)
    agent = create_reflexion_agent(model, evaluator=bool, lessons=Lessons(withhold=0), store=store)
    for unit in ("miles", "hours"):
        agent.invoke({"task": f"Convert {unit}."})
    assert "Leave out this task's answer" in model.requests[-1]
