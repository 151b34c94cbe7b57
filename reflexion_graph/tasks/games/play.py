"""An actor that plays one episode, with a model call for each action."""

from collections.abc import Callable

from reflexion_graph.prompts import render
from reflexion_graph.prompts.layout import ANSWER_LIMIT, actor_messages, cued, step_messages
from reflexion_graph.roles import Attempt, Brief
from reflexion_graph.runtime.driver import BuiltinRole
from reflexion_graph.runtime.replies import ask
from reflexion_graph.tasks.games.environment import MAX_ACTIONS, Environment, Episode, episode_in
from reflexion_graph.text import clip
from reflexion_graph.text.actions import read_command


def play(
    make_environment: Callable[[], Environment], *, max_actions: int = MAX_ACTIONS + 1
) -> BuiltinRole[Brief, Attempt]:
    """Play in a new environment each trial, until it is over, goes in circles or reaches `max_actions`.

    The answer is the actions, and `details` has `won` and `reward`.
    """

    async def act(brief: Brief) -> Attempt:
        async with episode_in(make_environment, max_actions, brief.prefix) as episode:
            opening = clip(episode.steps[0]["observation"], ANSWER_LIMIT)
            start = actor_messages(
                brief, render(brief, "play"), "" if opening in brief.task["prompt"] else opening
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


def choices(brief: Brief, episode: Episode) -> str:
    valid = clip("; ".join(episode.valid_actions), 3_000)
    return render(brief, "valid_actions", actions=valid) if valid else ""
