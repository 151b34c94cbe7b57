"""`reflexion runs`: the runs that the command line has stored, and the report on an agent's log."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from shlex import quote

from reflexion_graph.cli.options import (
    Commands,
    add_database_flag,
    add_force_flag,
    add_model_flags,
    add_output_flags,
    add_playbook_flag,
)


def add_parser(commands: Commands) -> None:
    runs = commands.add_parser("runs", help="list, show, resume or delete stored runs, or report on a log")
    actions = runs.add_subparsers(dest="action", metavar="ACTION", required=True)

    def stored_runs_action(name: str, summary: str) -> ArgumentParser:
        parser = actions.add_parser(name, help=summary)
        add_output_flags(parser)
        add_database_flag(parser)
        parser.set_defaults(run=run)
        return parser

    listing = stored_runs_action("list", "the stored runs, newest first")
    listing.add_argument("log", nargs="?", help=SUPPRESS)  # Only to point its user to `report`.
    show = stored_runs_action("show", "every trial of a run")
    resume = stored_runs_action("resume", "continue a run, repeating no finished model call")
    delete = stored_runs_action("delete", "remove a run and its checkpoints")
    for parser in (show, resume, delete):
        parser.add_argument("run_id", metavar="ID", help='a run\'s ID, the start of one, or "last"')

    resume.add_argument("--reflection", metavar="TEXT", help="replace the reflection that the run paused on")
    resume.add_argument("--verdict", metavar="TEXT", help='for a draft that awaits you: "yes", or feedback')
    resume.add_argument(
        "--pause",
        action=BooleanOptionalAction,
        help="stop before each further trial (default: as the run was started)",
    )
    add_playbook_flag(resume.add_argument)
    add_model_flags(resume, whole_run=True)

    on_a_log = actions.add_parser("report", help="what fails most in an agent's log, why, and what it costs")
    on_a_log.add_argument("log", metavar="LOG", help="a file that log= wrote")
    on_a_log.add_argument(
        "-o", "--out", "--output", metavar="FILE.html", help="also write a page, with the attempts"
    )
    add_force_flag(on_a_log)
    add_output_flags(on_a_log)
    on_a_log.set_defaults(run=report)


async def run(arguments: Namespace) -> int:
    from reflexion_graph.cli import stored_runs
    from reflexion_graph.engine.storage.opening import open_database

    _refuse_a_log(arguments)
    async with open_database(arguments.database) as database:
        status: int = await getattr(stored_runs, f"{arguments.action}_runs")(arguments, database)
    return status


def _refuse_a_log(arguments: Namespace) -> None:
    given = arguments.log if arguments.action == "list" else arguments.run_id
    if given and (arguments.action == "list" or Path(given).suffix):  # No ID has a dot.
        raise ValueError(
            f"`runs {arguments.action}` is for the runs that the command line has stored. "
            f"Use `reflexion runs report {quote(given)}` for an agent's log."
        )


async def report(arguments: Namespace) -> int:
    from reflexion_graph.cli.display import note, print_json
    from reflexion_graph.cli.log_output import show_summary
    from reflexion_graph.experiments.runs.api import report_runs

    summary = report_runs(arguments.log, out=arguments.out, force=arguments.force)
    for warning in summary["warnings"]:
        note(warning, "yellow")
    if arguments.json:
        print_json(summary)
    else:
        show_summary(summary)
    if arguments.out:
        note(f"The report: {arguments.out}")
    elif summary["runs"] and not arguments.json:
        note("For a page with the attempts, add -o runs.html.")
    return 0
