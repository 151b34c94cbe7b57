"""An actor that plays one episode, with a model call for each action."""

from collections.abc import Callable
from functools import partial

from reflexion_graph.engine.messages.layout import (
    ANSWER_LIMIT,
    actor_messages,
    cued,
    paragraphs,
    step_messages,
)
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.engine.runtime.driver import BuiltinRole, role_factory
from reflexion_graph.engine.text import clip
from reflexion_graph.engine.text.actions import read_command
from reflexion_graph.prompts import DEFAULTS, render
from reflexion_graph.roles import Attempt, Brief
from reflexion_graph.tasks.games.environment import MAX_ACTIONS, Environment, Episode, episode_in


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
            start = actor_messages(
                brief, instructions(brief, "play"), "" if opening in brief.task["prompt"] else opening
            )
            for _ in range(brief.max_steps or max_actions):
                if episode.ended:
                    break
                cues = choices(brief, episode), render(brief, "play_cue")
                messages = cued([*start, *step_messages(episode.steps[1:])], *cues)
                reply = await ask(brief.model, messages, save_as="think")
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
    valid = clip("; ".join(episode.valid_actions), 3_000)
    return render(brief, "valid_actions", actions=valid) if valid else ""
