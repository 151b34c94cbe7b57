"""`reflexion bench`: compare strategies on the user's tasks, and recommend one."""

from argparse import BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any

from reflexion_graph.cli import exits
from reflexion_graph.cli.experiment_options import (
    Terminal,
    add_agent_flags,
    add_experiment_flags,
    agent_arguments,
)
from reflexion_graph.cli.options import Commands, at_least, picked


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("bench", help="compare strategies on your tasks, and recommend one")
    add_agent_flags(parser)
    add = parser.add_argument
    add(
        "--strategies",
        metavar="A,B",
        help="schedules such as rethink or reflect+escalate, or self-refine, no-self-tests, lessons, "
        "lats, beam (default: single,retry,feedback,reflexion; with --escalate-to, also escalate,strong)",
    )
    add("--playbook", type=Path, metavar="FILE", help="a Markdown file that the actor reads in every request")
    add("--worth", type=float, metavar="DOLLARS", help="what one solved task is worth to you")
    add("--by", metavar="COLUMN", help="also report each value of this column")
    add("--min-solved", type=float, metavar="SHARE", help="exit with 1 below this share, such as 0.9")
    add("--repeats", type=at_least(1), default=1, metavar="N", help="runs of each task (default: 1)")
    add("--learn", type=at_least(1), metavar="N", help="tasks that `lessons` learns on (default: a third)")
    add(
        "--server",
        metavar="URL",
        help="run the tasks on an Agent Protocol server that serves our `bench` graph",
    )
    add(
        "--langsmith",
        action=BooleanOptionalAction,
        help="upload each strategy as a LangSmith experiment (default: only while tracing is on)",
    )
    add_experiment_flags(parser)
    parser.set_defaults(run=run)


async def run(arguments: Namespace) -> int:
    from reflexion_graph.cli.bench_output import show_summary
    from reflexion_graph.cli.display import note
    from reflexion_graph.experiments.bench.benchmark import Benchmark
    from reflexion_graph.experiments.bench.plan import plan_for
    from reflexion_graph.experiments.runner.arguments import measured_agent

    terminal = Terminal(arguments)
    if arguments.server:
        note("The server's own model, temperature and sandbox apply, whatever the flags say.")
        arguments.base_url = None
    given = agent_arguments(arguments)
    if arguments.server:
        given |= dict.fromkeys(("model", "reflector_model", "judge_model"))
    agent = measured_agent(arguments.agent, playbook=arguments.playbook, **given)
    benchmark = Benchmark(
        source=arguments.tasks,
        plan=plan_for(agent, **picked(arguments, "strategies", "limit", "seed", "repeats", "learn")),
        agent=agent,
        execution=terminal.execution,
        **picked(arguments, "out", "columns", "server", "langsmith", "min_solved", "worth", "by"),
    )
    if arguments.dry_run:
        return terminal.show_estimate(benchmark.estimate())
    return await terminal.run(benchmark.run, show_summary, _status, lambda: agent.models.loaded)


def _status(summary: dict[str, Any]) -> int:
    from reflexion_graph.cli.display import note

    if gate := summary["gate"]:
        outcome, style = ("reaches", "green") if gate["passed"] else ("is below", "red")
        share = f"{gate['solved']:.1%} {summary['truth']['label']}"
        note(f"{gate['strategy']}: {share}, which {outcome} {gate['min_solved']:.1%}.", style)
    return exits.NOT_PASSED if summary["out_of_budget"] or (gate and not gate["passed"]) else exits.PASSED
