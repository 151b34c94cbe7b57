"""`reflexion bench`: compare strategies on the user's tasks, and recommend one."""

from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from reflexion_graph.cli import exits
from reflexion_graph.cli.options import (
    Commands,
    add_model_flags,
    add_output_flags,
    add_sandbox_flags,
    add_trial_flags,
    at_least,
    picked,
    prices,
)

if TYPE_CHECKING:
    from reflexion_graph.experiments.bench.benchmark import Benchmark


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("bench", help="compare strategies on your tasks, and recommend one")
    add = parser.add_argument
    add("tasks", metavar="TASKS", help="a task file, a folder of games, or langsmith:DATASET")
    add(
        "-o",
        "--out",
        "--output",
        type=Path,
        metavar="DIR",
        help="where the results go; the same command resumes there",
    )
    add("--agent", metavar="FILE:NAME", help="measure your own graph, such as my_agent.py:graph")
    add("--scorer", metavar="FILE:NAME", help="an evaluator that gives the truth, after each run has ended")
    add("--columns", metavar="FIELD=NAME,...", help="name the columns, such as prompt=Frage,answer=Antwort")
    add(
        "--strategies",
        metavar="A,B",
        help="schedules such as rethink or reflect+escalate, or self-refine, no-self-tests, lessons, "
        "lats, beam (default: single,retry,feedback,reflexion; with --escalate-to, also escalate,strong)",
    )
    add("--min-solved", type=float, metavar="SHARE", help="exit with 1 below this share, such as 0.9")
    add("--cost-budget", type=float, metavar="DOLLARS", help="stop, ready to resume, once all runs cost this")
    add("--reuse", action="store_true", help="keep the results in DIR although a role or prompt has changed")
    add("--limit", type=at_least(1), metavar="N", help="use a random sample of N tasks")
    add(
        "--seed",
        type=int,
        default=0,
        metavar="N",
        help="for the sample, its order and an embedded model (default: 0)",
    )
    add("--repeats", type=at_least(1), default=1, metavar="N", help="runs of each task (default: 1)")
    add("--concurrency", type=at_least(1), default=4, metavar="N", help="tasks at a time (default: 4)")
    add("--learn", type=at_least(1), metavar="N", help="tasks that `lessons` learns on (default: a third)")
    add(
        "--server",
        metavar="URL",
        help="run the tasks on an Agent Protocol server that serves our `bench` graph",
    )
    add(
        "--no-langsmith",
        dest="langsmith",
        action="store_false",
        help="upload no experiments, even with a key",
    )
    add(
        "--dry-run",
        action="store_true",
        help="check the tasks and print the calls and dollars that the run may take",
    )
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
    add_output_flags(parser)
    add_model_flags(parser, whole_run=True)
    parser.set_defaults(run=run, max_reflections=None)  # So that an agent keeps its own.


async def run(arguments: Namespace) -> int:
    import asyncio

    from rich.progress import MofNCompleteColumn, Progress, TaskID

    from reflexion_graph.cli.bench_output import show_estimate, show_summary
    from reflexion_graph.cli.display import note, print_json, progress
    from reflexion_graph.cli.models import warm_up

    if not (arguments.out or arguments.dry_run):
        raise ValueError("Name a folder for the results with --out DIR.")
    benchmark = _benchmark(arguments)
    if arguments.dry_run:
        show_estimate(benchmark, as_json=arguments.json)
        return 0

    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=progress)
    stages: dict[str, TaskID] = {}

    def advance(stage: str, done: int, count: int) -> None:
        if not stages:  # The folder has been accepted.
            warm_up(benchmark.setup.models)
            bar.start()
        if stage not in stages:
            stages[stage] = bar.add_task(stage)
        bar.update(stages[stage], completed=done, total=count)

    try:
        try:
            summary = await benchmark.run(arguments.out, advance)
        finally:
            if bar.live.is_started:
                bar.stop()
    except asyncio.CancelledError:
        note("Interrupted. The same command resumes.", "yellow")
        return exits.INTERRUPTED
    except Exception as error:
        if not bar.tasks:
            raise
        note(f"reflexion: {exits.explain(error)} Then the same command resumes.", "red")
        return exits.FAULT
    print_json(summary) if arguments.json else show_summary(summary)
    if summary["warning"]:
        note(summary["warning"], "yellow")
    note(f"The report: {arguments.out / 'report.html'}")
    if gate := summary["gate"]:
        outcome, style = ("reaches", "green") if gate["passed"] else ("is below", "red")
        note(
            f"{gate['strategy']} solved {gate['solved']:.1%}, which {outcome} {gate['min_solved']:.1%}.",
            style,
        )
    return exits.NOT_PASSED if summary["out_of_budget"] or (gate and not gate["passed"]) else exits.PASSED


def _benchmark(arguments: Namespace) -> "Benchmark":
    from reflexion_graph.cli.display import note
    from reflexion_graph.cli.models import model_name
    from reflexion_graph.experiments.bench.benchmark import Benchmark
    from reflexion_graph.experiments.bench.plan import Plan
    from reflexion_graph.experiments.runner.loading import load_object
    from reflexion_graph.experiments.runner.setup import Loading, set_up

    models = picked(arguments, "model", "reflector_model", "judge_model")
    if arguments.server:
        models = {}
        note("The server's own model, temperature and sandbox apply, whatever the flags say.")
    elif arguments.base_url or not arguments.agent:
        models["model"] = model_name(arguments.model, arguments.base_url)
    setup = set_up(
        Loading(**picked(arguments, *Loading._fields)),
        scorer=arguments.scorer and load_object(arguments.scorer, "--scorer"),
        prices=prices(arguments),
        **picked(arguments, "agent", "prompts", "escalate_to"),
        **models,
    )
    return Benchmark(
        source=arguments.tasks,
        plan=setup.plan(**picked(arguments, *(each.name for each in fields(Plan)))),
        setup=setup,
        say=note,
        **picked(
            arguments, "columns", "server", "langsmith", "concurrency", "cost_budget", "min_solved", "reuse"
        ),
    )
