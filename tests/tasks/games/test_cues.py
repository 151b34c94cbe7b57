"""What a player is told at each step, besides the observation."""

from functools import partial

import pytest

from reflexion_graph import TextGame, create_reflexion_agent, episode_heuristic, play
from reflexion_graph.prompts import DEFAULTS
from reflexion_graph.testing import ScriptedModel

WALKS = [f"go to shelf {number}" for number in range(1, 21)]


class Storeroom:
    """You can walk to any other shelf, and a key is on the second."""

    won = False

    def reset(self):
        self.at = ""
        return "You see twenty shelves."

    @property
    def actions(self):
        return [walk for walk in WALKS if walk != self.at] + (["take key"] if self.at == WALKS[1] else [])

    def step(self, action):
        command = action.lower().replace("walk", "go")
        if command not in self.actions:
            return "Nothing happens.", False
        self.at, self.won = command, command == "take key"
        return f"Done: {command}.", self.won


class Closet(Storeroom):
    actions = ("knock", "wait")


def requests_for(replies, make=Storeroom, task="Get the key.", max_actions=None, **options):
    model = ScriptedModel(replies)
    actor = play(make, max_actions=max_actions or len(replies))
    options = {"max_trials": 1} | options
    create_reflexion_agent(model, actor=actor, evaluator=episode_heuristic(), **options).invoke(
        {"task": task}
    )
    return model.requests


def after_the_observation(request):
    return request.rpartition("Observation:")[2]


def test_a_long_list_of_actions_is_in_the_cached_start_and_each_step_has_its_changes():
    requests = requests_for(["go to shelf 1", "go to shelf 2", "take key"])
    start, listed, _ = requests[0].partition("; ".join(WALKS))
    assert listed
    assert all(request.startswith(start + listed) for request in requests)
    assert [request.count("go to shelf 20") for request in requests] == [1, 1, 1]
    assert "Not valid now: go to shelf 2\n\nAlso valid now: take key" in after_the_observation(requests[2])


def test_a_short_list_of_actions_is_shown_whole_at_each_step():
    requests = requests_for(["knock", "wait"], Closet)
    assert "Valid actions now: knock; wait" in after_the_observation(requests[1])
    assert requests[1].count("knock; wait") == 1


def test_a_long_list_is_shown_whole_once_much_of_it_has_changed():
    class Cellar(Storeroom):
        actions = property(lambda self: ["climb up"] if self.at else WALKS)

    last = requests_for(["go to shelf 1", "climb up"], Cellar)[1]
    assert ("Valid actions now: climb up" in last, "go to shelf 20" in last) == (True, False)


def test_after_an_invalid_action_the_most_similar_valid_ones_are_named():
    requests = requests_for(["go to shelf 2", "take the key now", "take key"])
    assert "not a valid one. The valid actions most like it are: take key;" in requests[2]


@pytest.mark.parametrize("action", ["go to shelf 2", "Go to shelf 2", "walk to shelf 2"])
def test_an_action_that_worked_is_not_called_invalid(action):
    assert "not a valid one" not in requests_for([action, "take key"])[1]


def test_a_player_is_told_when_an_action_got_the_same_response_before():
    requests = requests_for(["knock", "wait", "knock", "wait"], Closet)
    assert ["same response as before" in request for request in requests] == [False, False, False, True]


@pytest.mark.parametrize(("task", "times"), [("Get the key.", 2), ("Get the key. " + "Hurry. " * 80, 1)])
def test_only_a_short_task_is_repeated_at_each_step(task, times):
    assert requests_for(["knock", "wait"], Closet, task)[1].count("Get the key.") == times


def test_a_games_own_goal_is_repeated_if_the_task_only_points_to_it(text_game):
    path, plan = text_game
    last = requests_for(plan[:2], partial(TextGame, path), DEFAULTS["play_task"])[1]
    goal = after_the_observation(last).partition("What you were asked: ")[2].partition("\n")[0]
    assert len(goal) > len(DEFAULTS["play_task"])
    assert goal in last.partition("Observation:")[0]


@pytest.mark.parametrize(("move", "sees_the_steps"), [("reflect", False), ("revise", True)])
def test_a_reflection_stands_for_the_steps_of_the_lost_episode(move, sees_the_steps):
    replies = ["knock", *(["Wait instead."] if move == "reflect" else []), "wait"]
    last = requests_for(replies, Closet, max_actions=1, max_trials=2, schedule=[move])[-1]
    assert "Your previous attempt:" in last
    assert ("Observation: Done: knock." in last) is sees_the_steps
