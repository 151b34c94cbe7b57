import random
import string
import uuid

import pytest
from pages import ATTACK, Page

from reflexion_graph.experiments.datasets.tasks import read_tasks
from reflexion_graph.experiments.report.cases import Case, Link, ShownRun, natural_order
from reflexion_graph.experiments.report.causes import group_by_cause
from reflexion_graph.experiments.report.formatting import difference_in_words, percent
from reflexion_graph.experiments.report.groups import values_of
from reflexion_graph.experiments.report.latency import latency
from reflexion_graph.experiments.report.page import write_page
from reflexion_graph.experiments.statistics import compare, fewest_tasks

TEMPLATE = """{% extends "page.html" %}
{% block title %}{{ title }}{% endblock %}
{% block body %}
{{ parts.warnings([title]) }}
{{ parts.table([title, "Failed"], [[title, parts.count(failed, "Failed " ~ title)]]) }}
{{ parts.causes(causes, most=1) }}
{% include "cases.html" %}
{{ parts.settings({title: title}) }}
{% endblock %}"""


def page_of(folder, ids, text="text"):
    trial = {
        "answer": text,
        "passed": False,
        "feedback": text,
        "reflection": text,
        "steps": [{"action": text}],
    }
    run = ShownRun(text, text, False, [trial], truth=[False], truth_feedback=[text], facts={text: text})
    links = [Link(each, text, text, 1) for each in ids]
    (folder / "template.html").write_text(TEMPLATE)
    write_page(
        folder / "report.html",
        folder / "template.html",
        title=text,
        failed=links,
        causes=group_by_cause(zip(links, [text, "Something else is amiss."], strict=False)),
        cases=(Case(each, text, [run], expected=text) for each in ids),
    )
    return Page(folder / "report.html")


def test_text_stays_text_in_every_part(tmp_path):
    page = page_of(tmp_path, [ATTACK, "b"], ATTACK + "\u202e\ud800")
    assert not page.all("img, script")
    assert ATTACK in page.text(".warning")
    assert "\u202e" not in page.html


def test_a_count_opens_a_list_in_natural_order_whose_links_lead_to_the_trials(tmp_path):
    page = page_of(tmp_path, ["stock-11", "prices-9", "stock-2"])
    assert list(page.opened("Failed text")) == ["prices-9", "stock-2", "stock-11"]
    assert all(
        trial.text().startswith("Trial 1: failed, wrong") for trial in page.opened("Failed text").values()
    )
    page.check_counts()


def test_a_long_report_shows_its_late_trials_as_plain_text_and_says_that_its_lists_are_cut(tmp_path):
    page = page_of(tmp_path, [str(n) for n in range(1001)], ATTACK)
    assert not page.all("img, script")
    text = page.all(".case")[-1].css(".runs pre")[-1].text()
    assert text.startswith(
        f"Trial 1: failed, wrong\nSteps: Action: {ATTACK}\nAnswer: {ATTACK}\nExpected answer:"
    )
    assert page.text("td .count") == "1,001"
    assert "Only 1,000 of them are listed." in page.text(".list")


def test_ids_sort_by_their_numbers_however_long():
    ids = ["a", "A2", "a010", "a" + "9" * 5000, "b"]
    assert sorted(set(ids), key=natural_order) == ids


def name(chance):
    return "".join(chance.choices(string.ascii_lowercase, k=7)).title()


FEEDBACK = [
    lambda chance: f"The refund for order A-{chance.randrange(999)} is ${chance.random() * 90:.2f} too high.",
    lambda chance: f"Expected {name(chance)!r}, got {name(chance)!r}.",
    lambda chance: (
        f"No mail went to {name(chance)}@example.com about {uuid.UUID(int=chance.getrandbits(128))}."
    ),
    lambda chance: "A refund was due, but none was paid",
    lambda chance: "No refund was due, but one was paid",
    lambda chance: "Did not call update_flights",
    lambda chance: "Did not call update_baggage",
    lambda chance: f"{'Long. ' * 200} The total is missing. {'Long. ' * 200}",
    lambda chance: f"{'Long. ' * 200} The title is missing. {'Long. ' * 200}",
    lambda chance: "400 Bad Request: amount must be an integer number of cents.",
    lambda chance: "400 Bad Request: weight must be an integer number of grams.",
    lambda chance: 'The field "date" is missing.',
    lambda chance: 'The field "total" is missing.',
    lambda chance: f"回答超过了{chance.randrange(99)}个字",
    lambda chance: "",
]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("times", [5, 100])
def test_failures_are_grouped_by_cause_whatever_values_their_feedback_holds(seed, times):
    chance = random.Random(seed)
    failures = [(at, write(chance)) for at, write in enumerate(FEEDBACK) for _ in range(times + at)]
    chance.shuffle(failures)
    expected = [[at] * (times + at) for at in reversed(range(len(FEEDBACK)))]
    assert [cause.failures for cause in group_by_cause(failures)] == expected


def test_rare_causes_are_not_lumped_together():
    texts = ["Too long."] * 300 + ["The database timed out.", "Wrong currency."]
    assert [cause.feedback for cause in group_by_cause(enumerate(texts))] == list(dict.fromkeys(texts))


@pytest.mark.parametrize(
    ("new", "old", "start", "end"),
    [
        ([1] * 9, [0] * 9, "new is better than old (+100.0 points on 9 tasks", ")."),
        ([0] * 9, [1] * 9, "new is worse than old (-100.0 points on 9 tasks", ")."),
        ([1, 1], [1, 0], "It is unclear whether new is better than old", "to show a gap of 50 points."),
        ([1] * 900, [1] * 900, "It is unclear whether", "any gap is small."),
        ([], [], "No task could be scored", "old."),
    ],
)
def test_a_paired_difference_in_words(new, old, start, end):
    text = difference_in_words(compare(new, old), "new", "old")
    assert text.startswith(start)
    assert text.endswith(end)


def test_only_all_and_none_are_shown_as_100_and_0_percent():
    rates = [0, 0.0001, 0.004, 0.77, 0.996, 0.99999, 1]
    assert list(map(percent, rates)) == ["0%", "under 0.1%", "0.4%", "77%", "99.6%", "over 99.9%", "100%"]


def test_six_tasks_are_the_fewest_that_can_show_a_gain():
    assert (fewest_tasks(), fewest_tasks(comparisons=4)) == (6, 8)


def test_latency_is_the_median_and_the_95th_percentile():
    assert latency(range(100, 0, -1)) == {"median": 50, "p95": 95}


def tasks_with(column, values):
    return read_tasks([{"prompt": "Go.", column: value} for value in values], custom=True, say=print)


def test_a_column_groups_tasks_however_people_typed_it():
    tasks = tasks_with("Ticket Type", ["Refund", " refund ", "", 0])
    assert list(values_of(tasks, "ticket type").values()) == ["Refund", "Refund", "(empty)", "0"]


def test_a_missing_column_or_one_with_too_many_values_is_refused():
    with pytest.raises(ValueError, match=r"no column 'topic' \(their columns: area\)"):
        values_of(tasks_with("area", "ab"), "topic")
    with pytest.raises(ValueError, match="101 different values"):
        values_of(tasks_with("area", range(101)), "area")
