"""AdaPlanner (Sun et al. 2023): plan the whole episode, and plan again where the plan proves wrong."""

import hashlib
import re
from collections.abc import Callable
from functools import partial

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.config import get_store
from langgraph.store.base import BaseStore

from reflexion_graph.engine.messages.layout import ANSWER_LIMIT, actor_messages, paragraphs, trajectory
from reflexion_graph.engine.models.meter import current_meter
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.engine.models.saved_calls import saved
from reflexion_graph.engine.runtime.driver import BuiltinRole, blocking, either, role_factory
from reflexion_graph.engine.text import clip
from reflexion_graph.engine.text.index import WordIndex
from reflexion_graph.engine.text.words import terms
from reflexion_graph.prompts import render
from reflexion_graph.roles import Attempt, Brief
from reflexion_graph.tasks.games.environment import MAX_ACTIONS, Environment, Episode, episode_in
from reflexion_graph.tasks.games.play import choices, instructions

Plan = list[tuple[str, str]]  # Each action, with what it is expected to show.

MAX_EXAMPLES = 500

_ARROW = r"\s*(?:=>|->|→|\|)\s*(?:expect(?:ed)?:\s*)?"


@role_factory
def adaplanner(
    make_environment: Callable[[], Environment],
    *,
    max_actions: int = MAX_ACTIONS + 1,
    max_revisions: int = 3,
    namespace: str = "default",
) -> BuiltinRole[Brief, Attempt]:
    """Plan the whole episode, and plan again from a step whose observation is not the expected one.

    If the graph has a store, winning plans are kept there, and the one for the most similar situation
    is shown as an example.

    Args:
        make_environment: Returns a new `Environment`. It is called once for each trial.
        max_actions: The most actions in one episode.
        max_revisions: How often the plan may be rewritten in one episode.
        namespace: The name under which winning plans are stored. Use one for each family of tasks.
    """
    plans = ("reflexion", "plans", namespace)

    async def act(brief: Brief) -> Attempt:
        store = get_store() if current_meter.get() else None  # Outside a graph there is none.
        async with episode_in(make_environment, max_actions, render=partial(render, brief)) as episode:
            situation = clip(episode.steps[0]["observation"], ANSWER_LIMIT)
            example = ""
            if store:
                example = await saved("recall_plan", lambda: _example(brief, store, plans, situation))
            material = paragraphs(
                example, "" if situation in brief.task["prompt"] else situation, choices(brief, episode)
            )
            messages = actor_messages(brief, instructions(brief, "plan"), material)
            taken: Plan = []
            for _ in range(max_revisions + 1):
                reply = await ask(brief.model, messages, save_as="plan")
                if not (plan := read_plan(reply["text"])):
                    return episode.attempt(render(brief, reply["problem"] or "no_plan"))
                start = len(episode.steps)
                problem = await _follow(brief, plan, episode, taken)
                if episode.ended:
                    break
                revise = render(brief, "replan", steps=trajectory(episode.steps[start:]), problem=problem)
                messages += [
                    AIMessage(reply["text"]),
                    HumanMessage(paragraphs(revise, choices(brief, episode))),
                ]
            if store and episode.environment.won:
                await _keep(store, plans, situation, taken)
            return episode.attempt()

    return BuiltinRole(act)


async def _follow(brief: Brief, plan: Plan, episode: Episode, taken: Plan) -> str:
    """Take a plan's actions until one has an unexpected result, and say why a new plan is needed.

    Each action is added to `taken`: with what was expected if that held, else with what really followed.
    """
    for action, expected in plan:
        observation = await episode.take(action, f"Expected: {expected}" if expected else "")
        if not set(terms(expected)) <= set(terms(observation)):
            taken.append((action, clip(" ".join(observation.split()), 80)))
            return render(brief, "plan_broke", action=action, expected=expected)
        taken.append((action, expected))
        if episode.ended:
            break
    return render(brief, "plan_ran_out")


def read_plan(reply: str) -> Plan:
    """Each numbered line's action, and what it expects."""
    numbered = re.findall(r"(?im)^[ \t]*(?:step )?\d+[.):][ \t]+(.+)", reply)
    lines = numbered or re.findall(r"(?m)^.+=>.*", reply)
    steps = [
        [part.strip(' \t`*".') for part in re.split(_ARROW, line, maxsplit=1, flags=re.I)] for line in lines
    ]
    return [(step[0], "".join(step[1:])) for step in steps if step[0]]


async def _keep(store: BaseStore, plans: tuple[str, ...], situation: str, plan: Plan) -> None:
    """Store a winning plan, in place of any earlier one for the same situation."""
    lines = [f"{at}. {action} => {' '.join(seen.split())}" for at, (action, seen) in enumerate(plan, 1)]
    key = hashlib.sha256(situation.encode()).hexdigest()
    value = {"situation": clip(situation, 1_500), "plan": "\n".join(lines)}
    await either(
        lambda: store.put(plans, key, value, index=False), lambda: store.aput(plans, key, value, index=False)
    )


async def _example(brief: Brief, store: BaseStore, plans: tuple[str, ...], situation: str) -> str:
    """The stored plan whose situation is most like this one, if any."""
    items = await either(
        lambda: store.search(plans, limit=MAX_EXAMPLES), lambda: store.asearch(plans, limit=MAX_EXAMPLES)
    )
    kept = [item.value for item in items if item.namespace == plans]
    situations = {at: each["situation"] for at, each in enumerate(kept)}
    best = await blocking(lambda: WordIndex(situations).search(situation, 1))
    return render(brief, "plan_example", **kept[best[0]]) if best else ""
