import random

import pytest

from reflexion_graph.experiments.datasets.splitting import Shares, split_rows, take
from reflexion_graph.experiments.datasets.tasks import read_tasks
from reflexion_graph.tasks.questions.answers import best_score, same_answer


def tasks_marked(*marks):
    return read_tasks([{"prompt": f"Task {n}", "answer": "a", "Split": mark} for n, mark in enumerate(marks)])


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
