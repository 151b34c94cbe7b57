import shutil

import pytest
import servers
from conftest import need

from reflexion_graph import run_benchmark
from reflexion_graph.experiments.bench.charts import frontier

ATTACK = "</pre><img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script>"


def actor(brief):
    wins = {"rescued": "reflect", "lost": "retry"}.get(brief.task["prompt"])
    return "right" if wins and brief.move == wins else ATTACK


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    need(shutil.which("chromedriver"), "Chromium with its driver")
    folder = tmp_path_factory.mktemp("report")
    run_benchmark(
        [{"id": name, "prompt": name} for name in (ATTACK, "rescued", "lost")],
        out=folder,
        actor=actor,
        evaluator=lambda submission: {"score": submission.answer == "right", "comment": ATTACK},
        strategies="retry,reflexion",
        max_trials=2,
    )
    with servers.browser() as browser:
        browser.get((folder / "report.html").as_uri())
        yield browser


def find(page, selector):
    return page.find_element("css selector", selector)


def test_model_text_stays_text(page):
    assert page.title == "Does reflection pay?"
    assert page.find_elements("css selector", "img, script") == []
    assert find(page, ".sides pre").get_attribute("textContent") == ATTACK


@pytest.mark.parametrize("task", ["rescued", "lost"])
def test_a_task_that_reflection_rescued_or_lost_is_one_click_away(page, task):
    find(page, f"#{task} a").click()
    assert find(page, ":target").text == task


def test_the_chart_shows_the_frontier_and_the_recommendation(page):
    assert {"frontier", "recommended"} <= set(find(page, "svg").text.split())


def test_later_attempts_that_only_repeated_an_earlier_one_are_counted(page):
    assert "2 of 3" in page.find_elements("css selector", "table")[1].text


def test_a_narrow_window_needs_no_sideways_scrolling(page):
    page.set_window_size(400, 800)
    assert page.execute_script("return document.documentElement.scrollWidth <= window.innerWidth")


def test_the_frontier_holds_the_points_that_nothing_cheaper_beats():
    assert frontier([(3, 0.6), (1, 0.4), (2, 0.7), (1, 0.5), (4, 0.7)]) == [(1, 0.5), (2, 0.7)]
