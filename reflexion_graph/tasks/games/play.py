"""An actor that plays one episode, with a model call for each action."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import partial

from langchain_core.messages import BaseMessage

from reflexion_graph.engine.messages.layout import (
    ANSWER_LIMIT,
    actor_messages,
    cued,
    paragraphs,
    step_messages,
    task_reminder,
    without_failed_steps,
)
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.engine.runtime.driver import BuiltinRole, role_factory
from reflexion_graph.engine.text import clip
from reflexion_graph.engine.text.actions import read_command
from reflexion_graph.prompts import DEFAULTS, render
from reflexion_graph.roles import Attempt, Brief
from reflexion_graph.tasks.games.environment import MAX_ACTIONS, Environment, Episode, episode_in

LONG_LIST, LIST_LIMIT = 150, 3_000  # In characters.


@role_factory
def play(
    make_environment: Callable[[], Environment], *, max_actions: int = MAX_ACTIONS + 1
) -> BuiltinRole[Brief, Attempt]:
    """Play one episode a trial, with a model call for each action.

    The episode ends when the game does, when it goes in circles, or at `max_actions`. The answer is
    the actions, one a line, and `details` has `won` and `reward`.

    Args:
        make_environment: Returns a new `Environment`. It is called once for each trial.
        max_actions: The most actions in one episode.
    """

    async def act(brief: Brief) -> Attempt:
        async with episode_in(make_environment, max_actions, brief.prefix, partial(render, brief)) as episode:
            opening = clip(episode.steps[0]["observation"], ANSWER_LIMIT)
            material = "" if opening in brief.task["prompt"] else opening
            start = actor_messages(without_failed_steps(brief), instructions(brief, "play"), material)
            for _ in range(brief.max_steps or max_actions):
                if episode.ended:
                    break
                reply = await ask(brief.model, _request(brief, start, episode), save_as="think")
                thought, action = read_command(reply["text"])
                if not action or (reply["problem"] and reply["text"].endswith(action)):
                    return episode.attempt(render(brief, reply["problem"] or "no_action"))
                await episode.take(action, thought)
            return episode.attempt()

    return BuiltinRole(act)


def instructions(brief: Brief, prompt: str) -> str:
    """A player's instructions, with the user's own `play_task` unless the task already says it."""
    goal = render(brief, "play_task")
    is_new = goal != DEFAULTS["play_task"] and goal not in brief.task["prompt"]
    return paragraphs(goal if is_new else "", render(brief, prompt))


def choices(brief: Brief, episode: Episode) -> str:
    """The actions that are valid now, if the environment lists them."""
    return _listed(brief, "valid_actions", episode.valid_actions)


def _request(brief: Brief, start: list[BaseMessage], episode: Episode) -> list[BaseMessage]:
    """A long list of actions that hardly changes goes before the steps, where a provider can cache it."""
    first, now = episode.first_actions, episode.valid_actions
    gone, new = _without(first, now), _without(now, first)
    valid = choices(brief, episode)
    if len("".join(first)) > LONG_LIST and len(gone) < len(first) / 4:
        start = cued(start, _listed(brief, "first_actions", first))
        valid = paragraphs(_listed(brief, "gone_actions", gone), _listed(brief, "new_actions", new))
    goal = task_reminder(brief, _goal(brief, episode)) if episode.steps[1:] else ""
    cues = goal, valid, _warning(brief, episode), render(brief, "play_cue")
    return cued([*start, *step_messages(episode.steps[1:])], *cues)


def _goal(brief: Brief, episode: Episode) -> str:
    """The user's task, or the game's own goal if the task only points to that."""
    task = brief.task["prompt"]
    return getattr(episode.environment, "stated_goal", "") if task == DEFAULTS["play_task"] else task


def _warning(brief: Brief, episode: Episode) -> str:
    """What was wrong with the last action. A game itself may say no more than "Nothing happens".

    It does not quote that action, which a small model would copy.
    """
    if episode.was_invalid:
        tried = episode.steps[-1]["action"]
        return _listed(brief, "invalid_action", get_close_matches(tried, episode.valid_actions, cutoff=0))
    return render(brief, "repeated_action") if episode.was_repeated else ""


def _without(actions: list[str], others: list[str]) -> list[str]:
    left_out = set(others)
    return [action for action in actions if action not in left_out]


def _listed(brief: Brief, prompt: str, actions: list[str]) -> str:
    return render(brief, prompt, actions=clip("; ".join(actions), LIST_LIMIT)) if actions else ""
