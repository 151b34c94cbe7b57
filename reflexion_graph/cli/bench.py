"""`reflexion bench`: does reflection pay on these tasks, for the same money?"""

from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from reflexion_graph.cli import exits
from reflexion_graph.cli.options import (
    Commands,
    add_model_flags,
    add_output_flags,
    add_sandbox_flags,
    add_trial_flags,
    at_least,
    picked,
)


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("bench", help="compare reflecting with retrying, on your tasks")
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
    add(
        "--strategies",
        default="single,retry,feedback,reflexion",
        metavar="A,B",
        help="also self-refine, no-self-tests, no-reflection, lessons, lats, beam (default: %(default)s)",
    )
    add("--limit", type=at_least(1), metavar="N", help="use a random sample of N tasks")
    add("--seed", type=int, default=0, metavar="N", help="for the sample and its order (default: 0)")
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
        help="check the tasks and print the most calls that the run can make",
    )
    add(
        "--no-oracle",
        dest="oracle",
        action="store_false",
        help="let a judge, not the answer, steer questions",
    )
    add("--react", action="store_true", help="answer questions by searching their passages with ReAct")
    add_trial_flags(add)
    add_sandbox_flags(parser, 10, "the visible tests of one attempt")
    add_output_flags(parser)
    add_model_flags(parser)
    parser.set_defaults(run=run, temperature=0.7, max_trials=3)


async def run(arguments: Namespace) -> int:
    import asyncio

    from rich.progress import MofNCompleteColumn, Progress, TaskID

    from reflexion_graph.bench.benchmark import Benchmark
    from reflexion_graph.bench.plan import Plan
    from reflexion_graph.bench.strategies import strategy_names
    from reflexion_graph.cli.display import note, print_json, progress
    from reflexion_graph.cli.models import flagged_models, warm_up
    from reflexion_graph.prompts import load_prompts

    if not (arguments.out or arguments.dry_run):
        raise ValueError("Name a folder for the results with --out DIR.")
    arguments.strategies = strategy_names(arguments.strategies)
    plan = Plan(**picked(arguments, *(each.name for each in fields(Plan))))
    models = {} if arguments.dry_run or arguments.server else flagged_models(arguments)
    if arguments.server:
        note("The server's own model, temperature and sandbox apply, whatever the flags say.")
    benchmark = Benchmark(
        arguments.tasks,
        plan,
        models,
        load_prompts(arguments.prompts),
        server=arguments.server,
        langsmith=arguments.langsmith,
    )
    if arguments.dry_run:
        tasks, calls = len(benchmark.tasks), benchmark.most_calls()
        if arguments.json:
            print_json({"tasks": tasks, "most_calls": calls})
        else:
            print(f"{tasks} tasks: at most {calls} model calls.")
        return 0

    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=progress)
    stages: dict[str, TaskID] = {}

    def advance(stage: str, done: int, count: int) -> None:
        if not stages:  # The folder has been accepted.
            warm_up(models)
            bar.start()
        if stage not in stages:
            stages[stage] = bar.add_task(stage)
        bar.update(stages[stage], completed=done, total=count)

    try:
        try:
            summary = await benchmark.run(arguments.out, arguments.concurrency, advance)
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
    print_json(summary) if arguments.json else _show(summary)
    if summary["warning"]:
        note(summary["warning"], "yellow")
    note(f"The report: {arguments.out / 'report.html'}")
    return 0


def _show(summary: dict[str, Any]) -> None:
    from reflexion_graph.cli.display import print_table

    print_table(
        ("Strategy", "Solved", "Calls", "Tokens", "Unscored", "Faults", "False passes", "False failures"),
        (
            (
                name,
                f"{each['solved']} of {each['tasks']}",
                each["usage"]["calls"],
                _tokens(each["usage"]),
                each["unscored"],
                each["faults"],
                each["audit"]["false_passes"],
                each["audit"]["false_failures"],
            )
            for name, each in summary["strategies"].items()
        ),
    )
    if summary["comparisons"]:
        print()
        print_table(
            ("Strategy", "Baseline", "Equal", "Solved", "Points", "95% interval", "Verdict"),
            (
                (
                    each["strategy"],
                    each["baseline"],
                    each["matched"],
                    "{:g} against {:g}".format(*each["solved"]),
                    f"{100 * each['difference']:+.1f}",
                    " to ".join(f"{100 * end:+.1f}" for end in each["interval"]),
                    each["verdict"],
                )
                for each in summary["comparisons"]
            ),
        )
    print(f"\n{summary['verdict']}")


def _tokens(usage: dict[str, Any]) -> str:
    counts = usage["input_tokens"], usage["output_tokens"]
    return "unknown" if None in counts else f"{sum(counts):,}"
