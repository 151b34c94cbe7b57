"""A benchmark's `report.html`: its tasks with their runs, and the lists that its counts open."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from reflexion_graph.experiments.bench import bench_text
from reflexion_graph.experiments.bench.charts import by_cost, by_trials
from reflexion_graph.experiments.bench.failures import failures_of, final_trial, is_solved, run_of
from reflexion_graph.experiments.bench.matching import allot
from reflexion_graph.experiments.bench.results import Results
from reflexion_graph.experiments.bench.strategies import Pair
from reflexion_graph.experiments.bench.summary import table_of_options
from reflexion_graph.experiments.bench.verdicts import Verdict, by_stage, disagreements, verdicts_of
from reflexion_graph.experiments.report.cases import Case, Link, ShownRun, natural_order
from reflexion_graph.experiments.report.causes import Cause
from reflexion_graph.experiments.report.formatting import ENDINGS, gist
from reflexion_graph.experiments.report.page import MOST_LINKS, write_page
from reflexion_graph.experiments.runner.records import Key, Record, Unit


def write_report(results: Results, summary: dict[str, Any]) -> None:
    tasks = _Tasks(results, summary)
    write_page(
        results.folder / "report.html",
        Path(__file__).with_name("report.html"),
        **summary,
        wording=bench_text,
        rows=table_of_options(summary),
        cost_chart=by_cost(summary),
        trials_chart=by_trials(summary),
        lessons=_lessons_in(results.folder / "lessons.yaml") if results.learning else [],
        tasks=tasks,
        cases=tasks.cases(),
    )


def _lessons_in(path: Path) -> list[str]:
    if not path.exists():
        return []
    lessons = yaml.safe_load(path.read_text(encoding="utf-8"))["lessons"]
    return [lesson["text"] for lesson in lessons if lesson["status"] == "active"]


@dataclass
class _Tasks:
    """What the template asks about the tasks. A record is read from disk only while it is shown."""

    results: Results
    summary: Mapping[str, Any]

    @cached_property
    def units(self) -> list[Unit]:
        return sorted({key[:2] for key in self.results.runs}, key=lambda unit: (natural_order(unit[0]), unit))

    @cached_property
    def counted(self) -> list[Unit]:
        return self.results.counted(self.units)

    @cached_property
    def stages(self) -> dict[str, list[Verdict]]:
        names = self.summary["strategies"]
        verdicts = (each for name in names for each in verdicts_of(self.results, self.counted, name))
        return by_stage(verdicts, shares_trials=self.results.settings["shares_trials"])

    def solved_by(self, option: Mapping[str, Any], solved: bool, value: str | None = None) -> list[Link]:
        """The runs that an option solved or did not, among the tasks with this value of `--by`."""
        units = self.counted if value is None else self._by_value[value]
        own = [unit for unit in units if is_solved(self.results, unit, option) == solved]
        if solved:
            return [self._link(Key(*unit, option["strategy"]), option["max_trials"]) for unit in own]
        return self._to_final_answers(own, option)

    def causes(self) -> list[Cause[Link]]:
        chosen = self.summary["recommendation"]
        return [
            cause.shown_as(self._to_final_answers(cause.failures, chosen))
            for cause in failures_of(self.results, self.counted, chosen)
        ]

    def false_passes(self, option: Mapping[str, Any]) -> list[Link]:
        limit = option["max_trials"]
        units = (unit for unit in self.counted if run_of(self.results, unit, option).has_false_pass(limit))
        return self._to_final_answers(units, option)

    def wins(self, comparison: Mapping[str, Any]) -> tuple[list[Link], list[Link]]:
        """For the strategy and for the baseline: a link for each task on which it did better.

        It leads to the trial that won, in a repeat that the other side lost.
        """
        pair = Pair(*(comparison[name] for name in Pair._fields))
        won: dict[tuple[str, str], Link] = {}
        for key, used in allot(self.results, self.counted, pair).trials.items():
            ours = self.results.runs[key._replace(strategy=pair.strategy)].solved
            theirs = self.results.longest(key).solved[:used]
            if ours[-1] != theirs[-1]:
                name, solved = (pair.strategy, ours) if ours[-1] else (pair.baseline, theirs)
                trial = solved.index(True) + 1
                link = self._link(key._replace(strategy=name), trial)
                won.setdefault((name, key.task_id), link._replace(note=f"at trial {trial}", trial=trial))
        return (
            [won[pair.strategy, task_id] for task_id in comparison["fixed"]],
            [won[pair.baseline, task_id] for task_id in comparison["broke"]],
        )

    def left_out(self) -> list[Link]:
        counted = set(self.counted)
        return [Link(self._name(unit)) for unit in self.results.finished(self.units) if unit not in counted]

    def runs_with(self, strategy: str, figure: str) -> list[Link]:
        """The strategy's runs whose tally has this figure, such as `fault`."""
        keys = (Key(*unit, strategy) for unit in self.units)
        return [self._link(key) for key in keys if getattr(self.results.runs.get(key), figure, None)]

    def attempts(self, verdicts: Iterable[Verdict], passed: bool, right: bool) -> list[Link]:
        own = [each for each in verdicts if (each.passed, each.right) == (passed, right)]
        if passed == right:
            return [self._link(each.key)._replace(trial=each.trial) for each in own]
        return self._to_attempts(own)

    def disagreements(self) -> list[Link]:
        return self._to_attempts(disagreements(each for stage in self.stages.values() for each in stage))

    def cases(self) -> Iterator[Case]:
        for unit in self.units:
            keys = [Key(*unit, name) for name in self.summary["strategies"]]
            records = {
                key: self.results.record(self.results.longest(key))
                for key in keys
                if key in self.results.runs
            }
            runs = [
                self._shown_run(key, record)
                for key, record in records.items()
                if not self._is_recommended(key)
            ]
            if chosen := self.summary["recommendation"]:
                runs.insert(0, self._recommended_run(unit, records[Key(*unit, chosen["strategy"])]))
            task = self.results.tasks[unit[0]]
            facts = {
                "The conversation before it": "\n".join(
                    f"{turn['role']}: {turn['content']}" for turn in task.given["history"]
                ),
                self.results.settings.get("by") or "": self.results.groups.get(task.id),
            }
            yield Case(self._name(unit), task.prompt, runs, task.answer, facts)

    @cached_property
    def _by_value(self) -> dict[str, list[Unit]]:
        groups = defaultdict(list)
        for unit in self.counted:
            groups[self.results.groups[unit[0]]].append(unit)
        return groups

    def _name(self, unit: Unit) -> str:
        task_id, repeat = unit
        return f"{task_id}, repeat {repeat + 1}" if self.results.settings["repeats"] > 1 else task_id

    def _is_recommended(self, key: Key, limit: int | None = None) -> bool:
        """Whether a run, as far as this limit, is the one that is shown first as the recommended option."""
        chosen = self.summary["recommendation"]
        if not chosen or key.strategy != chosen["strategy"]:
            return False
        trials = self.results.longest(key).attempts
        return bool(min(trials, limit or trials) <= (chosen["max_trials"] or trials))

    @property
    def _recommended_name(self) -> str:
        return f"{bench_text.option_name(self.summary['recommendation'])} (recommended)"

    def _link(self, key: Key, limit: int | None = None) -> Link:
        run = self._recommended_name if self._is_recommended(key, limit) else key.strategy
        return Link(self._name(key[:2]), run=run)

    def _to_final_answers(self, units: Iterable[Unit], option: Mapping[str, Any]) -> list[Link]:
        links = []
        for at, unit in enumerate(units):
            key, limit = Key(*unit, option["strategy"]), option["max_trials"]
            link = self._link(key, limit)
            if at < MOST_LINKS:
                record = self.results.record(run_of(self.results, unit, option))
                link = self._with_answer(link, record, final_trial(record, limit))
            links.append(link)
        return links

    def _to_attempts(self, verdicts: Iterable[Verdict]) -> list[Link]:
        return [
            self._with_answer(
                self._link(each.key), self.results.record(self.results.longest(each.key)), each.trial
            )
            for each in verdicts
        ]

    def _with_answer(self, link: Link, record: Record, trial: int | None) -> Link:
        """The link leads to this trial, and shows its answer beside the expected one."""
        if trial is None:
            return link
        note = f"answered: {gist(record['trials'][trial - 1]['answer'], 130)}"
        if (expected := self.results.tasks[record["task_id"]].answer) is not None:
            note += f"\nexpected: {gist(expected, 130)}"
        return link._replace(note=note, trial=trial)

    def _recommended_run(self, unit: Unit, record: Record) -> ShownRun:
        chosen = self.summary["recommendation"]
        key, limit = Key(*unit, chosen["strategy"]), chosen["max_trials"]
        run = replace(self._shown_run(key, record), name=self._recommended_name)
        outcome, good = self._outcome(key, limit)
        if len(record["trials"]) <= (limit or len(record["trials"])):
            return replace(run, outcome=outcome, good=good)
        return replace(run, outcome=outcome, good=good, trials=record["trials"][:limit], facts={})

    def _shown_run(self, key: Key, record: Record) -> ShownRun:
        """A run, with any further trials that it was given as a baseline."""
        run, longest = self.results.runs[key], self.results.longest(key)
        outcome, good = self._outcome(key)
        facts = {"Why it ended early": record["fault"], "Why it is unscored": record["scorer_fault"]}
        if longest.attempts > run.attempts:
            facts["Further trials"] = (
                f"It went on after trial {run.attempts}, to spend as much as another strategy."
            )
            if longest.solved[-1] and not good:
                outcome, good = self._outcome(key, longest.attempts)
                outcome += f", past the limit of {run.attempts}"
        elif record["status"] in ("stalled", "out_of_budget") and not record["fault"]:
            facts["Why it ended early"] = f"It {ENDINGS[record['status']]}."
        independent = run.truth_source != "evaluator"
        return ShownRun(
            name=key.strategy,
            outcome=outcome,
            good=good,
            trials=record["trials"],
            truth=record["truth"] if independent else (),
            truth_feedback=[score["feedback"] for score in record["scores"]] if independent else (),
            facts=facts,
        )

    def _outcome(self, key: Key, limit: int | None = None) -> tuple[str, bool | None]:
        run = self.results.within(key, limit)
        if run.scorer_fault or not run.scored:
            return "ended early" if run.fault else "unscored", None
        word = "passed" if run.truth_source == "evaluator" else "solved"
        solved = run.solved[:limit][-1]
        if solved and not self.results.runs[key].solved[-1] and run is not self.results.runs[key]:
            return f"{word} at trial {run.solved.index(True) + 1}", True
        return word if solved else f"not {word}", solved
