"""What a reader wants from a benchmark's page, first read as a file and then in a browser."""

import shutil

import pytest
import servers
from conftest import need
from pages import ATTACK, Page

from reflexion_graph import run_benchmark
from reflexion_graph.cli.bench_output import show_summary
from reflexion_graph.experiments.bench.charts import frontier
from reflexion_graph.testing import ScriptedModel

# By id: what it takes to solve the task.
TASKS = {
    "stock-11": "amount",
    "stock-2": "amount",
    "prices-9": "amount",
    ATTACK: "attack",
    "sly-1": "sly",
    "easy-1": "nothing",
    "slow-1": "reflection",
    "slow-2": "reflection",
    "lucky-1": "luck",
}


def actor(brief):
    brief.model.invoke("Answer this.")
    needs = brief.task["prompt"]
    solves = {"nothing": True, "reflection": brief.move == "reflect", "luck": brief.trial == 4}
    return "right" if solves.get(needs) else f"{needs} {brief.trial} {ATTACK}"


def evaluator(submission):
    needs = submission.task["prompt"]
    feedback = {"amount": f"The amount {len(submission.trials)} is not in cents.", "attack": ATTACK}
    return {"passed": submission.answer == "right" or needs == "sly", "feedback": feedback.get(needs, "No.")}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    summary = run_benchmark(
        [
            {"id": id, "prompt": needs, "answer": "right", "Topic": id[:5], "Shop": shop}
            for shop, (id, needs) in zip("abcdefghi", TASKS.items(), strict=True)
        ],
        out=folder,
        model=ScriptedModel(lambda request: "Fine."),
        actor=actor,
        evaluator=evaluator,
        reflector=lambda review: (
            review.model.invoke("Why?") and f"Think harder, {review.trial['number']} times."
        ),
        scorer=lambda submission: submission.answer == submission.reference,
        by="topic",
    )
    return summary, folder / "report.html"


@pytest.fixture(scope="module")
def page(report):
    return Page(report[1])


def test_it_answers_the_questions_in_order(page):
    assert [each.text() for each in page.all("main h2")] == [
        "What should you ship?",
        "Can these figures be trusted?",
        "Did reflecting beat feedback and retrying?",
        "What still fails?",
        "What to do next",
        "Every task",
    ]


def test_every_count_is_the_length_of_the_list_that_it_opens(page):
    assert len(page.all("a.count")) > 30
    page.check_counts()


def test_the_recommended_option_is_in_the_table_and_its_failures_show_only_its_trials(page):
    [row] = [row for row in page.rows("options") if "recommended" in row["Option"]]
    assert (row["Option"], row["Solved"], row["Not solved"]) == (
        "reflexion, 2 trials (recommended)",
        "3",
        "6",
    )
    assert page.text("tr.marked").startswith(row["Option"])
    failing = page.opened("reflexion, 2 trials, not solved")
    assert list(failing)[1:] == ["lucky-1", "prices-9", "sly-1", "stock-2", "stock-11"]
    run = failing["stock-2"].parent
    assert run.css_first("h3").text() == "reflexion, 2 trials (recommended): not solved"
    assert len(run.css("h4")) == 2


def test_the_commonest_cause_comes_first_with_its_tasks(report, page):
    assert page.text("#failures li").startswith("3 of 6 failures: The amount 1 is not in cents.")
    assert list(page.opened("Failures with cause 1")) == report[0]["failures"][0]["tasks"]
    assert report[0]["failures"][0]["tasks"] == ["prices-9", "stock-2", "stock-11"]


def test_a_false_pass_opens_beside_the_expected_answer(page):
    text = page.opened("First trial, false passes")["sly-1"].text()
    assert "passed, wrong" in text
    assert "Expected answerright" in text


def test_each_baseline_gets_one_answer_whose_counts_agree_with_it(report, page):
    answers = report[0]["answers"]
    assert [(each["baseline"], each["matched"]) for each in answers] == [
        ("retry", "tokens"),
        ("feedback", "tokens"),
    ]
    assert report[0]["verdict"] in page.text("#reflecting .answer")
    assert "Solved: 3 against 2," in report[0]["verdict"]
    assert list(page.opened("reflexion against retry, better")) == ["slow-1", "slow-2"]
    [lucky] = page.opened("reflexion against retry, worse").values()
    assert "retry: solved at trial 4, past the limit of 3" in lucky.parent.text()


def test_it_needs_no_docs(report, page):
    assert [each.text() for each in page.all("#strategies dt")] == list(report[0]["strategies"])
    shown = " ".join(page.text(f"#{each}") for each in ("trust", "reflecting", "failures", "tasks"))
    assert "out_of" not in shown
    assert "e-0" not in shown


def test_each_value_of_a_column_is_reported(report, page, capfd):
    assert report[0]["by"]["values"]["slow-"] == {
        "tasks": 2,
        "recommended": 2,
        "solved": {"single": 0, "retry": 0, "feedback": 0, "reflexion": 2},
    }
    assert list(page.opened("stock, not solved")) == ["stock-2", "stock-11"]
    show_summary(report[0])
    assert "slow- 2 100% 0% 0% 0% 100%" in " ".join(capfd.readouterr().out.split())


def test_an_option_s_latency_covers_only_its_own_trials(tmp_path):
    # One task that needs two trials. Among several, the slowest may by chance be one that passed at once.
    summary = run_benchmark(
        [{"prompt": "reflection", "answer": "right"}],
        out=tmp_path,
        model=ScriptedModel(lambda request: "Fine."),
        actor=actor,
        evaluator=evaluator,
        strategies="reflexion",
    )
    seconds = [each["latency"]["p95"] for each in summary["options"] if each["strategy"] == "reflexion"]
    assert 0 < seconds[0] < seconds[1]
    assert summary["strategies"]["reflexion"]["latency"]["p95"] == seconds[1]


def test_the_terminal_gives_the_same_answers_without_the_table_of_comparisons(report, capfd):
    show_summary(summary := report[0])
    terminal = capfd.readouterr().out
    texts = [
        summary["recommendation"]["text"],
        summary["truth"]["text"],
        *(each["text"] for each in summary["answers"]),
    ]
    places = [terminal.index(text) for text in [*texts, "3  The amount 1 is not in cents."]]
    assert places == sorted(places)
    assert "than single" not in terminal


def test_recommended_lessons_are_on_the_page(tmp_path):
    def reply(request):
        if "You draw" in request:
            return "When asked, write <b> first."
        return "right" if "<b>" in request else "wrong"

    arguments = {"model": ScriptedModel(reply), "evaluator": lambda submission: submission.answer == "right"}
    run_benchmark(
        ["Go on.", "Go ahead."], out=tmp_path, strategies="lessons", learn=1, max_trials=1, **arguments
    )
    assert Page(tmp_path / "report.html").text("#lessons[open] li") == "When asked, write <b> first."


def test_with_repeats_the_counts_are_of_runs(tmp_path):
    answers = iter([True, False, False, False])
    arguments = {"actor": lambda brief: "x", "evaluator": lambda submission: next(answers), "concurrency": 1}
    run_benchmark(list("ab"), out=tmp_path, strategies="single", repeats=2, **arguments)
    page = Page(tmp_path / "report.html")
    page.check_counts()
    assert len(page.opened("one attempt, not passed")) == 3


def test_the_frontier_holds_the_points_that_nothing_cheaper_beats():
    assert frontier([(3, 0.6), (1, 0.4), (2, 0.7), (1, 0.5), (4, 0.7)]) == [(1, 0.5), (2, 0.7)]


@pytest.fixture(scope="module")
def chromium():
    need(shutil.which("chromedriver"), "Chromium with its driver")
    with servers.browser() as browser:
        yield browser


@pytest.fixture(params=[(390, "dark"), (1280, "light")], ids=["phone", "desktop"])
def browser(request, chromium, report):
    width, scheme = request.param
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    chromium.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    feature = {"name": "prefers-color-scheme", "value": scheme}
    chromium.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})
    chromium.get(report[1].as_uri())
    chromium.scheme = scheme
    return chromium


def find(browser, selector):
    return browser.find_element("css selector", selector)


def test_two_clicks_lead_from_a_count_to_an_attempt_that_fits_the_screen(browser):
    find(browser, "a[title='First trial, false passes']").click()
    assert "expected: right" in find(browser, ":target").text
    find(browser, ":target li a").click()
    assert f"sly 1 {ATTACK}" in find(browser, ":target").text
    assert browser.execute_script(
        "const box = document.querySelector(':target').getBoundingClientRect();"
        "return box.top >= 0 && box.top < innerHeight && document.documentElement.scrollWidth <= innerWidth"
        "  && [...document.querySelectorAll('#options, #audit')].every(table => table.offsetWidth <= innerWidth)"
    )
    assert browser.title == "Does reflection pay?"
    assert browser.find_elements("css selector", "img, script") == []


def test_the_page_and_its_chart_follow_the_reader_s_colours(browser):
    assert {"frontier", "recommended"} <= set(find(browser, "svg").text.split())
    ink = find(browser, "svg text").value_of_css_property("fill")
    assert ink == {"dark": "rgb(228, 232, 236)", "light": "rgb(27, 31, 36)"}[browser.scheme]


def lucky_baseline(folder, **options):
    """Reflecting costs much, and solves t0 to t2. Retries solve t0 to t3 by trial 8, and fool the evaluator."""

    def attempt(brief):
        brief.model.invoke("Answer this.")
        number = int(brief.task["prompt"][1])
        if (brief.move == "reflect" and number < 3) or (brief.trial == 5 + number and number < 4):
            return "right " + brief.task["prompt"]
        return "sly" if (number, brief.trial) == (4, 6) else f"wrong {brief.trial}"

    return run_benchmark(
        [{"id": f"t{n}", "prompt": f"t{n}", "answer": f"right t{n}"} for n in range(6)],
        out=folder,
        model=ScriptedModel(lambda request: "Fine."),
        actor=attempt,
        evaluator=lambda submission: not submission.answer.startswith("wrong"),
        reflector=lambda review: review.model.invoke("Why? " * 200) and f"Think {review.trial['number']}.",
        scorer=lambda submission: submission.answer == submission.reference,
        strategies="retry,reflexion",
        **options,
    )


@pytest.fixture(scope="module")
def further(tmp_path_factory):
    folder = tmp_path_factory.mktemp("further")
    return lucky_baseline(folder, max_trials=2), Page(folder / "report.html")


def test_a_baseline_s_further_trials_are_options_and_can_be_recommended(further):
    summary, page = further
    chosen = summary["recommendation"]
    assert summary["answers"][0]["solved"] == [3, 4]
    assert (chosen["strategy"], chosen["max_trials"], chosen["measured"]) == (
        "retry",
        8,
        pytest.approx(4 / 6),
    )
    assert "max_trials=8" in chosen["code"]
    (row,) = [row for row in page.rows("options") if "recommended" in row["Option"]]
    assert (row["Option"], row["Solved"], row["Not solved"]) == ("retry, 8 trials (recommended)", "4", "2")
    assert sum(cause["count"] for cause in summary["failures"]) == 2
    page.check_counts()


def test_false_passes_in_further_trials_are_counted(further):
    summary, page = further
    assert {each["max_trials"]: each["false_passes"] for each in summary["options"]}.items() >= {
        5: 0,
        6: 1,
    }.items()
    assert "In 1 run, the evaluator passed a wrong answer." in summary["recommendation"]["text"]
    assert {"trial": 6, "right": 1, "wrong": 1} in summary["passes_by_trial"]
    for title in ("retry, 8 trials, wrong answers that passed", "retry, further trials, false passes"):
        assert page.opened(title)["t4"].text().startswith("Trial 6 (retry), the final answer: passed, wrong")


def test_a_baseline_s_win_at_trial_eight_says_so_and_opens_that_trial(further):
    _, page = further
    (won,) = page.opened("reflexion against retry, worse").values()
    assert won.text().startswith("Trial 8 (retry), the final answer: passed, right")
    assert won.parent.css_first("h3").text() == "retry, 8 trials (recommended): solved at trial 8"


def test_a_win_in_the_second_repeat_opens_that_repeat(tmp_path):
    reflections = []

    def attempt(brief):
        reflections.extend(brief.reflections)
        return "right" if brief.reflections and len(reflections) == 2 else f"wrong {brief.trial}"

    options = {"actor": attempt, "reflector": lambda _: "Think again.", "repeats": 2, "concurrency": 1}
    options |= {"evaluator": lambda submission: submission.answer == "right", "max_trials": 2}
    run_benchmark([{"id": "t", "prompt": "Try."}], out=tmp_path, strategies="retry,reflexion", **options)
    ((name, won),) = Page(tmp_path / "report.html").opened("reflexion against retry, better").items()
    assert name == "t, repeat 2"
    assert won.text().startswith("Trial 2 (reflect), the final answer: passed")


def test_the_page_and_the_terminal_end_in_the_same_next_step(further, capfd):
    summary, page = further
    assert (page.text("#next p"), page.text("#next code")) == (
        summary["next_step"].replace("`", ""),
        "reflexion learn",
    )
    show_summary(summary)
    printed = " ".join(capfd.readouterr().out.split())
    assert "recommended option (2 failures)" in printed and printed.endswith(summary["next_step"])
