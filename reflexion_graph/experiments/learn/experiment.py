"""One run of `learn` on the user's agent: check everything, learn, and write the results."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from reflexion_graph.engine.models.missing import MissingModel
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.runtime.driver import blocking
from reflexion_graph.engine.storage.outputs import write_summary
from reflexion_graph.experiments.datasets.tasks import Source
from reflexion_graph.experiments.learn import learn_text
from reflexion_graph.experiments.learn.agent_runs import AgentRuns
from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest
from reflexion_graph.experiments.learn.earlier import (
    as_candidate,
    record_examples,
    rules_on_record,
    users_examples,
)
from reflexion_graph.experiments.learn.estimate import estimate_learning
from reflexion_graph.experiments.learn.files import (
    check_folder,
    examples_name,
    notes_on_edits,
    write_playbook,
)
from reflexion_graph.experiments.learn.findings import summarize
from reflexion_graph.experiments.learn.learning import Learnt, learn
from reflexion_graph.experiments.learn.material import Material, Preparation
from reflexion_graph.experiments.learn.options import Options
from reflexion_graph.experiments.learn.page import write_report
from reflexion_graph.experiments.learn.proof import Proof
from reflexion_graph.experiments.learn.recording import Extent, Recording
from reflexion_graph.experiments.learn.retrieval import Retrieval
from reflexion_graph.experiments.learn.retrieval_findings import copying_the_nearest, curve
from reflexion_graph.experiments.learn.rule_writer import texts_in
from reflexion_graph.experiments.learn.sides import split_digest
from reflexion_graph.experiments.learn.warnings import warnings_for
from reflexion_graph.experiments.recorded.reader import RecordedRuns, holds_recorded_runs
from reflexion_graph.experiments.recorded.times import Since
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.experiments.runner.budget import OutOfBudget
from reflexion_graph.experiments.runner.experiment import Execution, Experiment, open_experiment
from reflexion_graph.experiments.runner.fingerprint import digest
from reflexion_graph.experiments.runner.reuse import SETTINGS, Inputs, read_settings
from reflexion_graph.experiments.runner.sampling import Sampling
from reflexion_graph.memory.examples.rows import as_lines
from reflexion_graph.memory.examples.search import ListedExamples
from reflexion_graph.memory.playbook import Playbook, front_matter
from reflexion_graph.prompts import DEFAULTS


@dataclass(kw_only=True)
class Learning:
    """Making one checks all the input, and calls no model. `learn_playbook` explains the fields."""

    source: Source
    agent: MeasuredAgent
    options: Options
    execution: Execution
    columns: str | Mapping[str, str] | None = None
    since: Since | None = None
    limit: int | None = None
    by: str | None = None
    out: Path | None = None

    def __post_init__(self) -> None:
        agent, say = self.agent, self.execution.say
        self.own, self.prompts = agent.playbook or Playbook(), DEFAULTS | agent.arguments.get("prompts", {})
        self.start = as_candidate(self.own, self.prompts)
        self.options.check_room(self.start.users_text)
        if self.own.examples and not isinstance(self.own.examples.searched_with, str | None):
            raise ValueError(
                "The playbook has a retriever or Embeddings of your own, which no file can name. Learn from "
                "a --playbook that has its text, and then give the result to your Playbook(...)."
            )
        has_model = {"model", "reflector_model"} & agent.models.given.keys()
        if {"rules", "gepa"} & set(self.options.methods) and not has_model:
            raise ValueError(
                "The agent has no model that could write the rules. Name one with --reflector-model."
            )
        if self.start.earlier_rules and rules_on_record(self.own) is None:
            say(learn_text.taken_as_learnt(len(self.start.earlier_rules)))

        self.notes: list[str] = []
        self.read_up_to: dict[str, Any] = {}  # What a resume needs to read the same runs of a growing log.
        self.material = self._read()
        self._check_what_may_be_quoted()
        if self.material.runs_the_agent:
            agent.check_tools()
        else:
            self.options = self.options.without_runs()

    def _read(self) -> Material:
        source: Any = self.source if isinstance(self.source, str | os.PathLike) else list(self.source)
        say, sampling = self.execution.say, Sampling(limit=self.limit, seed=self.options.seed)
        preparation = Preparation(
            agent=self.agent,
            options=self.options,
            own=self.own,
            start=self.start,
            by=self.by,
            out=self.out,
            say=say,
        )
        stored = read_settings(self.out) if self.out and (self.out / SETTINGS).is_file() else {}
        # A folder that an earlier release started on a log has taken only its tasks.
        has_only_tasks = stored.get("sources", {}) is None and not self.since
        if has_only_tasks or not holds_recorded_runs(source, self.columns):
            if self.since:
                raise ValueError("--since needs recorded runs, and these are tasks without outcomes.")
            return preparation.of_tasks(sampling.sample(self.agent.read_tasks(source, self.columns, say)))
        return preparation.of_recording(self._read_runs(source, sampling, stored))

    def _read_runs(self, source: Any, sampling: Sampling, stored: Mapping[str, Any]) -> Recording:
        """`stored` has the folder's settings. One that is resumed takes the runs that it was started with."""
        given = [os.fspath(source) if isinstance(source, str | os.PathLike) else None, repr(self.since)]
        earlier, since, until = stored.get("read_up_to"), self.since, None
        if earlier and earlier["given"] == given and (self.execution.reuse or not stored["finished"]):
            since, until = earlier["since"], Extent(*earlier["extent"])
            self.execution.say(f"{self.out} goes on with the runs and the feedback that it was started with.")
        runs = RecordedRuns(source, columns=self.columns, since=since, say=self.execution.say)
        recording = Recording.read(runs, self.own, sampling, until)
        self.read_up_to = {"given": given, "since": runs.since, "extent": recording.extent}
        self.notes = recording.notes
        return recording

    def _check_what_may_be_quoted(self) -> None:
        if self.options.quote_runs or set(self.options.methods) == {"rules"}:
            return
        from_production = [task.from_production for task in self.material.tasks.values()]
        if all(from_production) and "rules" not in self.options.methods:
            raise ValueError(f"{learn_text.NOT_QUOTED} Add the method rules, or pass --quote-runs.")
        if any(from_production):
            self.execution.say(f"{learn_text.NOT_QUOTED} To make examples of them, pass --quote-runs.")

    @property
    def max_trials(self) -> int:
        """Retrying until an answer matches the row's is nothing that could ship, so that takes one trial."""
        agent = self.agent
        has_only_the_answers = agent.shape == "built-in" and "evaluator" not in agent.arguments
        if (
            has_only_the_answers
            and all(task.kind == "answer" for task in self.material.tasks.values())
            and agent.options.oracle
        ):
            return agent.max_trials if "max_trials" in agent.given else 1
        return agent.max_trials

    def estimate(self) -> dict[str, Any]:
        """What `--dry-run` prints."""
        for note in self.notes:
            self.execution.say(note)
        return estimate_learning(self.agent, self.options, self.material, self.max_trials, self.start)

    async def run(self, out: Path) -> dict[str, Any]:
        check_folder(out)
        material, plan = self.material, self.material.plan
        async with open_experiment(out, self._inputs(), self.execution) as experiment:
            runs = AgentRuns(
                self.agent, experiment, material.tasks, self.max_trials, plan.groups, material.slices
            )
            retrieval = Retrieval(
                material.tasks, plan, self.own, self.options.playbook_limit, material.text_of
            )
            under_test = self._under_test(experiment, runs, retrieval)
            try:
                learnt, out_of_budget = await learn(under_test, plan, retrieval, material.recorded), False
            except OutOfBudget as stop:
                self.execution.say(str(stop))
                learnt, out_of_budget = Learnt([], [], None, Proof([], [])), True

            summary = summarize(learnt, under_test, total(runs.usage, experiment.remembered_usage()))
            summary["training"]["recorded"] = material.recorded is not None
            trained_on = [each.id for each in material.recorded] if material.recorded else plan.runs.train
            summary |= {
                "unproven": material.unproven,
                "solved_means": self._solved_means(runs),
                "out_of_budget": out_of_budget,
                "reused": experiment.reused,
                "max_trials": self.max_trials,
                "split": asdict(replace(plan.runs, train=trained_on)),
                "warnings": [
                    *self.notes,
                    *warnings_for(summary, learnt, under_test, runs, material.corrections),
                ],
                "settings": experiment.settings,
            }
            before, after = (
                under_test.playbook_of(each) for each in (self.start, learnt.chosen or self.start)
            )
            summary |= await self._about_the_examples(after, learnt.proof)
            summary |= self._write_playbook(out, None if out_of_budget else after, learnt)
            summary["warnings"] += notes_on_edits(out, summary["playbook"])
            summary["next_steps"] = learn_text.next_steps(summary)
            write_summary(out, summary)
            write_report(out / "report.html", summary, learnt, runs, self.start, (before, after))
        return summary

    def _under_test(self, experiment: Experiment, runs: AgentRuns, retrieval: Retrieval) -> AgentUnderTest:
        reflector, own = self.agent.reflector_model or MissingModel(), retrieval.unrelated(self.own)
        under_test = AgentUnderTest(experiment, runs.run, reflector, own, self.options, self.prompts)
        corrected = self.material.corrections.applied(
            lambda example, task: under_test.may_quote(example, from_production=task.from_production)
        )
        if corrected.retrieval:
            corrected = replace(corrected, retrieval=retrieval.unrelated(corrected.retrieval))
        under_test.unchanged, under_test.corrected = self.start, corrected
        return under_test

    def _inputs(self) -> Inputs:
        agent, material = self.agent, self.material
        tasks, needs_prices = list(material.tasks.values()), self.execution.cost_budget is not None
        inputs = agent.inputs("learn", tasks if material.runs_the_agent else [], needs_prices=needs_prices)
        # These are settings, not parts, so that not even --reuse tries a second playbook on the test tasks.
        settings = {
            **asdict(self.options),
            "methods": list(self.options.methods),
            "quote_runs": self.options.quote_runs or None,
            "own_playbook": agent.playbook.hash if agent.playbook else None,
            "tasks": len(tasks),
            "tasks_sha256": digest([task.identity, task.other_columns] for task in tasks),
            "split_sha256": split_digest(material.split),
            "recorded_runs_sha256": material.recorded and digest(texts_in(material.recorded)),
        }
        folders = ["learn", "examples", *(["diagnosis"] if material.recorded else [])]
        described = {"read_up_to": self.read_up_to} if self.read_up_to else {}
        return inputs.plus(settings=settings, prompt_folders=folders, described=described)

    def _solved_means(self, runs: AgentRuns) -> str:
        """The ground truth is independent, or it is not called solved."""
        own_verdict = any(
            task.id in runs.by_evaluator or self.agent.scoring.source(task) == "evaluator"
            for task in self.material.to_run.test
        )
        return "passed by your evaluator" if own_verdict else "solved"

    async def _about_the_examples(self, playbook: Playbook, proof: Proof) -> dict[str, Any]:
        if not (isinstance(listed := playbook.examples, ListedExamples) and proof.pairs):
            return {"nearest": None, "retrieval": None}
        tested = [self.material.tasks[new.id] for _, new in proof.pairs]
        return {
            "nearest": await copying_the_nearest(self.agent, listed, tested),
            "retrieval": {
                "examples": len(listed.rows),
                "count": playbook.count,
                "embeddings": listed.searched_with,
                "curve": await blocking(lambda: curve(listed, playbook.count, tested, proof.pairs)),
            },
        }

    def _write_playbook(self, out: Path, playbook: Playbook | None, learnt: Learnt) -> dict[str, str | None]:
        if playbook is None:
            return {"playbook": None, "paste_where": None, "paste": None, "live_line": None}
        text, examples, adopted = playbook.text, None, learnt.adopted
        if isinstance(listed := playbook.examples, ListedExamples):
            text = front_matter(examples_name(adopted=adopted), playbook.count, listed.searched_with) + text
            examples = as_lines(listed.rows)
            record_examples(out, listed.rows, users_examples(self.own))
        path = write_playbook(out, text.rstrip(), adopted=adopted, examples=examples)
        live_line = learn_text.live_line(self.own, path) if learnt.chosen and not adopted else None
        where, line = None, None
        if adopted:
            where, line = learn_text.line_to_paste(
                self.agent.description, path, has_examples=examples is not None
            )
        elif live_line and self.material.unproven:
            where, line = learn_text.TRY_IT_LIVE, live_line
        return {"playbook": str(path), "paste_where": where, "paste": line, "live_line": live_line}
