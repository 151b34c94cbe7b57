"""Each script in benchmarks/ runs on a tiny input, so that none goes out of date unseen.

These tests check what a script counts, never how long anything took.
"""

import gzip
import json
import re
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest
from conftest import ROOT, need

from benchmarks.fake_models import second_try
from benchmarks.real_models import fix_packages, games, planted_bugs
from reflexion_graph import create_reflexion_agent
from reflexion_graph.testing import ScriptedModel

# Python warns when a module that another test has imported is run as a script.
pytestmark = pytest.mark.filterwarnings("ignore:.*found in sys.modules:RuntimeWarning")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the script is for Linux")


@pytest.fixture
def script(monkeypatch, capsys, tmp_path):
    """Runs `python -m benchmarks.NAME` in this process, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_module(f"benchmarks.{name}", run_name="__main__")
        return capsys.readouterr().out

    return run


def in_a_process(name, *arguments):
    """For a script that forks, or that changes its own process."""
    command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def head(data, tmp_path):
    """Copies the first records of a public file to the same place under `tmp_path`."""

    def copy(name, count=1):
        opener = gzip.open if name.endswith(".gz") else open
        (tmp_path / name).parent.mkdir(exist_ok=True)
        with opener(data / name, "rb") as whole, opener(tmp_path / name, "wb") as part:
            if ".jsonl" in name:
                part.writelines(whole.readline() for _ in range(count))
            else:
                part.write(json.dumps(json.load(whole)[:count]).encode())
        return tmp_path / name

    return copy


def test_the_fake_model_passes_only_after_a_reflection():
    agent = create_reflexion_agent(ScriptedModel(second_try), evaluator=lambda each: each.answer == "42")
    assert [trial["answer"] for trial in agent.invoke({"task": "Why?"})["trials"]] == ["41", "42"]
    retried = agent.invoke({"task": "Why?"}, context={"schedule": ["revise"]})
    assert retried["answer"] == "41"


def test_the_replay_of_answers(script, head):
    result = json.loads(script("replays.answers", head("recorded/graded-answers.jsonl.gz", 4), "odd"))
    assert (result["replies"], result["chain_of_thought"]["disagreement"]) == (2, 0)


def test_the_replay_of_code(script, head, tmp_path):
    script("replays.code", head("recorded/humaneval-codegen16b.jsonl"), "--out", "answers.jsonl")
    assert "def has_close_elements(" in json.loads((tmp_path / "answers.jsonl").read_text())["answer"]


def test_the_replay_of_lessons(script, head):
    printed = script("replays.lessons", head("recorded/alfworld-reflections.jsonl", 5), "--lessons", 3)
    assert "-30 points: 100.0% retired" in printed
    assert re.search(r"Precision at 3: 0\.\d\d", printed)


def test_the_replay_of_questions(script, head):
    result = json.loads(script("replays.questions", head("recorded/hotpotqa-react.jsonl", 3)))
    assert 3 <= result["trials_used"] <= result["trials_recorded"]


def test_the_replay_of_schedules(script, head):
    printed = script("replays.schedules", head("recorded/humaneval-two-models.jsonl.gz"))
    assert printed.count("100.0% solved for $") == 4


def test_the_replay_of_a_tree(script, head):
    result = json.loads(script("replays.tree", head("recorded/game24-gpt4-tree.json.gz")))
    assert result == {"puzzles": 1, "in_last_beam": 1, "ranked_first": 1}


def test_the_replay_of_the_verifier(script, head, tmp_path):
    for name in ("HumanEval.jsonl.gz", "HumanEvalPlus.jsonl.gz", "sanitized-mbpp.json", "mbpp.jsonl"):
        head(f"code/{name}")
    head("recorded/humaneval-gpt4.jsonl")
    assert re.fullmatch(
        r"ours right \w+ 1\npaper right \w+ 1\n", script("replays.verifier", "confusion", ".")
    )
    assert script("replays.verifier", "references", ".").count("1 of 1 reference solutions pass") == 4


def test_the_replay_of_rust(script, head):
    need(shutil.which("rustc"), "rustc")
    head("code/humaneval-rs-hardest50.jsonl", 50)
    head("recorded/humaneval-rs-hardest50-gpt4.jsonl")
    assert script("replays.verifier", "rust", ".") == "1 of 1 verdicts match the logged ones\n"


def test_the_replay_of_alfworlds_planner(script, alfworld):
    assert (
        script("replays.alfworld_planner", next(alfworld.rglob("*.tw-pddl")).parent) == "1 of 1 games won\n"
    )


@linux_only
def test_crowding():
    printed = in_a_process("performance.crowding", "--runs", 1, "--timeout", 0.6)
    assert printed.startswith("1 of 1 passed")
    assert "time" in printed.splitlines()[1]


def test_the_growth_of_fix(script, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # So that the script's own setting is undone.
    assert "20 files: " in script("performance.fix_growth", "--files", 20, "--rounds", 1)


def test_growth(script, monkeypatch):
    monkeypatch.setattr(
        "gc.collect", lambda: 0
    )  # In a process as large as this, that takes most of the time.
    assert script("performance.growth", "--size", 20, "--rounds", 1).count(" | 20 | ") == 18
    assert re.search(r"\| Criteria \| 100 \| [\d.]+ \| [\d.]+ \|", script("performance.growth", "Criteria"))


def test_isolation(script, head):
    assert float(script("performance.isolation", "ours", head("code/HumanEval.jsonl.gz", 2))) > 0


@linux_only
def test_kills():
    assert in_a_process("performance.kills", "--kills", 1).startswith("1 of 1 killed runs resumed")


def test_the_speed_of_lessons(script):
    assert script("performance.lessons", "--lessons", 20, "--runs", 1).count("20 lessons in") == 2


@linux_only
def test_scale(script, monkeypatch):
    monkeypatch.setattr("concurrent.futures.ProcessPoolExecutor", lambda count, _: ThreadPoolExecutor(count))
    assert re.match(r"10 tasks: .*\n10 documents: ", script("performance.scale", "--size", 10))


def test_speed():
    printed = in_a_process("performance.speed", "--quick")
    assert len(re.findall(r"(?m)\| \d+\.\d\d \|$", printed)) >= 8


@linux_only
def test_turns():
    printed = in_a_process("performance.turns", "--kills", 1, "--rounds", 2, "--turns", 2)
    assert "1 of 1 kills: the same usage" in printed
    assert "2 of 2 turns at once finished with exact usage" in printed


@linux_only
def test_logs(script, monkeypatch):
    monkeypatch.setattr("concurrent.futures.ProcessPoolExecutor", lambda count, *_: ThreadPoolExecutor(count))
    assert "runs report on 160 runs" in script("performance.logs", 16)


def test_the_long_report(script):
    need(find_spec("selenium") and shutil.which("chromedriver"), "Selenium or chromedriver")
    assert script("performance.long_report", 20).startswith("20 tasks")


def test_the_simulation_of_verdicts(script):
    assert re.search(r"A gain of 15 points is found: \d+", script("replays.verdicts", 2))


def test_the_simulation_of_live_traffic(script):
    assert "with late feedback: 0 of 2" in script("replays.live", 2)


def test_the_simulation_of_recommendations(script):
    assert "(1 times 60 tasks): loses" in script("replays.recommendations", 1)


def test_the_simulation_of_the_audits_interval(script, data):
    assert "GPT-4, as recorded, 60 labels: covers" in script("replays.true_share", data, "--draws", 2)


def test_the_judge_of_drafts_counts_a_lenient_judges_false_passes(script, provider):
    provider.replies = lambda request: "1. PASS: It does.\n2. PASS: It does."
    printed = script("real_models.judge", *provider.flags, "--out", "verdicts.jsonl")
    assert "False passes: 28 of 28" in printed
    assert "False failures: 0 of 12" in printed


def test_the_papers_questions_count_rescues_and_repeats(script, provider, data):
    path = data / "qa/hotpotqa-distractor-100.json"
    answers = {row["question"].strip(): row["answer"] for row in json.loads(path.read_text())}

    def reply(request):
        right = next(answer for question, answer in answers.items() if question in request)
        return f"Action: Finish[{right if 'has already been rejected' in request else 'Nobody'}]"

    provider.replies = reply
    flags = ["--data", path, "--out", "out", "--develop", 2, "--strategies", "retry,feedback"]
    printed = script("real_models.paper", "questions", provider.url, *flags)
    assert "Rescued 0 of 2 first failures. Of 4 later trials, 4 repeated an answer" in printed
    assert "Rescued 2 of 2 first failures. Of 2 later trials, 0 repeated an answer" in printed


def test_the_papers_search_hides_one_test_of_each_task(script, provider, data):
    path = data / "code/sanitized-mbpp.json"
    tasks = json.loads(path.read_text())
    asked = []

    def reply(request):
        asked.append((next(task for task in tasks if task["test_list"][0] in request), request))
        return f"```python\n{asked[-1][0]['code']}\n```"

    provider.replies = reply
    printed = script("real_models.paper", "search", provider.url, "--data", path, "--out=out", "--develop=1")
    assert "lats: 1 of 1" in printed
    assert not any(task["test_list"][-1] in request for task, request in asked)


def test_the_papers_games_take_their_examples_from_other_games(script, provider, text_game, tmp_path):
    path, plan = text_game
    for seed in (1, games.FIRST_TRAINING_SEED):
        (folder := tmp_path / f"out/games/{seed}").mkdir(parents=True)
        for suffix in (".z8", ".json"):
            shutil.copyfile(path.with_suffix(suffix), folder / f"game{suffix}")
    actions = iter(plan * 3)
    provider.replies = lambda request: f"Action: {next(actions)}"
    printed = script("real_models.games", provider.url, "--out=out", "--games=1", "--training=1")
    assert "reflexion: 1 of 1" in printed.partition("== test")[2]
    assert "First trials with 1 examples, against none: {'difference': 0.0" in printed


def test_no_alfworld_game_is_both_tested_and_trained_on(tmp_path):
    for number in range(5):
        (tmp_path / f"{number}.tw-pddl").touch()
    tests, training = games.alfworld_games(tmp_path, 2, 3)
    assert (len(tests), len({*tests, *training})) == (2, 5)


def test_a_planted_bug_is_shown_and_its_right_edit_passes(tmp_path, monkeypatch):
    root = tmp_path / "package"
    root.mkdir()
    (root / "calc.py").write_text("def add(a, b):\n    return a + b\n")
    (root / "test_calc.py").write_text(
        "from calc import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n"
    )
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr(
        planted_bugs, "check_command", lambda cache, package: f"{sys.executable} -m pytest -q"
    )
    bug = planted_bugs.Bug("calc", 1, "arithmetic", "calc.py", 2, "    return a + b", "    return a - b")
    with planted_bugs.planted(root, bug):
        result = fix_packages.scripted(tmp_path, root, bug, [])
    assert result["status"] == "passed"
    assert fix_packages.holds_buggy_line(result["request"], bug)


@pytest.mark.parametrize(
    "name",
    [
        "performance.two_servers",
        "real_models.demo_seeds",
        "real_models.extraction",
        "real_models.fix_packages",
        "real_models.prefix",
        "real_models.example_layouts",
        "real_models.retrieval",
        "performance.examples",
    ],
)
def test_a_script_that_needs_a_server_a_download_or_a_real_model_at_least_starts(script, name, capsys):
    with pytest.raises(SystemExit) as exit:
        script(name, "--help")
    assert (exit.value.code, capsys.readouterr().out[:6]) == (0, "usage:")
