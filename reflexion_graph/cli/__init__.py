"""The `reflexion` command. Modules here import LangGraph only when a command runs, so `--help` is quick."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from reflexion_graph.cli.exits import INTERRUPTED, explain, status_for
from reflexion_graph.cli.parser import Parser
from reflexion_graph.engine.user_code import users_line

# Each is a module of this package. To remove a command, delete its file and its name here.
COMMANDS = (
    "new",
    "code",
    "fix",
    "ask",
    "write",
    "play",
    "bench",
    "compare",
    "learn",
    "audit",
    "runs",
    "lessons",
    "export",
)


class _Version(argparse.Action):
    """Looks the version up only when asked, because that is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"reflexion {version('reflexion-graph')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="reflexion",
        description="A model attempts a task, is told what failed, reflects and tries again.",
        epilog="Exit status: 0 passed, 1 ended without passing, 2 bad input, 3 an error, 4 paused.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name in COMMANDS:
        import_module(f"{__name__}.{name}").add_parser(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)

    import asyncio

    from reflexion_graph.cli.env_file import env_file
    from reflexion_graph.experiments.runner.user_imports import user_imports

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For a terminal that is not UTF-8.

    try:
        with env_file(), user_imports():
            status: int = asyncio.run(arguments.run(arguments))
    except KeyboardInterrupt:
        return INTERRUPTED
    except (Exception, SystemExit) as error:
        # From the user's code, neither of these may end the command as if it had passed.
        if isinstance(error, BrokenPipeError) and not users_line(error):
            return 0
        if isinstance(error, SystemExit) and not users_line(error):
            raise
        print(f"reflexion: {explain(error)}", file=sys.stderr)
        return status_for(error)
    return status
