"""`reflexion runs`: the runs that the command line has stored, and the report on an agent's log."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from shlex import quote

from reflexion_graph.cli.options import (
    RECORDED_RUNS,
    Commands,
    add_connection_flags,
    add_database_flag,
    add_force_flag,
    add_model_flags,
    add_output_flags,
    add_playbook_flag,
    add_price_flag,
    add_source_flags,
    at_least,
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

    _add_report_flags(
        actions.add_parser("report", help="what changed in an agent's runs, what fails, and why")
    )


def _add_report_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("log", metavar="LOG", help=RECORDED_RUNS)
    add("-o", "--out", "--output", metavar="FILE.html", help="also write a page, with the conversations")
    add_source_flags(parser)
    add_force_flag(parser)
    add_output_flags(parser)
    add = parser.add_argument_group("diagnosis").add_argument
    add("--model", metavar="NAME", help="have this model read the failed runs, and group them by meaning")
    add_connection_flags(add)
    add_price_flag(add)
    add("--prompts", type=Path, metavar="FOLDER", help="a folder of NAME.md files that replace the prompts")
    add("--limit", type=at_least(1), metavar="N", help="read a random N of the failed runs (default: 200)")
    add("--seed", type=at_least(0), metavar="N", help="for that sample (default: 0)")
    add("--concurrency", type=at_least(1), default=4, metavar="N", help="calls at a time (default: 4)")
    add(
        "--cost-budget", type=float, metavar="DOLLARS", help="stop, ready to resume, once all calls cost this"
    )
    add("--dry-run", action="store_true", help="check the input, and print what the diagnosis may take")
    parser.set_defaults(run=report, reuse=False)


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
    from reflexion_graph.cli import log_output

    return await log_output.report(arguments)
