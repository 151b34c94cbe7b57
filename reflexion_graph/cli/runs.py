"""`reflexion runs`: the stored runs."""

from argparse import BooleanOptionalAction, Namespace

from reflexion_graph.cli.options import Commands, add_database_flag, add_model_flags, add_output_flags


def add_parser(commands: Commands) -> None:
    actions = commands.add_parser("runs", help="list, show, resume or delete stored runs").add_subparsers(
        dest="action", metavar="ACTION", required=True
    )
    for name, summary in {
        "list": "the stored runs, newest first",
        "show": "every trial of a run",
        "resume": "continue a run, repeating no finished model call",
        "delete": "remove a run and its checkpoints",
    }.items():
        parser = actions.add_parser(name, help=summary)
        add_output_flags(parser)
        add_database_flag(parser)
        parser.set_defaults(run=run)
        if name != "list":
            parser.add_argument("run_id", metavar="ID", help='a run\'s ID, the start of one, or "last"')
        if name == "resume":
            parser.add_argument(
                "--reflection", metavar="TEXT", help="replace the reflection that the run paused on"
            )
            parser.add_argument(
                "--verdict", metavar="TEXT", help='for a draft that awaits you: "yes", or feedback'
            )
            parser.add_argument(
                "--pause",
                action=BooleanOptionalAction,
                help="stop before each further trial (default: as the run was started)",
            )
            add_model_flags(parser, whole_run=True)


async def run(arguments: Namespace) -> int:
    from reflexion_graph.cli import stored_runs
    from reflexion_graph.storage.opening import open_database

    async with open_database(arguments.database) as database:
        status: int = await getattr(stored_runs, f"{arguments.action}_runs")(arguments, database)
    return status
