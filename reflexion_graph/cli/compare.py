"""`reflexion compare`: tell whether a new version of an agent is better or worse than the old one."""

from argparse import Namespace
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

MOST_CAUSES = 5
MOST_IDS = 10  # Of the fixed tasks, and of the broken ones. The report has them all.


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "compare", help="tell whether a new version of your agent is better or worse"
    )
    add_agent_flags(parser, several=True)
    add = parser.add_argument
    add(
        "--playbook",
        type=Path,
        action="append",
        metavar="FILE",
        help="compare one agent without and with this playbook; give it again for a further version",
    )
    add(
        "--max-drop",
        type=float,
        default=0.1,
        metavar="RATE",
        help="exit with 1 if a later version solves this much less, proven or not (default: 0.1)",
    )
    add("--by", metavar="COLUMN", help="also report each value of this column")
    add("--repeats", type=at_least(1), default=1, metavar="N", help="runs of each task (default: 1)")
    add_experiment_flags(parser)
    parser.set_defaults(run=run)


async def run(arguments: Namespace) -> int:
    from reflexion_graph.experiments.compare.comparison import AgentComparison
    from reflexion_graph.experiments.compare.versions import names_for, versions_of
    from reflexion_graph.experiments.runner.sampling import Sampling

    terminal = Terminal(arguments)
    spellings = arguments.agent or []
    agents = dict(zip(names_for(spellings), spellings, strict=True)) or {"agent": None}
    versions = versions_of(agents, arguments.playbook or [], **agent_arguments(arguments))
    comparison = AgentComparison(
        source=arguments.tasks,
        versions=versions,
        sampling=Sampling(**picked(arguments, "limit", "seed", "repeats")),
        execution=terminal.execution,
        **picked(arguments, "columns", "by", "max_drop"),
    )
    if arguments.dry_run:
        return terminal.show_estimate(comparison.estimate())
    return await terminal.run(
        lambda: comparison.run(arguments.out),
        _show,
        _status,
        lambda: {name: list(agent.models.loaded.values()) for name, agent in versions.agents.items()},
    )


def _status(summary: dict[str, Any]) -> int:
    from reflexion_graph.cli.display import note

    for reason in summary["gate"]["reasons"]:
        note(f"The gate fails. {reason}", "red")
    return exits.PASSED if summary["gate"]["passed"] else exits.NOT_PASSED


def _show(summary: dict[str, Any]) -> None:
    from reflexion_graph.cli.display import output, print_table
    from reflexion_graph.engine.text import dollars, printable
    from reflexion_graph.experiments.compare.failures import NO_REASON
    from reflexion_graph.experiments.report.formatting import duration, gist, number, percent

    for warning in summary["warnings"]:
        output.print(printable(f"{warning}\n"), style="yellow")
    label = summary["truth"]["label"].capitalize()
    rows = [
        [
            name,
            f"{number(each['solved'])} of {each['tasks']:,}",
            "unknown" if each["cost"] is None else dollars(each["cost"]),
            "unknown" if each["tokens"] is None else f"{each['tokens']:,.0f}",
            duration(each["latency"]["median"]),
        ]
        for name, each in summary["agents"].items()
    ]
    print_table(["Version", label, "Cost a task", "Tokens a task", "Median time"], rows)
    if summary["by"]:
        rows = [
            [
                gist(value, 40),
                group["tasks"],
                *(percent(each / group["tasks"]) for each in group["solved"].values()),
            ]
            for value, group in summary["by"]["values"].items()
        ]
        print()
        print_table([summary["by"]["column"], "Tasks", *summary["agents"]], rows)
    if causes := summary["failures"][:MOST_CAUSES]:
        rows = [[gist(each["feedback"], 70) or NO_REASON, *each["counts"].values()] for each in causes]
        print()
        print_table(["Failed runs by cause", *summary["agents"]], rows)
    lines = [""]
    for each in summary["comparisons"]:
        lines.append(f"{each['strategy']} fixed {_tasks(each['fixed'])}, and broke {_tasks(each['broke'])}.")
    lines += [each["rise"] for each in summary["comparisons"] if each["rise"]]
    lines += [summary["truth"]["text"], "", f"{summary['verdict']} {summary['next_step']}"]
    output.print(printable("\n".join(lines)))


def _tasks(ids: list[str]) -> str:
    from reflexion_graph.experiments.report.formatting import counted, gist

    if not ids:
        return "no task"
    shown = [gist(each, 40) for each in ids[:MOST_IDS]]
    if len(ids) > MOST_IDS:
        shown.append("...")
    return f"{counted(len(ids), 'task')} ({', '.join(shown)})"
