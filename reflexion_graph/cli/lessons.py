"""`reflexion lessons`: read and curate the lessons."""

from argparse import Namespace
from functools import partial
from pathlib import Path

from reflexion_graph.cli.options import (
    Commands,
    add_database_flag,
    add_force_flag,
    add_model_flags,
    add_output_flags,
)


def add_parser(commands: Commands) -> None:
    actions = commands.add_parser(
        "lessons", help="read and curate lessons from earlier tasks"
    ).add_subparsers(dest="action", metavar="ACTION", required=True)
    parsers = {}
    for name, summary in {
        "list": "list the lessons, with how often each was used and its measured effect",
        "show": "show one lesson, and the tasks that it came from",
        "add": "add a lesson of your own",
        "edit": "reword, retire or restore a lesson",
        "remove": "delete a lesson for good",
        "export": "write the lessons as YAML",
        "import": "add and update lessons from such a file",
        "consolidate": "have the model add, edit, merge and flag lessons over recent runs",
    }.items():
        parsers[name] = parser = actions.add_parser(name, help=summary)
        parser.add_argument(
            "--lessons", default="default", metavar="NAME", help="the namespace (default: default)"
        )
        add_output_flags(parser)
        add_database_flag(parser)
        parser.set_defaults(run=run)
        if name in ("show", "edit", "remove"):
            parser.add_argument("id", metavar="ID", help="as `reflexion lessons list` shows it")
    parsers["add"].add_argument("text", metavar="TEXT", help="a sentence or two")
    parsers["edit"].add_argument("text", nargs="?", metavar="TEXT", help="the new wording")
    status = parsers["edit"].add_mutually_exclusive_group()
    change = partial(status.add_argument, dest="status", action="store_const")
    change("--retire", const="retired", help="stop using it, and keep it")
    change("--restore", const="active", help="use it again, and restart its measurement")
    parsers["export"].add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="where the lessons go (default: standard output)"
    )
    parsers["import"].add_argument("file", type=Path, metavar="FILE", help="YAML, as `export` writes it")
    parsers["consolidate"].add_argument(
        "--preview",
        "--dry-run",
        action="store_true",
        help="call the model and show its changes, but do not apply them",
    )
    parsers["consolidate"].add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="preview, and save the changes for `lessons import`"
    )
    add_force_flag(parsers["export"])
    add_force_flag(parsers["consolidate"])
    add_model_flags(parsers["consolidate"])


async def run(arguments: Namespace) -> int:
    from reflexion_graph.cli import stored_lessons
    from reflexion_graph.engine.storage.opening import open_database
    from reflexion_graph.memory.lessons.store import LessonStore

    async with open_database(arguments.database) as database:
        action = getattr(stored_lessons, f"{arguments.action}_lessons")
        await action(arguments, LessonStore(database.store, arguments.lessons))
    return 0
