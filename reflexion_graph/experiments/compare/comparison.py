"""One comparison: check everything, run each version, and write the summary and the report."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from reflexion_graph.engine.extras import require
from reflexion_graph.engine.storage.outputs import write_summary
from reflexion_graph.experiments.compare.outcomes import Outcomes
from reflexion_graph.experiments.compare.turns import Turns
from reflexion_graph.experiments.compare.versions import Versions, common_scoring
from reflexion_graph.experiments.datasets.tasks import Source
from reflexion_graph.experiments.runner.budget import OutOfBudget
from reflexion_graph.experiments.runner.estimate import added_up, estimate, planned_run
from reflexion_graph.experiments.runner.experiment import Execution, open_experiment
from reflexion_graph.experiments.runner.reuse import Inputs
from reflexion_graph.experiments.runner.sampling import Sampling

MAX_DROP = 0.1


@dataclass(kw_only=True)
class AgentComparison:
    """Making one checks all the input, and calls no model. `compare_agents` explains the fields."""

    source: Source
    versions: Versions
    sampling: Sampling = field(default_factory=Sampling)
    execution: Execution = field(default_factory=Execution)
    columns: str | Mapping[str, str] | None = None
    by: str | None = None
    max_drop: float = MAX_DROP

    def __post_init__(self) -> None:
        require("bench", "A comparison", "scipy", "jinja2")
        from reflexion_graph.experiments.report.groups import values_of

        if not 0 <= self.max_drop <= 1:
            raise ValueError(f"max_drop is a rate from 0 to 1, such as 0.1, not {self.max_drop}.")
        self._turns = Turns()
        say, agents = self.execution.say, list(self.versions.agents.values())
        # All get the same tasks, read for the version that can take the most kinds of row.
        reader = max(agents, key=lambda agent: agent.checks_any_row)
        self._all_tasks = reader.read_tasks(self.source, self.columns, say)
        self.tasks = self.sampling.sample(self._all_tasks)
        self.groups = values_of(self.tasks, self.by) if self.by else {}
        self._scoring = common_scoring(self.versions, self._turns, self.tasks, say)
        for name, agent in self.versions.agents.items():
            for task in self.tasks:
                self._scoring[name].check(task)
            if self.execution.cost_budget:
                agent.require_prices()
        for note in dict.fromkeys(
            note for agent in agents for note in agent.notes if note not in reader.notes
        ):
            say(note)
        for agent in agents:
            agent.check_tools()

    def estimate(self) -> dict[str, Any]:
        """What a dry run says."""
        every_run = self.tasks * self.sampling.repeats
        return added_up(
            [
                estimate(agent, [planned_run(agent, task) for task in every_run], len(self.tasks))
                for agent in self.versions.agents.values()
            ]
        )

    async def run(self, out: Path) -> dict[str, Any]:
        from reflexion_graph.experiments.compare.report import write_report
        from reflexion_graph.experiments.compare.summary import summarize

        inputs, repeats = self._inputs(), self.sampling.repeats
        out = out.absolute()  # Each version runs in its own working directory.
        arms = [
            replace(
                agent.arm(name),
                scoring=self._scoring[name],
                turn=partial(self._turns.take, self.versions.checkouts[name]),
            )
            for name, agent in self.versions.agents.items()
        ]
        stopped = None
        async with open_experiment(out, inputs, self.execution) as experiment:
            try:
                await experiment.run(arms, self.tasks, repeats=repeats, stage="Comparing")
            except OutOfBudget as spent:
                stopped = spent
            records = {arm.name: experiment.records(arm, self.tasks, repeats=repeats) for arm in arms}
            outcomes = Outcomes(records, self.tasks, repeats)
            summary = summarize(outcomes, self.by, self.groups, self.max_drop) | {
                "reused": experiment.reused,
                "out_of_budget": bool(stopped),
                "settings": experiment.settings,
            }
            write_summary(out, summary)
            write_report(out / "report.html", outcomes, summary)
        if reused := summary["reused"]:
            self.execution.say(f"Reused {reused} finished {'run' if reused == 1 else 'runs'} from {out}.")
        if stopped:
            self.execution.say(str(stopped))
        return summary

    def _inputs(self) -> Inputs:
        prices = {
            name: price for agent in self.versions.agents.values() for name, price in agent.prices.items()
        }
        settings = {"versions": list(self.versions.agents), **asdict(self.sampling), "prices": prices or None}
        inputs = Inputs("compare", settings, described={"by": self.by})
        for version, agent in self.versions.agents.items():
            checkout = self.versions.checkouts[version]
            with checkout.active():
                own = agent.inputs("compare", self.tasks).plus(parts={"code": checkout.sources_digest()})
            inputs = replace(inputs, one_at_a_time=inputs.one_at_a_time or own.one_at_a_time).plus(
                settings={f"{name} of {version}": value for name, value in own.settings.items()},
                parts={f"{name} of {version}": part for name, part in own.parts.items()},
                prompt_folders=own.prompt_folders,
            )
        return inputs.with_tasks(self.source, self._all_tasks, self.tasks)
