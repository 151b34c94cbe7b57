"""The flags that `bench`, `compare`, `learn` and `audit` share, and how such a command runs."""

from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reflexion_graph.cli import exits
from reflexion_graph.cli.options import (
    add_model_flags,
    add_output_flags,
    add_sandbox_flags,
    add_trial_flags,
    at_least,
    picked,
    prices,
)

if TYPE_CHECKING:
    from rich.progress import TaskID


_AGENT_FLAGS = (
    *("evaluator", "scorer", "setup", "task_key", "answer_key", "prompts", "max_trials", "max_reflections"),
    *(
        "model",
        "reflector_model",
        "judge_model",
        "escalate_to",
        "base_url",
        "temperature",
        "max_tokens",
        "seed",
    ),
    *("oracle", "react", "hide_rubric", "timeout", "unconfined", "live_tools"),
)


def add_experiment_flags(parser: ArgumentParser) -> None:
    """The flags of every experiment: its folder, columns, budget, models and output."""
    add = parser.add_argument
    add(
        "-o",
        "--out",
        "--output",
        type=Path,
        metavar="DIR",
        help="where the results go; the same command resumes there",
    )
    add("--columns", metavar="FIELD=NAME,...", help="name the columns, such as prompt=Frage,answer=Antwort")
    add("--cost-budget", type=float, metavar="DOLLARS", help="stop, ready to resume, once all runs cost this")
    add(
        "--reuse",
        action="store_true",
        help="keep the results in DIR although your code, or what it reads, may have changed",
    )
    add("--limit", type=at_least(1), metavar="N", help="use a random sample of N rows")
    add(
        "--seed",
        type=int,
        default=0,
        metavar="N",
        help="for the sample, its order and an embedded model (default: 0)",
    )
    add("--concurrency", type=at_least(1), default=4, metavar="N", help="runs at a time (default: 4)")
    add("--dry-run", action="store_true", help="check the input, and print what the run may take")
    add_output_flags(parser)
    add_model_flags(parser, whole_run=True)


def add_agent_flags(parser: ArgumentParser, *, several: bool = False) -> None:
    """The task file, and the flags that `agent_arguments` reads. With `several`, --agent is a list."""
    add = parser.add_argument
    add("tasks", metavar="TASKS", help="a task file, a folder of games, or langsmith:DATASET")
    add(
        "--agent",
        action="append" if several else "store",
        metavar="FILE:NAME",
        help="a version of your agent; give the old one first"
        if several
        else "measure your own graph, such as my_agent/graph.py:graph",
    )
    add("--task-key", metavar="KEY", help="for a graph that is not over messages: the key of its task")
    add("--answer-key", metavar="KEY", help="the key of that graph's answer")
    add("--evaluator", metavar="FILE:NAME", help="the loop's evaluator, for an agent that has none")
    add("--scorer", metavar="FILE:NAME", help="an evaluator that gives the ground truth, unseen by the agent")
    add("--setup", metavar="FILE:NAME", help="a context manager that gives each run a fresh fixture")
    add("--live-tools", action="store_true", help="let tools with side effects really run, without --setup")
    add(
        "--no-oracle",
        dest="oracle",
        action="store_false",
        help="let a judge, not the answer, steer questions",
    )
    add("--react", action="store_true", help="answer questions by searching their passages with ReAct")
    add("--hide-rubric", action="store_true", help="let a writer learn the rubric only from feedback")
    add_trial_flags(add)
    add_sandbox_flags(parser, 10, "the visible tests of one attempt")
    parser.set_defaults(max_reflections=None)  # So that an agent keeps its own.


def agent_arguments(arguments: Namespace) -> dict[str, Any]:
    """The keyword arguments of `measured_agent`, which takes the agent itself first."""
    from reflexion_graph.cli.models import model_name

    found = picked(arguments, *_AGENT_FLAGS) | {"prices": prices(arguments)}
    if arguments.model or not arguments.agent:
        found["model"] = model_name(arguments.model, arguments.base_url)
    elif arguments.base_url:
        found["served_model"] = lambda: model_name(None, arguments.base_url)
    return found


class Terminal:
    """The terminal's side of one experiment.

    terminal = Terminal(arguments)
    experiment = ...(execution=terminal.execution)
    return await terminal.run(experiment.run, show_summary, exit_status)
    """

    def __init__(self, arguments: Namespace, *, has_folder: bool = True) -> None:
        """Without `has_folder`, --out does not name a folder of results."""
        from rich.progress import MofNCompleteColumn, Progress

        from reflexion_graph.cli.display import note, progress
        from reflexion_graph.experiments.runner.experiment import Execution

        if has_folder and not (arguments.out or arguments.dry_run):
            raise ValueError("Name a folder for the results with --out DIR.")
        limits = picked(arguments, "concurrency", "cost_budget", "reuse")
        self.execution: Execution = Execution(**limits, say=note, progress=self._advance)
        self._arguments, self._has_folder = arguments, has_folder
        self._bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=progress)
        self._stages: dict[str, TaskID] = {}
        self._models: Callable[[], Mapping[str, Any]] = dict

    def show_estimate(self, found: Mapping[str, Any]) -> int:
        """Print the result of a dry run, and return the exit status."""
        from reflexion_graph.cli.display import print_json
        from reflexion_graph.engine.text import dollars

        if self._arguments.json:
            print_json(found)
            return exits.PASSED
        if found["most_calls"] is None:
            print(f"{found['tasks']} tasks: at most {found['most_attempts']} attempts.")
        else:
            assumption = f", {found['assumes']}" if found.get("assumes") else ""
            print(f"{found['tasks']} tasks: at most {found['most_calls']} model calls{assumption}.")
        if found["cost"] is None:
            print(found["reason"])
        elif any(found["cost"]):
            least, most = map(dollars, found["cost"])
            print(f"From {least}, if all pass at once, to about {most}, if none passes and replies are long.")
        else:
            print("They cost $0.")
        return exits.PASSED

    async def run(
        self,
        work: Callable[[], Awaitable[dict[str, Any]]],
        show: Callable[[dict[str, Any]], object],
        status: Callable[[dict[str, Any]], int],
        models: Callable[[], Mapping[str, Any]] = dict,
    ) -> int:
        """Do the work under a progress bar, print its summary, and return the exit status.

        Args:
            work: Returns the summary.
            show: Prints the summary, unless --json is given.
            status: The exit status for a summary.
            models: Returns the models by role. The embedded ones are loaded in view, before the first run.
        """
        import asyncio

        from reflexion_graph.cli.display import note, print_json

        self._models = models
        try:
            try:
                summary = await work()
            finally:
                if self._bar.live.is_started:
                    self._bar.stop()
        except asyncio.CancelledError:
            note("Interrupted. The same command resumes.", "yellow")
            return exits.INTERRUPTED
        except Exception as error:
            if not self._stages:  # Nothing has run, so the error is in the input.
                raise
            note(f"reflexion: {exits.explain(error)} {exits.how_to_resume(error)}", "red")
            return exits.ERROR
        if self._arguments.json:
            print_json(summary)
        else:
            show(summary)
        if self._has_folder:
            note(f"The report: {self._arguments.out / 'report.html'}")
        return status(summary)

    def _advance(self, stage: str, done: int, count: int) -> None:
        from reflexion_graph.cli.models import warm_up

        if not self._stages:  # The folder has been accepted.
            warm_up(self._models())
            self._bar.start()
        if stage not in self._stages:
            self._stages[stage] = self._bar.add_task(stage)
        self._bar.update(self._stages[stage], completed=done, total=count)
