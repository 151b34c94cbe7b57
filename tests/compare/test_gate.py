"""The gates of `compare` and `bench` pass only on evidence."""

import json
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.exceptions import ContextOverflowError
from langchain_core.globals import get_llm_cache, set_llm_cache

from benchmarks.replays.gate import pass_rate
from reflexion_graph import Evaluation, compare_agents, create_reflexion_agent, run_benchmark
from reflexion_graph.testing import ScriptedModel

ROWS = [{"prompt": f"Say {n}", "answer": str(n)} for n in range(10)]
AGENTS = """
from langchain.agents import create_agent
from reflexion_graph.testing import ScriptedModel

def knowing(count):
    return create_agent(ScriptedModel(lambda request: request[-1] if int(request[-1]) < count else "no"))

every, most, none = knowing(10), knowing(9), knowing(0)
reader = create_agent(ScriptedModel(lambda request: "0" if "Zero" in request else "no"))
"""


def version(reply, evaluator=bool):
    def actor(brief):
        return reply(int(brief.task["prompt"].split()[-1]))

    return create_reflexion_agent(actor=actor, evaluator=evaluator, max_trials=1)


@pytest.fixture
def compare(cli):
    Path("mine.py").write_text(AGENTS)

    def run(rows, names, *flags):
        Path("tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
        agents = [f"--agent=mine.py:{name}" for name in names]
        return cli("compare", "tasks.jsonl", *agents, "--out", "out", *flags)

    return run


@pytest.mark.parametrize(
    ("tasks", "names", "flags", "status"),
    [
        (5, ("every", "none"), [], 1),
        (5, ("none", "none"), [], 1),
        (10, ("every", "most"), [], 1),
        (10, ("every", "most"), ["--max-drop", 0.2], 0),
        (2, ("every", "every"), ["--max-drop", 0], 0),
        (2, ("every", "every"), ["--max-drop", 10], 2),
    ],
)
def test_a_drop_fails_the_gate_whether_it_is_proven_or_not(compare, tasks, names, flags, status):
    done = compare(ROWS[:tasks], names, *flags)
    assert (done.status, "The gate fails." in done.err) == (status, status == 1)
    assert "any gap is small" not in done.out


def test_each_playbook_makes_a_version(compare):
    Path("a.md").write_text("Zero is the answer.")
    Path("b.md").write_text("Be polite.")
    agents = compare(ROWS[:1], ["reader"], "--playbook", "a.md", "--playbook", "b.md", "--json").json()[
        "agents"
    ]
    solved = {name: each["solved"] for name, each in agents.items()}
    assert solved == {"without playbook": 0, "with a.md": 1, "with b.md": 0}


def overflowing(submission):
    if submission.answer == "rambling":
        raise ContextOverflowError("too long")
    return Evaluation(None) if submission.answer == "unsure" else submission.answer == submission.reference


@pytest.mark.parametrize("unscored", ["rambling", "unsure"])
def test_tasks_that_a_later_version_leaves_unscored_are_broken(unscored, tmp_path):
    agents = {"old": version(str), "new": version(lambda n: str(n) if n < 2 else unscored)}
    summary = compare_agents(ROWS, agents=agents, scorer=overflowing, out=tmp_path)
    (found,) = summary["comparisons"]
    assert (len(found["broke"]), found["verdict"], summary["gate"]["passed"]) == (8, "hurts", False)


@pytest.mark.parametrize("new", ["rambling", "wrong"])
@pytest.mark.parametrize("old", ["rambling", "unsure"])
def test_tasks_that_the_first_version_leaves_unscored_do_not_help_the_gate(old, new, tmp_path):
    agents = {"old": version(lambda n: old if n else "0"), "new": version(lambda n: new if n else "0")}
    assert not compare_agents(ROWS[:3], agents=agents, scorer=overflowing, out=tmp_path)["gate"]["passed"]


@pytest.mark.parametrize(("old", "new", "verdict"), [(0.9, 0.2, "hurts"), (0.2, 0.9, "helps")])
def test_graded_scores_are_compared_by_their_means(old, new, verdict, tmp_path):
    def grade(submission):
        return float(submission.answer)

    agents = {"old": version(lambda n: str(old), grade), "new": version(lambda n: str(new), grade)}
    summary = compare_agents([row["prompt"] for row in ROWS], agents=agents, out=tmp_path)
    scores = summary["comparisons"][0]["scores"]
    assert (scores["verdict"], scores["means"]) == (verdict, pytest.approx([new, old]))
    assert summary["gate"]["passed"] == (verdict == "helps")
    assert summary["verdict"].startswith(f"By mean score, {new:.2f} against {old:.2f}")


@pytest.mark.parametrize("own", [None, True, InMemoryCache()])
def test_an_experiment_bypasses_the_llm_cache_and_leaves_it_as_it_was(own, tmp_path):
    model, shared = ScriptedModel(lambda request: "0"), InMemoryCache()
    model.cache = own
    agent = create_reflexion_agent(actor=lambda brief: model.invoke("Go").text, evaluator=bool, max_trials=1)
    set_llm_cache(shared)
    try:
        compare_agents(ROWS[:1], agents={"old": agent, "new": agent}, repeats=2, concurrency=1, out=tmp_path)
        assert (len(model.requests), model.cache, get_llm_cache()) == (4, own, shared)
        model.invoke("Go"), model.invoke("Go")
        assert len(model.requests) == 5
    finally:
        set_llm_cache(None)


COPIES = [ROWS[0]] * 10 + ROWS[1:3]


def test_copies_of_a_fixed_task_neither_prove_a_gain_nor_hide_a_loss(tmp_path):
    agents = {"old": version(lambda n: str(n or "no")), "new": version(lambda n: "0")}
    summary = compare_agents(COPIES, agents=agents, out=tmp_path)
    (found,) = summary["comparisons"]
    assert (found["tasks"], found["verdict"], summary["gate"]["passed"]) == (3, "unclear", False)


def test_copies_count_once_in_a_benchmark(tmp_path):
    given = {"strategies": "single,retry", "max_trials": 2, "min_solved": 0.8}
    summary = run_benchmark(COPIES, model=ScriptedModel(lambda request: "Answer: 0"), out=tmp_path, **given)
    assert (summary["gate"]["solved"], summary["gate"]["passed"]) == (pytest.approx(1 / 3), False)
    assert {each["tasks"] for each in summary["comparisons"]} == {3}
    assert summary["recommendation"]["tasks"] == 3


def test_versions_take_turns_task_by_task(tmp_path):
    order = []
    agents = {name: version(lambda n, name=name: order.append(name) or "0") for name in "ab"}
    compare_agents(ROWS[:3], agents=agents, concurrency=1, out=tmp_path)
    assert "".join(order) == "ababab"


def test_an_unfinished_folder_is_refused_for_a_graph_that_was_built_anew(tmp_path):
    model = ScriptedModel(lambda request: "0" if len(model.requests) < 2 else RuntimeError("Gone."))
    given = {"strategies": "single", "concurrency": 1, "out": tmp_path}
    with pytest.raises(RuntimeError, match="Gone"):
        run_benchmark(ROWS[:3], agent=create_agent(model, system_prompt="Be brief."), **given)
    with pytest.raises(ValueError, match="another graph"):
        run_benchmark(ROWS[:3], agent=create_agent(model, system_prompt="Be exact."), **given)


def test_the_simulated_gate_fails_a_loss_of_twenty_points_and_passes_equal_versions():
    assert pass_rate("equal, and disagree on a tenth", 200) >= 0.95
    assert pass_rate("a loss of 20 points: 25 broken and 5 fixed", 200) <= 0.1
