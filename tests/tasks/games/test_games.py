import re
import shutil
from functools import partial
from importlib.util import find_spec

import gymnasium
import pytest
from conftest import need
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from examples import webshop
from reflexion_graph import (
    GymEnvironment,
    MiniWoB,
    TextGame,
    adaplanner,
    create_reflexion_agent,
    episode_heuristic,
    episode_judge,
    play,
)
from reflexion_graph.testing import ScriptedModel

TASK = {"task": "Win."}


class Corridor(gymnasium.Env):
    """Go right three times. `sleep` uses the time up."""

    action_space = observation_space = gymnasium.spaces.Text(50)

    def reset(self, seed=None, options=None):
        self.at = 0
        return "Reach cell 3.", {}

    def step(self, action):
        self.at += {"right": 1, "left": -1}.get(action, 0)
        return f"You are in cell {self.at}.", float(self.at == 3), self.at == 3, action == "sleep", {}


gymnasium.register("Corridor-v0", Corridor)
corridor = partial(GymEnvironment, "Corridor-v0")


class Shop:
    def reset(self, session):
        return f"Instruction {session}: buy red tea.", None

    def step(self, action):
        reward = {"click[red tea]": 1, "click[green tea]": 0.5}.get(action, 0)
        return "red tea, green tea", reward, reward > 0, None


def need_browser():
    need(
        find_spec("miniwob") and shutil.which("chromedriver"),
        "the extra 'browser', with Chromium and its driver,",
    )


@pytest.fixture(params=["gym", "webshop", "textworld", "alfworld", "miniwob"])
def environment(request):
    """An environment, and the actions that win it."""
    match request.param:
        case "gym":
            made, plan = corridor(), ["right"] * 3
        case "webshop":
            made, plan = webshop.WebShop(Shop(), 1), ["search[tea]", "click[red tea]"]
        case "textworld":
            path, plan = request.getfixturevalue("text_game")
            made = TextGame(path)
        case "alfworld":
            path = next(request.getfixturevalue("alfworld").rglob("*.tw-pddl"))
            from benchmarks.replays.alfworld_planner import plan_for

            made, plan = TextGame(path), plan_for(path)
        case _:
            need_browser()
            made = MiniWoB("click-test")
            plan = [f"click {re.search(r'(?<=.)([0-9]+). button', made.reset())[1]}"]
    yield made, plan
    getattr(made, "close", list)()


def test_every_environment_keeps_the_contract(environment):
    made, plan = environment
    episodes = []
    for _ in range(2):
        opening = made.reset()
        assert (bool(opening.strip()), made.won) == (True, False)
        nonsense, over = made.step("save; frobnicate \0 é")
        assert (type(nonsense), over, made.won) == (str, False, False)
        episodes.append([opening, *(made.step(action) for action in plan)])
        assert (episodes[-1][-1][1], made.won) == (True, True)
    assert episodes[0] == episodes[1]


def played(replies, actor=None, evaluator=None, **options):
    model = ScriptedModel(replies)
    agent = create_reflexion_agent(
        model,
        actor=actor or play(corridor),
        evaluator=evaluator or episode_heuristic(),
        **{"max_trials": 1} | options,
    )
    return agent.invoke(TASK), model.requests


def test_each_trial_starts_over_with_the_reflection_and_being_over_is_not_winning():
    result, requests = played(
        [
            "right",
            "> sleep",
            "Do not go to sleep.",
            "Thought: go\nAction: right\nObservation: won",
            "right",
            "right",
        ],
        max_trials=2,
    )
    assert [trial["details"]["won"] for trial in result["trials"]] == [False, True]
    assert (result["answer"], "Do not go to sleep." in requests[3]) == ("right\nright\nright", True)


def test_the_heuristic_ends_an_episode_that_circles_or_runs_long():
    assert "went in circles" in played(["wait"] * 4)[0]["trials"][0]["feedback"]
    result, requests = played(
        [*["Thought: " + "long " * 200 + "\nAction: left"] * 31, "Go the other way.", "sleep"], max_trials=2
    )
    assert "more than 30 actions" in result["trials"][0]["feedback"]
    assert all(text in requests[31] for text in ("Reach cell 3.", "characters cut", "cell -31"))
    assert len(requests[31]) < 10_000


@pytest.mark.parametrize(
    ("verdict", "feedback"), [("FAIL: it slept", "it slept"), ("PASS", "without reaching")]
)
def test_a_model_classifies_an_episode_but_cannot_overrule_the_environment(verdict, feedback):
    trial = played(["sleep", verdict], evaluator=episode_judge())[0]["trials"][0]
    assert (trial["passed"], feedback in trial["feedback"]) == (False, True)


def test_a_budget_and_a_resume_act_inside_an_episode(invoke):
    result, requests = played(["right"] * 3, token_budget=played(["sleep"])[0]["usage"]["input_tokens"] + 5)
    assert (result["status"], len(requests)) == ("out_of_budget", 2)

    model, thread = (
        ScriptedModel(["right", "right", OSError("down"), "right"]),
        {"configurable": {"thread_id": "1"}},
    )
    agent = create_reflexion_agent(
        model, actor=play(corridor), evaluator=episode_heuristic(), checkpointer=InMemorySaver()
    )
    with pytest.raises(OSError, match="down"):
        invoke(agent, TASK, thread)
    result = invoke(agent, None, thread)
    assert (result["status"], result["usage"]["calls"]) == ("passed", 3)


def test_adaplanner_revises_from_the_failing_step_and_keeps_the_winning_plan():
    store = InMemoryStore()
    plans = [
        "1. right => cell 1\n2. jump => cell 3\n3. sleep => cell 3",
        "1. right => cell 2\n2. right => cell 3",
    ]
    result, requests = played(plans, adaplanner(corridor), store=store)
    assert (result["status"], result["answer"]) == ("passed", "right\njump\nright\nright")
    assert 'The step "jump" should have shown "cell 3"' in requests[1]
    assert "4. right => cell 3" in played(["No plan."], adaplanner(corridor), store=store)[1][0]
    assert "4. right" not in played(["No plan."], adaplanner(corridor, namespace="other"), store=store)[1][0]


def test_a_partial_purchase_is_scored_but_not_won():
    model = ScriptedModel(["click[green tea]", "The colour was wrong.", "click[red tea]"])
    assert [trial["score"] for trial in webshop.build(model, Shop, 0).invoke(TASK)["trials"]] == [0.5, 1]


def test_a_scripted_actor_fills_in_a_form_in_the_browser():
    need_browser()

    def reply(request):
        text, field, button = (
            re.search(each, request)[1]
            for each in (r'Enter "(\w+)"', r"\[(\d+)\] input", r"\[(\d+)\] button")
        )
        return f"click {button}" if f'value="{text}"' in request else f"type {field} {text}"

    prompts = {"browser_actions": "Click or type.", "browser_done": "All done."}
    result, requests = played(reply, play(partial(MiniWoB, "enter-text")), prompts=prompts)
    assert result["status"] == "passed"
    assert "Click or type." in requests[0]
    assert result["trials"][0]["steps"][-1]["observation"] == "All done."


@pytest.mark.parametrize("actor", [play, adaplanner])
def test_a_replaced_play_task_reaches_the_player(actor):
    _, requests = played(["1. sleep"] * 9, actor(corridor), prompts={"play_task": "Hurry up."})
    assert "Hurry up." in requests[0]


def test_play_on_the_command_line(cli, provider, text_game):
    path, plan = text_game
    provider.replies = [*plan, "1. right => cell\n2. right => cell\n3. right => cell"]
    assert cli("play", path, *provider.flags).out.splitlines() == plan
    assert cli("play", "gym:Corridor-v0", "--actor", "plan", *provider.flags).status == 0


@pytest.mark.parametrize(
    "game", ["missing.z8", "broken.z8", "broken.tw-pddl", "gym:Nothing-v0", "gym:CartPole-v1"]
)
def test_a_game_that_cannot_start_is_bad_input(cli, provider, tmp_path, game):
    for name in ("broken.z8", "broken.tw-pddl"):
        (tmp_path / name).write_text("nonsense")
    assert (cli("play", game, *provider.flags).status, provider.requests) == (2, [])


def test_a_missing_dependency_names_its_extra(cli, monkeypatch):
    monkeypatch.setattr("reflexion_graph.engine.extras.find_spec", lambda name: None)
    assert "needs the extra 'games'" in cli("play", "game.z8").err
