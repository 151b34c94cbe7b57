"""The versions that are compared, and the one standard that they are all held to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import Variant, kind_named
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.experiments.runner.arguments import measured_agent
from reflexion_graph.experiments.runner.loading import load
from reflexion_graph.experiments.runner.scoring import Scoring
from reflexion_graph.memory.playbook import PlaybookSource, read_playbook


def versions_of(
    agents: Mapping[str, Any], playbook: PlaybookSource | None, **arguments: Any
) -> dict[str, MeasuredAgent]:
    """The agents by name or, for one agent and a playbook, that agent without and with it."""
    if playbook is not None and len(agents) != 1:
        raise ValueError(
            "--playbook compares one agent without and with it. To compare several agents, give each its "
            "own with playbook=."
        )
    if playbook is None and len(agents) < 2:
        raise ValueError("Name at least two versions, each with --agent, or one agent and a --playbook.")
    if playbook is None:
        for agent in agents.values():  # First, so that --setup and --scorer find what the agents import.
            load(agent, "--agent")
        versions = {str(name): measured_agent(agent, **arguments) for name, agent in agents.items()}
        if len({version.playbook for version in versions.values()}) == 1:
            return versions
        return {name: _with_playbook(version, version.playbook) for name, version in versions.items()}

    (agent,) = agents.values()
    as_it_is, new = measured_agent(agent, **arguments), read_playbook(playbook)
    if as_it_is.playbook in (None, new):
        return {
            "without playbook": _with_playbook(as_it_is, None),
            "with playbook": _with_playbook(as_it_is, new),
        }
    return {"its own playbook": as_it_is, "new playbook": _with_playbook(as_it_is, new)}


def _with_playbook(agent: MeasuredAgent, playbook: PlaybookSource | None) -> MeasuredAgent:
    """The playbook is then a part of what is compared, so it must reach a model."""
    arguments = agent.arguments | {"playbook": playbook} if playbook or agent.playbook else agent.arguments
    return replace(agent, arguments=arguments, given=agent.given | {"playbook"})


def common_scoring(
    versions: Mapping[str, MeasuredAgent], tasks: Sequence[BenchTask], say: Callable[[str], object]
) -> dict[str, Scoring]:
    """How each version is scored. None gains from an evaluator that is more lenient than another's."""
    with_evaluator = [name for name, agent in versions.items() if "evaluator" in agent.arguments]
    leading = (with_evaluator or list(versions))[0]
    first = versions[leading]
    scoring = first.scoring
    evaluator = first.arguments.get("evaluator") or _for_rubrics(first, tasks)
    if evaluator is not None and not all(_evaluate_alike(first, agent) for agent in versions.values()):
        scoring = replace(scoring, referee=evaluator, pass_score=first.pass_score)
        if any(scoring.source(task) == "evaluator" for task in tasks):
            say(f"The versions may judge differently, so the evaluator of {leading} scores them all.")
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
