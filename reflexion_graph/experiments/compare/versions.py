"""The versions that are compared, and the one truth that they are all held to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from reflexion_graph.engine.validation.adapters import as_evaluator
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import Variant, kind_named
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.experiments.runner.arguments import measured_agent
from reflexion_graph.experiments.runner.fingerprint import UNKNOWN, fingerprint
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
        return {str(name): measured_agent(agent, **arguments) for name, agent in agents.items()}

    (agent,) = agents.values()
    as_it_is, new = measured_agent(agent, **arguments), read_playbook(playbook)
    if as_it_is.playbook in (None, new):
        return {
            "without playbook": _with_playbook(as_it_is, None),
            "with playbook": _with_playbook(as_it_is, new),
        }
    return {"its own playbook": as_it_is, "new playbook": _with_playbook(as_it_is, new)}


def _with_playbook(agent: MeasuredAgent, playbook: PlaybookSource | None) -> MeasuredAgent:
    return replace(agent, arguments=agent.arguments | {"playbook": playbook})


def common_scoring(
    versions: Mapping[str, MeasuredAgent], tasks: Sequence[BenchTask], say: Callable[[str], object]
) -> dict[str, Scoring]:
    """How each version is scored. None gains from an evaluator that is more lenient than another's."""
    with_evaluator = [name for name, agent in versions.items() if "evaluator" in agent.arguments]
    leading = (with_evaluator or list(versions))[0]
    first = versions[leading]
    scoring = first.scoring
    has_no_truth = any(scoring.source(task) == "evaluator" for task in tasks)
    if has_no_truth and not _evaluate_alike(list(versions.values())):
        evaluator = first.arguments.get("evaluator") or _for_rubrics(first, tasks)
        if evaluator is not None:
            pass_score = first.arguments.get("pass_score", 1)
            scoring = replace(scoring, referee=as_evaluator(evaluator), pass_score=pass_score)
            say(f"The versions may judge differently, so the evaluator of {leading} scores them all.")
    return {
        name: replace(scoring, response_format=agent.scoring.response_format or scoring.response_format)
        for name, agent in versions.items()
    }


def _evaluate_alike(agents: Sequence[MeasuredAgent]) -> bool:
    """Whether all have the same evaluator, which goes by the same model, prompts and pass mark."""
    deciding = ("evaluator", "model", "judge_model", "prompts", "pass_score", "response_format")
    found = {fingerprint([agent.arguments.get(name) for name in deciding]) for agent in agents}
    return len(found) == 1 and not found.pop().startswith(UNKNOWN)


def _for_rubrics(agent: MeasuredAgent, tasks: Sequence[BenchTask]) -> Any:
    if not any(task.kind == "rubric" for task in tasks):
        return None
    return kind_named("rubric").roles(Variant("rubric"), agent.options, None)["evaluator"]
