import gzip
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from benching import PRICES, QUESTIONS, NamedModel, learns, records, solved, student
from benching import bench as bench
from benching import quick as quick
from conftest import ROOT
from servers import wait_until

from reflexion_graph import run_benchmark


def test_a_killed_benchmark_resumes_with_nothing_lost_or_paid_twice(bench, provider, tmp_path):
    answer = provider.replies
    provider.replies = lambda request: provider.hang if len(provider.requests) == 6 else answer(request)
    with subprocess.Popen(
        [sys.executable, "-m", "reflexion_graph.cli", *bench.arguments, "--concurrency", "1"]
    ) as process:
        wait_until(lambda: len(provider.requests) == 6)
        process.kill()
    with (tmp_path / "out/results.jsonl").open("a") as file:
        file.write('{"half a li')
    assert "Reusing 3 finished runs" in bench().err
    assert len(provider.requests) == 9 + 1
    assert len(records(tmp_path / "out")) == 6


def test_the_first_trial_is_still_shared_after_a_resume_without_checkpoints(bench, provider, tmp_path):
    provider.replies = lambda request: f"Answer: guess{len(provider.requests)}"
    flags = "--limit", 1, "--strategies", "single,retry,feedback"
    bench(*flags)
    results = tmp_path / "out/results.jsonl"
    results.write_text(results.read_text().splitlines(keepends=True)[0])
    shutil.rmtree(tmp_path / "out/checkpoints")
    bench(*flags)
    assert [each["trials"][0]["answer"] for each in records(tmp_path / "out")] == ["guess1"] * 3


@pytest.mark.parametrize(("by_model", "reused"), [(True, 1), (False, 0)])
def test_runs_that_an_evaluator_decided_in_the_first_release_are_scored_or_run_again(
    tmp_path, by_model, reused
):
    given = {"out": tmp_path, "actor": lambda brief: "wrong", "evaluator": bool, "strategies": "single"}
    run_benchmark(QUESTIONS[:1], **given)
    (record,) = records(tmp_path)
    newer = ("scores", "solved_after", "matches_answer", "truth_source", "scorer_fault", "scoring_usage")
    as_then = {key: value for key, value in record.items() if key not in newer}
    as_then |= {"solved": True, "truth": [True], "oracle": True, "truth_by_model": by_model}
    (tmp_path / "results.jsonl").write_text(json.dumps(as_then) + "\n")
    summary = run_benchmark(QUESTIONS[:1], **given, reuse=True)
    assert (summary["reused"], solved(summary)) == (reused, {"single": 0})


def test_a_folder_without_an_account_is_charged_once_for_each_shared_first_trial(tmp_path):
    def spent():
        model = NamedModel(student(learns), model_name="cheap")
        run_benchmark(QUESTIONS[:2], out=tmp_path, model=model, prices=PRICES, reuse=True)
        return sum(each["dollars"] for each in records(tmp_path, "spending.jsonl"))

    as_charged = spent()
    (tmp_path / "spending.jsonl").unlink()
    assert spent() == pytest.approx(as_charged, rel=1e-9) != 0


def test_other_settings_are_refused_by_name(bench):
    bench("--limit", 1)
    refused = bench("--limit", 1, "--max-trials", 3)
    assert refused.status == 2
    assert "max_trials was 2" in refused.err


@pytest.fixture
def first_version(cli, provider, tmp_path):
    """Version 0.1.0 stopped in the third trials of `retry` on task 3 and `feedback` on task 2."""
    shutil.copytree(ROOT / "tests/formats/1/unfinished-bench", tmp_path, dirs_exist_ok=True)
    (tmp_path / "out/checkpoints").mkdir()
    with closing(sqlite3.connect(tmp_path / "out/checkpoints/runs.sqlite")) as connection:
        connection.executescript(gzip.decompress((tmp_path / "runs.sql.gz").read_bytes()).decode())
    answer = student(learns)
    provider.replies = lambda request: answer(request).replace("secret", "Answer: right\n")[:13]
    return lambda *flags: cli("bench", "tasks.csv", "--out", "out", "--json", *provider.flags, *flags)


def test_a_benchmark_of_the_first_version_resumes_inside_its_runs(first_version, provider, cli, tmp_path):
    done = first_version("--concurrency", 1, "--reuse")
    assert solved(done.json()) == {"single": 0, "retry": 0, "feedback": 0, "reflexion": 4}
    assert "with other built-in prompts" in done.err
    runs = {(each["task_id"], each["strategy"]): each["trials"] for each in records(tmp_path / "out")}
    assert [trial["answer"] for trial in runs["3", "retry"][:2]] == ["guess1", "guess2"]
    assert [trial["answer"] for trial in runs["2", "feedback"][:2]] == ["guess1", "guess4"]
    assert "guess" not in provider.requests[0]
    assert "guess4" in next(request for request in provider.requests if "Question 2?" in request)
    assert "guess4" in (tmp_path / "out/report.html").read_text()
    assert cli("export", "out", "--format", "sft", "-o", "data.jsonl", "--json").json()["train"] == 4


def test_an_unfinished_benchmark_of_the_first_version_exports(first_version, cli):
    assert cli("export", "out", "--format", "sft", "-o", "other.jsonl", "--json").json()["train"] == 1


def test_a_benchmark_of_an_earlier_release_resumes_only_with_reuse(first_version, provider):
    refused = first_version()
    assert (refused.status, provider.requests) == (2, [])
    assert "an earlier release" in refused.err and "--reuse" in refused.err


def test_a_task_that_the_first_version_wrote_off_for_an_empty_account_is_run_again(first_version, tmp_path):
    written_off = {**records(tmp_path / "out")[0], "task_id": "4", "trials": [], "truth": [], "solved": None}
    with (tmp_path / "out/results.jsonl").open("a") as file:
        print(json.dumps(written_off | {"fault": "OpenAIInvalidRequestError: credit too low"}), file=file)
    assert first_version("--reuse").json()["strategies"]["single"]["faults"] == 0
