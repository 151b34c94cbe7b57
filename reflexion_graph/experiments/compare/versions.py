"""The versions that are compared, and the one standard that they are all held to."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from reflexion_graph.experiments.compare.checkouts import Checkout, checkouts_of
from reflexion_graph.experiments.compare.turns import Turns
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import Variant, kind_named
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.experiments.runner.arguments import measured_agent
from reflexion_graph.experiments.runner.loading import load
from reflexion_graph.experiments.runner.scoring import Scoring
from reflexion_graph.memory.playbook import PlaybookSource, read_playbook


@dataclass(frozen=True)
class Versions:
    """The agents by name, with the checkout that each runs in, and that of the scorer."""

    agents: dict[str, MeasuredAgent]
    checkouts: dict[str, Checkout]
    callers: Checkout


def versions_of(agents: Mapping[str, Any], playbooks: Sequence[PlaybookSource], **arguments: Any) -> Versions:
    """The agents or, for one agent and playbooks, that agent without and with each."""
    if playbooks and len(agents) != 1:
        raise ValueError(
            "--playbook compares one agent without and with it. To compare several agents, give each its "
            "own with playbook=."
        )
    if not playbooks and len(agents) < 2:
        raise ValueError("Name at least two versions, each with --agent, or one agent and a --playbook.")
    callers = Checkout()
    if playbooks:
        (agent,) = agents.values()
        versions = _by_playbook(measured_agent(agent, **arguments), playbooks)
        return Versions(versions, dict.fromkeys(versions, callers), callers)

    agents = {str(name): agent for name, agent in agents.items()}
    checkouts = checkouts_of(agents, callers)
    versions = _loaded(agents, checkouts, callers, arguments)
    if len({version.playbook for version in versions.values()}) > 1:
        versions = {name: _with_playbook(version, version.playbook) for name, version in versions.items()}
    return Versions(versions, checkouts, callers)


def names_for(spellings: Sequence[str]) -> list[str]:
    """Each is called as it was given. One that is given again, to see what chance does, gets its position."""
    return [f"{each} ({at + 1})" if each in spellings[:at] else each for at, each in enumerate(spellings)]


def _loaded(
    agents: Mapping[str, Any], checkouts: Mapping[str, Checkout], callers: Checkout, arguments: dict[str, Any]
) -> dict[str, MeasuredAgent]:
    for name, agent in agents.items():  # First, so that --setup and --scorer find what the agents import.
        if checkouts[name] is callers:
            load(agent, "--agent")
    shared = arguments | {"scorer": load(arguments.get("scorer"), "--scorer")}
    if isinstance(prompts := arguments.get("prompts"), str | os.PathLike):
        shared["prompts"] = Path(prompts).absolute()
    versions = {}
    for name, checkout in checkouts.items():
        own = {flag: checkout.own(arguments.get(flag), f"--{flag}") for flag in ("setup", "evaluator")}
        with checkout.active():
            agent = measured_agent(checkout.own(agents[name], "--agent"), **shared | own)
            checkout.check()
        if isinstance(scorer := arguments.get("scorer"), str):
            agent = replace(agent, description=agent.description | {"scorer": scorer})
        versions[name] = agent
    return versions


def _by_playbook(agent: MeasuredAgent, playbooks: Sequence[PlaybookSource]) -> dict[str, MeasuredAgent]:
    read = [read_playbook(each) for each in playbooks]
    if agent.playbook is None or agent.playbook in read:
        first, names = {"without playbook": _with_playbook(agent, None)}, ["with playbook"]
    else:
        first, names = {"its own playbook": agent}, ["new playbook"]
    if len(playbooks) > 1:
        spellings = [
            os.fspath(each) if isinstance(each, str | os.PathLike) else "playbook" for each in playbooks
        ]
        names = names_for([f"with {each}" for each in spellings])
    return first | {name: _with_playbook(agent, each) for name, each in zip(names, read, strict=True)}


def _with_playbook(agent: MeasuredAgent, playbook: PlaybookSource | None) -> MeasuredAgent:
    """The playbook is then a part of what is compared, so it must reach a model."""
    arguments = agent.arguments | {"playbook": playbook} if playbook or agent.playbook else agent.arguments
    return replace(agent, arguments=arguments, given=agent.given | {"playbook"})


def common_scoring(
    compared: Versions, turns: Turns, tasks: Sequence[BenchTask], say: Callable[[str], object]
) -> dict[str, Scoring]:
    """How each version is scored. None gains from an evaluator that is more lenient than another's."""
    versions = compared.agents
    with_evaluator = [name for name, agent in versions.items() if "evaluator" in agent.arguments]
    leading = (with_evaluator or list(versions))[0]
    first = versions[leading]
    scoring = first.scoring
    evaluator = first.arguments.get("evaluator") or _for_rubrics(first, tasks)
    if evaluator is not None and not all(_evaluate_alike(first, agent) for agent in versions.values()):
        scoring = replace(scoring, referee=evaluator, pass_score=first.pass_score)
        if any(scoring.source(task) == "evaluator" for task in tasks):
            say(f"The versions may judge differently, so the evaluator of {leading} scores them all.")
    if scoring.scorer or scoring.referee:
        checkout = compared.callers if scoring.scorer else compared.checkouts[leading]
        scoring = replace(scoring, turn=partial(turns.take, checkout))
    return {
        name: replace(scoring, response_format=agent.scoring.response_format or scoring.response_format)
        for name, agent in versions.items()
    }


def _evaluate_alike(one: MeasuredAgent, other: MeasuredAgent) -> bool:
    """Whether both have the very same evaluator, which goes by the same model, prompts and pass mark."""
    deciding = ("evaluator", "model", "judge_model", "prompts", "pass_score", "response_format")
    return all(one.arguments.get(name) == other.arguments.get(name) for name in deciding)


def _for_rubrics(agent: MeasuredAgent, tasks: Sequence[BenchTask]) -> Any:
    if not any(task.kind == "rubric" for task in tasks):
        return None
    return kind_named("rubric").roles(Variant("rubric"), agent.options, None)["evaluator"]
