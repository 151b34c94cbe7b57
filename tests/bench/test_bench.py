import itertools
import json
import random
import re
import shutil
import subprocess
import sys

import pytest
import servers
from conftest import need
from servers import LangSmith, failure, wait_until

from benchmarks import verdicts
from reflexion_graph import run_benchmark
from reflexion_graph.bench.statistics import compare
from reflexion_graph.models import load_model
from reflexion_graph.testing import ScriptedModel

QUESTIONS = [{"question": f"Question {n}?", "answer": f"secret{n}"} for n in range(12)]


def student(knows):
    """Answers rightly when `knows(request)`, and otherwise differently each time."""
    serial = itertools.count()

    def reply(request):
        if request.startswith("You study"):
            return f"Think harder, note {next(serial)}."
        if request.startswith("You draw"):
            return "When a question comes, think harder."
        if request.startswith("You judge"):
            return "FAIL: judged wrong"
        number = re.search(r"Question (\d+)\?", request)[1]
        return f"secret{number}" if knows(request) else f"guess {next(serial)}"

    return reply


def records(folder, name="results.jsonl"):
    return [json.loads(line) for line in (folder / name).read_text().splitlines()]


@pytest.fixture
def bench(cli, provider, tmp_path):
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, QUESTIONS)))
    provider.replies = student(lambda request: "harder" in request)
    arguments = [
        "bench",
        "tasks.jsonl",
        "--out",
        "out",
        "--strategies",
        "retry,reflexion",
        "--max-trials",
        "2",
        *provider.flags,
    ]

    def run(*flags):
        return cli(*arguments, *flags)

    run.arguments = arguments
    return run


def test_a_gain_is_found_at_equal_tokens_and_labelled_as_oracle_feedback(bench, provider, tmp_path):
    most = bench("--dry-run", "--json").json()["most_calls"]
    assert not provider.requests
    done = bench()
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    headline = summary["comparisons"][0]
    assert done.out.splitlines()[-1].startswith(
        "At equal tokens, with oracle feedback, reflexion helps compared with retry"
    )
    assert [headline[key] for key in ("strategy", "baseline", "matched", "difference")] == [
        "reflexion",
        "retry",
        "tokens",
        1,
    ]
    assert headline["tokens"][1] == pytest.approx(headline["tokens"][0], rel=0.03)
    assert max(len(record["trials"]) for record in records(tmp_path / "out", "further.jsonl")) > 2
    assert (
        summary["strategies"]["reflexion"]["usage"]["calls"],
        summary["strategies"]["retry"]["usage"]["calls"],
    ) == (36, 24)
    assert len(provider.requests) <= most
    assert {body["temperature"] for body in provider.bodies} == {0.7}
    assert "secret" not in "".join(provider.requests)
    assert all(
        summary["settings"][key] is not None
        for key in ("model", "seed", "prompts_sha256", "tasks_file_sha256", "tasks")
    )


def test_a_model_that_ignores_reflections_shows_no_gain(tmp_path):
    chance = random.Random(0)
    model = ScriptedModel(student(lambda request: chance.random() < 0.3))
    summary = run_benchmark(
        QUESTIONS, out=tmp_path, model=model, strategies="retry,reflexion", repeats=2, concurrency=1
    )
    assert "helps" not in [each["verdict"] for each in summary["comparisons"]]
    assert summary["comparisons"][0]["tasks"] == 12


@pytest.mark.parametrize(
    ("strategy", "calls", "present", "absent"),
    [
        ("single", 1, [], ["previous"]),
        ("retry", 3, [], ["previous", "guess", "differ"]),
        ("feedback", 3, ["guess", "answer is wrong"], ["harder"]),
        ("no-reflection", 3, ["guess", "answer is wrong"], ["harder"]),
        ("reflexion", 5, ["guess", "answer is wrong", "harder"], []),
        ("self-refine", 6, ["guess", "judged wrong"], ["answer is wrong", "harder"]),
    ],
)
def test_each_strategy_sends_what_its_definition_says(tmp_path, strategy, calls, present, absent):
    model = ScriptedModel(student(lambda request: False))
    run_benchmark(QUESTIONS[:1], out=tmp_path, model=model, strategies=[strategy])
    last = [request for request in model.requests if request.startswith("Complete")][-1].partition(
        "Question 0?"
    )[2]
    assert len(model.requests) == calls
    assert [text for text in present + absent if text in last] == present


def test_the_first_trial_is_shared_and_charged_to_each(tmp_path):
    model = ScriptedModel(student(lambda request: True))
    summary = run_benchmark(QUESTIONS, out=tmp_path, model=model)
    assert (len(model.requests), {each["usage"]["calls"] for each in summary["strategies"].values()}) == (
        12,
        {12},
    )


def test_hidden_tests_only_score_and_audit_the_evaluator(tmp_path):
    tasks = [
        {"prompt": "Write f.", "tests": "assert f(1) == 1", "hidden_tests": "assert f(2) == 4  # HIDDEN"},
        {
            "prompt": "def f(x):\n    pass",
            "entry_point": "f",
            "test": "",
            "visible_tests": ["assert f(1) == 1"],
        },
    ]
    model = ScriptedModel(lambda request: "def f(x): return x")
    summary = run_benchmark(tasks, out=tmp_path, model=model, strategies="reflexion")
    counts = summary["strategies"]["reflexion"]
    assert (counts["solved"], counts["tasks"], counts["unscored"], counts["audit"]["false_passes"]) == (
        0,
        1,
        1,
        1,
    )
    assert (len(model.requests), summary["oracle_feedback"]) == (2, False)
    assert not any(b"HIDDEN" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_the_ablation_without_self_written_tests_revises_until_the_trials_end(tmp_path):
    model = ScriptedModel(["def f(): return 1", "It may be two.", "def f(): return 2"])
    tasks = [{"prompt": "Write f.", "hidden_tests": "assert f() == 2"}]
    summary = run_benchmark(tasks, out=tmp_path, model=model, strategies="no-self-tests", max_trials=2)
    assert summary["strategies"]["no-self-tests"]["solved"] == 1


def test_the_callers_own_parts_are_compared(tmp_path):
    summary = run_benchmark(
        ["one", "two"],
        out=tmp_path,
        actor=lambda brief: f"{brief.trial} {len(brief.reflections)}",
        evaluator=lambda submission: submission.answer.endswith("1"),
        reflector=lambda review: "Try harder.",
    )
    assert {name: each["solved"] for name, each in summary["strategies"].items()} == {
        "single": 0,
        "retry": 0,
        "feedback": 0,
        "reflexion": 2,
    }
    assert "it is unclear" in summary["verdict"]
    assert "it would take about" in summary["verdict"]


def test_lessons_learn_on_one_split_and_are_scored_frozen_on_the_other(tmp_path):
    model = ScriptedModel(student(lambda request: "harder" in request))
    summary = run_benchmark(
        QUESTIONS, out=tmp_path, model=model, strategies="reflexion,lessons", max_trials=1
    )
    assert [(each["solved"], each["tasks"]) for each in summary["strategies"].values()] == [(0, 8), (8, 8)]
    assert not {each["task_id"] for each in records(tmp_path)} & {
        each["task_id"] for each in records(tmp_path / "learning")
    }
    assert (
        sum(request.startswith("You draw") for request in model.requests)
        == 4
        == summary["learning"]["calls"] / 2
    )


def test_searches_are_compared_with_the_loop_at_equal_tokens(tmp_path):
    model = ScriptedModel(student(lambda request: False))
    summary = run_benchmark(
        QUESTIONS[:3], out=tmp_path, model=model, strategies="reflexion,lats,beam", max_trials=2
    )
    assert [(each["strategy"], each["baseline"], each["matched"]) for each in summary["comparisons"]] == [
        ("lats", "reflexion", "tokens"),
        ("beam", "reflexion", "tokens"),
    ]
    assert all(
        each["tokens"][1] == pytest.approx(each["tokens"][0], rel=0.25) for each in summary["comparisons"]
    )


def test_a_killed_benchmark_resumes_with_nothing_lost_or_paid_twice(bench, provider, tmp_path):
    assert bench("--out", "whole", "--concurrency", 1).status == 0
    undisturbed, answer = len(provider.requests), provider.replies
    provider.requests.clear()
    provider.replies = lambda request: provider.hang if len(provider.requests) == 8 else answer(request)
    with subprocess.Popen(
        [sys.executable, "-m", "reflexion_graph.cli", *bench.arguments, "--concurrency", "1"]
    ) as process:
        wait_until(lambda: len(provider.requests) == 8)
        process.kill()
    with (tmp_path / "out/results.jsonl").open("a") as file:
        file.write('{"half a li')
    assert bench().status == bench().status == 0
    assert len(provider.requests) == undisturbed + 1
    assert (
        len({(each["task_id"], each["strategy"]) for each in records(tmp_path / "out")})
        == len(records(tmp_path / "out"))
        == 24
    )
    refused = bench("--max-trials", 3)
    assert (refused.status, "max_trials was 2" in refused.err) == (2, True)


def test_a_refusal_is_counted_apart_and_an_exhausted_quota_stops_the_run(bench, provider):
    answer, quota = provider.replies, [True]

    def reply(request):
        if "Question 3?" in request:
            return failure(400, "content policy")
        return (
            failure(429, "no quota", code="insufficient_quota")
            if quota and len(provider.requests) > 20
            else answer(request)
        )

    provider.replies = reply
    stopped = bench()
    assert (stopped.status, "the same command resumes" in stopped.err) == (3, True)
    quota.clear()
    counts = bench("--json").json()["strategies"]["reflexion"]
    assert (counts["solved"], counts["tasks"], counts["faults"]) == (11, 11, 1)


def test_a_task_that_meets_server_errors_waits_while_the_others_are_compared(bench, provider, tmp_path):
    answer = provider.replies
    provider.replies = lambda request: failure(500) if "Question 3?" in request else answer(request)
    assert bench().status == 3
    headline = json.loads((tmp_path / "out/summary.json").read_text())["comparisons"][0]
    assert (headline["tasks"], headline["tokens"][1]) == (11, pytest.approx(headline["tokens"][0], rel=0.03))
    provider.replies = answer
    assert bench("--json").json()["comparisons"][0]["tasks"] == 12


def test_no_key_reaches_the_results_or_the_report(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-0123456789abcdef")
    provider.replies = lambda request: failure(400, f"Bad request from {key}") if "0?" in request else "x"
    model = load_model("any", provider.url.replace("://", "://me:pa55word@"))
    run_benchmark(QUESTIONS[:2], out=tmp_path, model=model, strategies="single")
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert "Bad request from" in (tmp_path / "report.html").read_text()
    assert (key.encode() in stored, b"pa55word" in stored) == (False, False)


def test_a_server_that_is_down_is_named_as_such(bench):
    done = bench("--server", url := f"http://127.0.0.1:{servers.free_port()}")
    assert (done.status, f"The server at {url} cannot be reached" in done.err) == (3, True), done.err


def test_a_report_warns_when_many_attempts_could_not_be_evaluated(tmp_path):
    def warning(empty):
        model = ScriptedModel([""] * empty + ["x"] * (4 - empty))
        return run_benchmark(QUESTIONS[:4], out=tmp_path / str(empty), model=model, strategies="single")[
            "warning"
        ]

    assert warning(1) is None
    assert warning(3).startswith("75% of the attempts were cut off, empty")
    assert "75% of the attempts" in (tmp_path / "3/report.html").read_text()


def test_settings_can_be_corrected_until_there_is_a_result(bench, provider):
    answer, provider.replies = provider.replies, lambda request: failure(404)
    assert bench("--model", "mistyped").status == 3
    provider.replies = answer
    assert bench("--limit", 1).status == 0


def test_self_refine_is_never_scored_by_its_own_judge(tmp_path):
    with pytest.raises(ValueError, match="its own work"):
        run_benchmark(["one"], out=tmp_path, evaluator=bool, strategies="self-refine")


def test_a_temperature_of_zero_is_refused(bench, provider):
    assert (bench("--temperature", 0).status, provider.requests) == (2, [])


def test_model_text_stays_text_in_a_real_browser(tmp_path):
    need(shutil.which("chromedriver"), "Chromium with its driver")
    attack = "</pre><img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script>"
    run_benchmark(
        [{"id": attack, "prompt": attack}],
        out=tmp_path,
        actor=lambda brief: attack,
        evaluator=lambda s: {"score": 0, "comment": attack},
    )
    with servers.browser() as browser:
        browser.get((tmp_path / "report.html").as_uri())
        browser.find_element("css selector", "details details summary").click()
        assert (browser.title, browser.find_elements("css selector", "img, script")) == (
            "Does reflection pay?",
            [],
        )
        assert browser.find_element("css selector", ".sides pre").text == attack
        assert "Limit on trials" in browser.find_element("css selector", "svg").text


def test_tasks_come_from_langsmith_and_each_strategy_becomes_an_experiment_once(bench, provider, monkeypatch):
    with LangSmith() as langsmith:
        for name, value in langsmith.environment.items():
            monkeypatch.setenv(name, value)
        assert bench("--limit", 2).status == bench("--limit", 2).status == 0
        assert [each["name"].partition("-")[0] for each in langsmith.projects] == ["retry", "reflexion"]
        assert {each["reference_dataset_id"] for each in langsmith.projects} == {langsmith.datasets[0]["id"]}
        assert [each["score"] for each in langsmith.feedback] == [0, 0, 1, 1]

        for example in langsmith.examples:
            example["outputs"] = {"Answer": "x"}
        bench.arguments[1] = f"langsmith:{langsmith.datasets[0]['name']}"
        assert bench("--dry-run").out.startswith("2 tasks")


def test_the_statistics_match_a_case_worked_by_hand():
    # Nine wins and one loss: the two-sided exact p is 2 * 11 / 1024.
    ours, theirs = [1] * 9 + [0] * 11, [0] * 9 + [1] + [0] * 10
    assert (compare(ours, theirs)["p_value"], compare(ours, theirs)["verdict"]) == (
        pytest.approx(22 / 1024),
        "helps",
    )
    assert (compare(theirs, ours)["verdict"], compare(ours, theirs, comparisons=3)["verdict"]) == (
        "hurts",
        "unclear",
    )
    low, high = compare([1] * 20, [1] * 20)["interval"]
    assert low < 0 < high


def test_false_verdicts_are_rare_and_a_true_gain_is_found():
    assert verdicts.false_verdicts(100, repeats=5) <= 0.08
    assert verdicts.power(200) >= 0.8
