import json
import random

import pytest

from reflexion_graph import create_reflexion_agent, run_benchmark
from reflexion_graph.experiments.datasets.splitting import Shares, related_groups, split_rows, take
from reflexion_graph.experiments.datasets.tasks import read_tasks
from reflexion_graph.tasks.questions.answers import best_score, same_answer
from reflexion_graph.testing import ScriptedModel


def tasks_marked(*marks):
    return read_tasks([{"prompt": f"Task {n}", "answer": n, "Split": mark} for n, mark in enumerate(marks)])


def sides(split):
    return [[task.prompt for task in side] for side in (split.train, split.validation, split.test)]


def sizes(split):
    return [len(side) for side in sides(split)]


def test_the_seed_decides_the_split_and_the_order_of_the_file_does_not():
    tasks = tasks_marked(*[""] * 90)
    split = split_rows(tasks, shares=Shares(3, 2, 4))
    assert sizes(split) == [30, 20, 40]
    assert sides(split) == sides(split_rows(tasks[::-1], shares=Shares(3, 2, 4)))
    assert sides(split) != sides(split_rows(tasks, shares=Shares(3, 2, 4), seed=1))


def test_duplicates_stay_on_one_side_and_no_row_is_lost():
    chance = random.Random(0)
    spellings = ["Où est {}?", "OÙ  EST {}", " où est, {} !", "Ou\u0300 est\n{}."]
    for seed in range(30):
        numbers = chance.choices(range(30), k=70)
        marks = chance.choice([[""], ["train", "test"], ["train", "dev", "test", ""]])
        rows = [
            {"prompt": chance.choice(spellings).format(n), "answer": f"a{n}", "split": chance.choice(marks)}
            for n in numbers
        ]
        split = split_rows(read_tasks(rows), seed=seed)
        found = [{task.answer for task in side} for side in (split.train, split.validation, split.test)]
        assert (sum(map(len, found)), sum(sizes(split))) == (len(set(numbers)), 70)


@pytest.mark.parametrize(
    ("marks", "expected", "note"),
    [
        (["Train"] * 3 + [" dev"] * 4 + ["TEST"] * 5, [3, 4, 5], None),
        (["train"] * 9 + ["test"] * 5, [6, 3, 5], "3 for validation"),
        (["train"] * 8 + ["val"] * 5, [4, 5, 4], "4 for test"),
        ([""] * 9 + ["test"] * 5, [6, 3, 5], "3 for validation"),
        (["val"] * 9 + ["test"] * 5, [6, 3, 5], "6 for train"),
        (["test"] * 10, [4, 2, 4], "split at random"),
    ],
)
def test_the_users_column_is_followed_and_a_side_that_it_lacks_is_drawn(marks, expected, note):
    notes = []
    split = split_rows(tasks_marked(*marks), say=notes.append)
    assert sizes(split) == expected
    assert [note in each for each in notes] == ([True] if note else [])
    if len(set(marks)) > 1:
        assert not any(task.split == "test" for task in split.train + split.validation)


def test_a_duplicate_of_a_test_task_is_not_learnt_from_whatever_the_column_says():
    rows = [("A?", "train"), ("a", "test"), ("b", "train"), ("c", "validation")]
    notes = []
    tasks = read_tasks([{"prompt": prompt, "answer": "x", "split": side} for prompt, side in rows])
    assert sides(split_rows(tasks, say=notes.append)) == [["b"], ["c"], ["A?", "a"]]
    assert "1 left the side" in notes[0]


def test_an_unknown_side_is_refused():
    with pytest.raises(ValueError, match=r"Row 2: its \"split\" is 'tset'"):
        split_rows(tasks_marked("train", "tset"))


def test_tasks_under_one_instruction_are_split_by_their_data():
    notes = []
    tasks = read_tasks([{"prompt": "Sort the ticket.", "ticket": n // 2} for n in range(20)], custom=True)
    split = split_rows(tasks, say=notes.append)
    assert sizes(split) == [8, 4, 8]
    assert len({task.input["data"]["ticket"] for task in split.test}) == 4
    assert "20 of 20 rows share one prompt" in notes[0]


def test_a_role_never_sees_the_side_but_keeps_a_column_that_means_something_else():
    rows = [{"prompt": "a", "split": "test"}, {"prompt": "b", "split": "50/50"}]
    assert [task.input["data"] for task in read_tasks(rows, custom=True)] == [{}, {"split": "50/50"}]
    (task,) = read_tasks([{"prompt": "a", "fold": "test"}], custom=True, columns="split=fold")
    assert (task.split, task.input["data"]) == ("test", {})


def test_taking_the_first_rows_is_a_slice_unless_that_parts_duplicates():
    assert take(list("abcde"), 2, str) == (["a", "b"], ["c", "d", "e"])
    assert take(list("abcAe"), 2, str) == (["a", "A"], ["b", "c", "e"])


def test_banking77_keeps_its_test_rows_and_no_intent_passes_for_another(data):
    notes = []
    tasks = read_tasks(data / "learn/banking77-transfers.csv", say=notes.append)
    assert not notes
    split = split_rows(tasks)
    assert sum(task.split == "test" for task in split.test) == 240
    assert sum(sizes(split)) == 480
    intents = {task.answer for task in tasks}
    for intent in intents:
        for reply in (intent, f"Answer: {intent}", f"`{intent}`"):
            assert {each for each in intents if best_score(same_answer, reply, each) == 1} == {intent}


def count_groups(rows, **options):
    return len(set(related_groups(read_tasks(rows, **options)).values()))


def picture(url):
    return [{"type": "text", "text": "What is this?"}, {"type": "image", "url": url}]


@pytest.mark.parametrize(
    ("first", "second", "groups"),
    [
        (("Where is it?", "a"), ("where is  it", "b"), 1),
        (("Ticket 17: my card is lost.", "card"), ("Ticket #90,210: my card is lost", "card"), 1),
        (("Close ORD-7f3a for ann@example.com", "ok"), ("Close INV-11 for bo@example.org", "ok"), 1),
        (("订单17在哪里", "a"), ("订单18在哪里", "a"), 1),
        (("订单17在哪里", "a"), ("取消订单17", "a"), 2),
        (("What is 2 + 3?", "5"), ("What is 2 + 4?", "6"), 2),
        (("What is 2 + 3?", "5"), ("What is 2 - 3?", "-1"), 2),
        (("Which river is in Texas?", "Red"), ("Which river is in Oklahoma?", "Red"), 2),
        ((picture("https://example.com/1.png"), "cat"), (picture("https://example.com/2.png"), "cat"), 2),
        (("Sum up memo 1", None), ("Sum up memo 2", None), 2),
    ],
)
def test_copies_and_rows_with_one_answer_that_differ_only_in_ids_are_related(first, second, groups):
    rows = [{"prompt": prompt, "answer": answer} for prompt, answer in (first, second)]
    assert count_groups(rows, custom=True) == groups


def test_groups_that_share_a_copy_are_one_and_the_roles_keep_the_column():
    cells = [("a", "x"), ("b", "x"), ("c", "y"), ("B", "y"), ("d", "z"), ("e", ""), ("f", "")]
    rows = [{"prompt": prompt, "answer": "yes", "shop": shop} for prompt, shop in cells]
    groups = related_groups(read_tasks(rows, columns="group=shop"))
    assert list(groups.values()) == ["1", "1", "1", "1", "5", "6", "7"]
    assert read_tasks(rows, columns="group=shop", custom=True)[0].input["data"] == {"shop": "x"}


def test_a_long_chain_of_related_rows_is_one_group():
    rows = [{"prompt": f"Task {n // 2}", "answer": n // 2, "group": (n + 1) // 2} for n in range(10_000)]
    assert count_groups(rows) == 1


def test_the_turns_of_a_thread_stay_on_one_side_although_every_thread_ends_alike(tmp_path):
    model = ScriptedModel(lambda request: "Done.")
    log = tmp_path / "runs.jsonl"
    agent = create_reflexion_agent(model, evaluator=lambda submission: True, log=log)
    for thread in range(10):
        history = []
        for prompt in (f"Book room {thread}", "Yes, please"):
            config = {"configurable": {"thread_id": f"thread {thread}"}}
            agent.invoke({"task": {"prompt": prompt, "history": history}}, config)
            history = [{"role": "user", "content": prompt}, {"role": "assistant", "content": "Done."}]
    tasks = read_tasks(log, custom=True)
    split = split_rows(tasks)
    threads = [{task.group for task in side} for side in (split.train, split.validation, split.test)]
    assert (sizes(split), list(map(len, threads))) == ([8, 4, 8], [4, 2, 4])
    assert [task.input["data"] for task in tasks] == [{}] * 20


def test_a_group_that_the_column_puts_on_two_sides_is_only_tested_on():
    cells = [("a", "train", "x"), ("b", "test", "x"), ("c", "train", "y"), ("d", "dev", "z")]
    rows = [
        {"prompt": prompt, "answer": "yes", "split": side, "group": group} for prompt, side, group in cells
    ]
    assert sides(split_rows(read_tasks(rows))) == [["c"], ["d"], ["a", "b"]]


@pytest.mark.parametrize(
    "cells",
    [
        lambda names: {"split": names},
        lambda names: {"split": json.dumps(names)},
        lambda names: {"metadata": {"dataset_split": names}},
        lambda names: {"metadata": json.dumps({"dataset_split": names})},
        lambda names: {"metadata.dataset_split": names},
    ],
)
def test_the_splits_of_langsmith_are_followed(cells):
    marks = [["train"], ["base", "validation"], ["train", "test"], ["base"]]
    rows = [{"prompt": f"Task {n}", "answer": n, **cells(names)} for n, names in enumerate(marks)]
    assert [task.split for task in read_tasks(rows)] == ["train", "validation", "test", None]


def test_lessons_are_not_scored_on_tasks_that_are_related_to_those_they_came_from(tmp_path):
    rows = [{"prompt": f"Task {n}", "answer": n, "group": n % 3} for n in range(6)]
    model = ScriptedModel(lambda request: "wrong")
    run_benchmark(rows, model=model, strategies="lessons", max_trials=2, out=tmp_path)
    scored = {json.loads(line)["task_id"] for line in (tmp_path / "results.jsonl").read_text().splitlines()}
    assert (len(scored), len({int(each) % 3 for each in scored})) == (4, 2)
