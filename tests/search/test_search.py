import itertools
import json
import pickle
import re
import threading
from functools import partial

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.replays import tree as replay_tree
from examples import game24
from reflexion_graph import TextGame, create_reflexion_agent, create_search_agent, episode_heuristic, play
from reflexion_graph.testing import ScriptedModel

TASK, THREAD = {"task": "Search."}, {"configurable": {"thread_id": "1"}}


def scored(scores, **options):
    parts = {
        "actor": lambda brief: str(brief.trial),
        "evaluator": lambda s: scores[int(s.answer) - 1],
        "reflector": lambda r: f"note {r.trial['answer']}",
    }
    return create_search_agent(**parts | {"width": 2, "max_trials": len(scores)} | options)


def test_lats_grows_the_tree_that_was_worked_out_by_hand(invoke):
    # After 1 and 2: equal visits, so the better one, 1, is expanded into 3 and 4.
    # Then UCT(1) = (0.6 + 0.1 + 0.2) / 3 + sqrt(ln 4 / 3) = 0.98, and UCT(2) = 0.4 + sqrt(ln 4) = 1.58.
    # After 5 and 6: both have 3 visits, and the means are 0.3 and (0.4 + 0.3 + 0.9) / 3, so 2, then 6.
    result = invoke(scored([0.6, 0.4, 0.1, 0.2, 0.3, 0.9, 0.5, 0.7]), TASK)
    assert [trial["parent"] for trial in result["trials"]] == [0, 0, 1, 1, 2, 2, 6, 6]
    assert (result["answer"], result["status"]) == ("6", "out_of_trials")
    assert set(result) == {"answer", "details", "status", "reflections", "trials", "usage"}


def test_a_searchs_checkpoints_grow_with_its_nodes_and_not_with_their_square():
    def stored_bytes(nodes):
        agent = scored([0] * nodes, checkpointer=(saver := InMemorySaver()))
        agent.invoke(TASK, THREAD)
        return len(pickle.dumps([dict(saver.blobs), dict(saver.writes)]))

    assert stored_bytes(60) < 12 * stored_bytes(6)


def test_a_width_beyond_the_trials_makes_only_those():
    assert len(scored([0, 0], width=10**12).invoke(TASK)["trials"]) == 2


def test_exploration_is_what_leaves_a_good_branch():
    scores = [0.6, 0.4, 0.5, 0.6, 0, 0]
    assert [scored(scores, exploration=c).invoke(TASK)["trials"][-1]["parent"] for c in (0, 1)] == [4, 2]


def test_a_beam_keeps_the_best_of_each_level():
    result = scored([0.1, 0.5, 0.3] + [0] * 6, method="beam", width=3, beam=2).invoke(TASK)
    assert [trial["parent"] for trial in result["trials"]] == [0, 0, 0, 2, 2, 2, 3, 3, 3]


def test_children_run_in_parallel_and_read_their_parent_and_its_siblings():
    together, briefs = threading.Barrier(2, timeout=30), {}

    def actor(brief):
        together.wait()
        briefs[brief.trial] = brief
        return str(brief.trial)

    scored([0.6, 0.4, 0, 0], actor=actor).invoke(TASK)
    assert (briefs[4].previous["answer"], briefs[4].reflections) == ("1", ["note 2", "note 1"])


def test_lats_solves_a_task_on_which_the_loop_stalls():
    def actor(brief):
        """A first idea that scores well is a dead end; the second leads on."""
        if brief.previous is None:
            return "dead end" if brief.trial == 1 else "detour"
        return {"dead end": "dead end", "detour": "goal"}[brief.previous["answer"]]

    parts = {
        "actor": actor,
        "evaluator": lambda s: {"dead end": 0.8, "detour": 0.2, "goal": 1}[s.answer],
        "max_trials": 12,
    }
    assert create_reflexion_agent(**parts).invoke(TASK)["status"] == "stalled"
    assert create_search_agent(**parts, width=2).invoke(TASK)["answer"] == "goal"
    assert (
        create_search_agent(**parts | {"actor": lambda brief: "dead end"}, width=2).invoke(TASK)["status"]
        == "stalled"
    )


def test_a_real_textworld_state_is_restored_by_replaying_its_actions(text_game):
    path, plan = text_game
    turns = itertools.count()

    def reply(request):
        done = [action for action in re.findall(r"(?m)^Action: (?!<)(.+)", request) if action != "inventory"]
        if request.startswith("You estimate"):
            return "Score: 1" if "Action: inventory" in request else "Score: 9/10"
        return f"Action: {plan[len(done)] if next(turns) % 2 else 'inventory'}"

    agent = create_search_agent(
        ScriptedModel(reply), actor=play(partial(TextGame, path)), evaluator=episode_heuristic(), width=2
    )
    result = agent.invoke(TASK)
    won = result["trials"][-1]
    assert (result["status"], result["answer"].splitlines()) == ("passed", plan)
    assert won["steps"][:-1] == result["trials"][won["parent"] - 1]["steps"]
    assert won["usage"]["actor"]["calls"] == 1


def test_a_resume_in_mid_search_repeats_no_finished_call(invoke):
    model = ScriptedModel(
        lambda request: (
            f"reply number {next(serial)}" if len(model.requests) != 5 or next(failed) else OSError("down")
        )
    )
    serial, failed = itertools.count(), itertools.count()
    agent = create_search_agent(
        model, evaluator=lambda s: 0.5, width=2, max_trials=6, checkpointer=InMemorySaver()
    )
    sequential = THREAD | {"max_concurrency": 1}
    with pytest.raises(OSError, match="down"):
        invoke(agent, TASK, sequential)
    result = invoke(agent, None, sequential)
    assert (len(result["trials"]), result["usage"]["calls"], next(serial)) == (6, 10, 10)
    assert len(invoke(agent, TASK, sequential)["trials"]) == 6


def test_a_search_keeps_to_its_budget():
    model = ScriptedModel(lambda request: f"reply number {len(model.requests)}")
    result = create_search_agent(model, evaluator=lambda s: 0.5, width=2, token_budget=10).invoke(TASK)
    assert (result["status"], result["usage"]["calls"], len(result["trials"])) == ("out_of_budget", 2, 2)


@pytest.mark.parametrize(
    ("expression", "right"),
    [
        ("8 / (3 - 8 / 3) = 24", True),
        ("8 * 3", False),
        ("8 * 3 * 3 ** 0 * 8", False),
        ("8 / (3 - 3) * 8", False),
        ("__import__('os')", False),
        ("(" * 500, False),
    ],
)
def test_the_game_of_24_is_checked_exactly(expression, right):
    assert game24.makes_24(expression, "3 3 8 8") is right


def test_the_game_of_24_example_is_solved_by_a_beam():
    steps = "4 * 5 = 20\n10 - 6 = 4\n20 + 4 = 24\n4 + 5 = 9\n7 * 7 = 49"
    model = ScriptedModel(
        lambda request: steps if "next steps" in request else "impossible" if "9" in request else "sure"
    )
    result = game24.build(model, beam=1).invoke({"task": "4 5 6 10"})
    assert (result["status"], result["answer"]) == ("passed", "((4*5)+(10-6))")


def test_the_recorded_tree_search_is_reproduced(data):
    result = replay_tree.main(data / "recorded/game24-gpt4-tree.json.gz")
    assert (result["in_last_beam"], result["ranked_first"]) == (69, 62)


def test_a_search_on_the_command_line_pauses_and_draws_its_tree(cli, provider):
    serial = itertools.count()
    provider.replies = lambda request: (
        "Answer: 42" if "My hint" in request else f"guess number {next(serial)}"
    )
    paused = cli(
        "ask",
        "6 * 7?",
        "--expect",
        42,
        "--search",
        "beam",
        "--width",
        1,
        "--pause",
        "--json",
        *provider.flags,
    )
    run_id = paused.json()["run_id"]
    assert (paused.status, cli("runs", "resume", run_id, "--reflection", "My hint.").status) == (4, 0)
    assert (
        "Search\n└── 1. Failed 0.00: guess number 0\n    └── 2. Passed 1.00 (best): 42"
        in cli("runs", "show", run_id).out
    )
    assert json.loads(cli("runs", "show", run_id, "--json").out)["trials"][1]["parent"] == 1
