"""One run of `learn` on the user's agent: check everything, learn, and write the results."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from reflexion_graph.engine.models.missing import MissingModel
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.runtime.driver import blocking
from reflexion_graph.engine.storage.outputs import write_summary
from reflexion_graph.experiments.datasets.splitting import Split
from reflexion_graph.experiments.datasets.tasks import Source
from reflexion_graph.experiments.learn import learn_text
from reflexion_graph.experiments.learn.agent_runs import AgentRuns
from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest
from reflexion_graph.experiments.learn.files import (
    check_folder,
    examples_name,
    notes_on_edits,
    write_playbook,
)
from reflexion_graph.experiments.learn.findings import summarize
from reflexion_graph.experiments.learn.learning import Learnt, learn
from reflexion_graph.experiments.learn.options import Options
from reflexion_graph.experiments.learn.page import write_report
from reflexion_graph.experiments.learn.plan import plan_for
from reflexion_graph.experiments.learn.proof import Proof, slices_of
from reflexion_graph.experiments.learn.retrieval import Retrieval
from reflexion_graph.experiments.learn.retrieval_findings import copying_the_nearest, curve
from reflexion_graph.experiments.learn.rules import REQUESTS_IN_A_ROUND
from reflexion_graph.experiments.learn.sides import split_digest, split_tasks
from reflexion_graph.experiments.learn.sizes import check_sizes
from reflexion_graph.experiments.report.formatting import counted
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.experiments.runner.budget import OutOfBudget
from reflexion_graph.experiments.runner.estimate import Planned, estimate, planned_run
from reflexion_graph.experiments.runner.experiment import Execution, open_experiment
from reflexion_graph.experiments.runner.fingerprint import digest
from reflexion_graph.experiments.runner.reuse import Inputs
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
    limit: int | None = None
    by: str | None = None
    out: Path | None = None

    def __post_init__(self) -> None:
        agent, say = self.agent, self.execution.say
        self.own = agent.playbook or Playbook()
        self.options.check_room(self.own.text)
        if self.own.examples and not isinstance(self.own.examples.searched_with, str | None):
            raise ValueError(
                "The playbook has a retriever or Embeddings of your own, which no file can name. Learn from "
                "a --playbook that has its text, and then give the result to your Playbook(...)."
            )
        has_model = {"model", "reflector_model"} & agent.models.given.keys()
        if self._searches and not has_model:
            raise ValueError(
                "The agent has no model that could write the rules. Name one with --reflector-model."
            )

        rows = agent.read_tasks(self.source, self.columns, say)
        self.tasks = Sampling(limit=self.limit, seed=self.options.seed).sample(rows)
        self._check_what_may_be_quoted()
        self.whole_split, groups = split_tasks(self.tasks, self.options.seed, self.out, say)
        self.slices, self.by_id = slices_of(self.tasks, self.by), {task.id: task for task in self.tasks}
        self.plan = plan_for(self.whole_split, groups, self.slices)
        self.split = Split(*([self.by_id[each] for each in side] for side in vars(self.plan.runs).values()))
        check_sizes(self.split, self.plan.groups, say)
        if spare := len(self.tasks) - sum(map(len, vars(self.split).values())):
            say(f"The other {spare:,} are not run. They can be examples, unless kept for testing.")
        agent.check_tools()

    def _check_what_may_be_quoted(self) -> None:
        if self.options.quote_runs or set(self.options.methods) == {"rules"}:
            return
        from_production = [task.from_production for task in self.tasks]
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
            and all(task.kind == "answer" for task in self.tasks)
            and agent.options.oracle
        ):
            return agent.max_trials if "max_trials" in agent.given else 1
        return agent.max_trials

    @property
    def _searches(self) -> int:
        """How many searches run the agent and call the reflector. Rules are also written beside retrieval."""
        methods = set(self.options.methods)
        return len({"rules", "gepa"} & methods) + ({"rules", "retrieval"} <= methods)

    def estimate(self) -> dict[str, Any]:
        """What `--dry-run` prints."""
        split, options = self.split, self.options
        longest = Playbook(" " * options.playbook_limit)
        agent = replace(self.agent, arguments=self.agent.arguments | {"playbook": longest})
        later = [
            *split.train * (self._searches * options.rounds + ("retrieval" in options.methods)),
            *split.validation * (1 + options.most_candidates),
            *split.test * 2,
        ]
        runs = [planned_run(agent, task, self.max_trials) for task in split.train]
        runs += [planned_run(agent, task, self.max_trials)._replace(is_sure_to_start=False) for task in later]
        # A rule that copies a task is asked for again, and gepa reflects at most once in three runs.
        with_gepa = "gepa" in options.methods
        reflections = (self._searches - with_gepa) * 2 * REQUESTS_IN_A_ROUND + with_gepa * (
            len(split.train) // 3 + 1
        )
        calls = options.rounds * reflections
        runs.append(Planned(split.train[0], attempts=0, calls=calls, is_sure_to_start=False))
        return estimate(agent, runs, len(self.tasks))

    async def run(self, out: Path) -> dict[str, Any]:
        check_folder(out)
        async with open_experiment(out, self._inputs(), self.execution) as experiment:
            runs = AgentRuns(
                self.agent, experiment, self.by_id, self.max_trials, self.plan.groups, self.slices
            )
            reflector = self.agent.reflector_model or MissingModel()
            retrieval = Retrieval(self.by_id, self.plan, self.own, self.options.playbook_limit, runs.text_of)
            own = retrieval.unrelated(self.own)
            prompts = DEFAULTS | self.agent.arguments.get("prompts", {})
            under_test = AgentUnderTest(experiment, runs.run, reflector, own, self.options, prompts)
            try:
                learnt, out_of_budget = await learn(under_test, self.plan, retrieval), False
            except OutOfBudget as stop:
                self.execution.say(str(stop))
                learnt, out_of_budget = Learnt([], [], None, Proof([], [])), True

            summary = summarize(learnt, under_test, total(runs.usage, experiment.remembered_usage()))
            summary |= {
                "solved_means": self._solved_means(runs),
                "out_of_budget": out_of_budget,
                "reused": experiment.reused,
                "max_trials": self.max_trials,
                "split": asdict(self.plan.runs),
                "warnings": _warnings(summary, learnt, under_test, runs),
                "settings": experiment.settings,
            }
            playbook = under_test.playbook_of(learnt.chosen) if learnt.chosen else own
            summary |= await self._about_the_examples(playbook, learnt.proof)
            summary |= self._write_playbook(out, None if out_of_budget else playbook, adopted=learnt.adopted)
            summary["warnings"] += notes_on_edits(out, summary["playbook"])
            write_summary(out, summary)
            write_report(out / "report.html", summary, learnt, runs, (own, playbook))
        return summary

    def _inputs(self) -> Inputs:
        inputs = self.agent.inputs("learn", self.tasks, needs_prices=self.execution.cost_budget is not None)
        # These are settings, not parts, so that not even --reuse tries a second playbook on the test tasks.
        settings = {
            **asdict(self.options),
            "methods": list(self.options.methods),
            "quote_runs": self.options.quote_runs or None,
            "own_playbook": self.agent.playbook.hash if self.agent.playbook else None,
            "tasks": len(self.tasks),
            "tasks_sha256": digest([task.identity, task.other_columns] for task in self.tasks),
            "split_sha256": split_digest(self.whole_split),
        }
        return inputs.plus(settings=settings, prompt_folders=["learn", "examples"])

    def _solved_means(self, runs: AgentRuns) -> str:
        """The ground truth is independent, or it is not called solved."""
        own_verdict = any(
            task.id in runs.by_evaluator or self.agent.scoring.source(task) == "evaluator"
            for task in self.split.test
        )
        return "passed by your evaluator" if own_verdict else "solved"

    async def _about_the_examples(self, playbook: Playbook, proof: Proof) -> dict[str, Any]:
        if not (isinstance(listed := playbook.examples, ListedExamples) and proof.pairs):
            return {"nearest": None, "retrieval": None}
        tested = [self.by_id[new.id] for _, new in proof.pairs]
        return {
            "nearest": await copying_the_nearest(self.agent, listed, tested),
            "retrieval": {
                "examples": len(listed.rows),
                "count": playbook.count,
                "embeddings": listed.searched_with,
                "curve": await blocking(lambda: curve(listed, playbook.count, tested, proof.pairs)),
            },
        }

    def _write_playbook(
        self, out: Path, playbook: Playbook | None, *, adopted: bool
    ) -> dict[str, str | None]:
        if playbook is None:
            return {"playbook": None, "paste_where": None, "paste": None}
        text, examples = playbook.text, None
        if isinstance(listed := playbook.examples, ListedExamples):
            text = front_matter(examples_name(adopted=adopted), playbook.count, listed.searched_with) + text
            examples = as_lines(listed.rows)
        path = write_playbook(out, text.rstrip(), adopted=adopted, examples=examples)
        paste = learn_text.line_to_paste(self.agent.description, path, has_examples=examples is not None)
        where, line = paste if adopted else (None, None)
        return {"playbook": str(path), "paste_where": where, "paste": line}


def _warnings(
    summary: Mapping[str, Any], learnt: Learnt, under_test: AgentUnderTest, runs: AgentRuns
) -> list[str]:
    warnings = []
    if runs.disputed:
        warnings.append(
            f"The rows' answers disagree with your evaluator on {counted(len(runs.disputed), 'task')}. "
            "The figures go by the evaluator. To go by something else, give a --scorer."
        )
    if runs.judged_by_model:
        warnings.append(learn_text.JUDGED_BY_MODEL)
    if summary["may_quote_tasks"]:
        warnings.append(learn_text.QUOTES_TASKS)
    if under_test.private:
        left_out = counted(len(under_test.private), "task")
        warnings.append(f"No example was made of {left_out} with personal data, a secret or an instruction.")
    if private := [each for each in under_test.left_out if each["text"] is None]:
        rules = counted(len(private), "rule")
        warnings.append(
            f"Left out: {rules} with personal data or a secret. Put a public address in --playbook."
        )
    if unscored := summary["training"]["unscored"]:
        warnings.append(f"Nothing was learnt from {counted(unscored, 'task')} with an error or no verdict.")
    if summary["unscored"]:
        warnings.append(
            f"The figures leave out {counted(summary['unscored'], 'test task')} with an error or no verdict, "
            f"which count against adoption. For {learnt.proof.lost_to_faults:,}, that happened only with "
            "the playbook."
        )
    if under_test.unusable_replies:
        replies = counted(under_test.unusable_replies, "reply", "replies")
        warnings.append(f"{replies} of the reflector could not be used: empty, refused or cut off.")
    if under_test.cut_short:
        warnings.append(learn_text.CUT_SHORT)
    return warnings
