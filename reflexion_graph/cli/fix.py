"""`reflexion fix`: edit a project's files until its own check passes."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from reflexion_graph.cli.exits import PASSED
from reflexion_graph.cli.options import Commands, add_run_flags, add_sandbox_flags, picked
from reflexion_graph.text import clip


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("fix", help="edit files until your own check passes")
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="the files or folders that may change")
    add(
        "--check", required=True, metavar="COMMAND", help="a shell command that exits with 0 when all is well"
    )
    add("--task", metavar="TEXT", help="what is wrong or wanted")
    add(
        "--apply",
        action="store_true",
        help="change your files if the check passes (default: only print the diff)",
    )
    add_sandbox_flags(parser, 300, "one run of the check")
    add_run_flags(parser)
    parser.set_defaults(run=run)


async def run(arguments: Namespace) -> int:
    from reflexion_graph.cli.display import note, print_json, progress, show_section
    from reflexion_graph.cli.running import start
    from reflexion_graph.prompts import DEFAULTS, fill, load_prompts
    from reflexion_graph.runtime.driver import blocking
    from reflexion_graph.runtime.meter import total
    from reflexion_graph.tasks.fix.evaluator import OUTPUT_LIMIT, prepare_check
    from reflexion_graph.tasks.fix.files import fingerprint

    prompts = DEFAULTS | load_prompts(arguments.prompts)
    check = prepare_check(
        arguments.check, arguments.paths, Path.cwd(), arguments.timeout, arguments.unconfined
    )
    fingerprints = {name: fingerprint(check.root / name) for name in check.editable}
    note("Running the check in a copy of the project")
    before = await blocking(check.run)
    if not before.started:
        raise ValueError(
            f"The check cannot start or runs no test: {clip(before.output, 400) or before.problem}"
        )
    if not before.problem:
        note("The check passes already, so there is nothing to fix.", "bold")
        if arguments.json:
            empty: dict[str, Any] = {"answer": "", "details": {}, "reflections": [], "trials": []}
            print_json({"run_id": None, "status": "passed", **empty, "usage": total()})
        return PASSED
    show_section(progress, before.problem, clip(before.output, 2_000))
    output = clip(before.output, OUTPUT_LIMIT) or before.problem
    prompt = fill(
        prompts["fix"], task=arguments.task or prompts["fix_default"], command=check.command, output=output
    )
    return await start(
        arguments,
        {"prompt": prompt},
        paths=[str(check.root / name) for name in check.editable],
        root=str(check.root),
        fingerprints=fingerprints,
        folder=str(check.folder),
        **picked(arguments, "check", "apply", "timeout", "unconfined"),
    )


def parts(options: dict[str, Any]) -> dict[str, Any]:
    from reflexion_graph import command_check, edit_files

    paths, folder = options["paths"], options["folder"]
    limits = {"timeout": options["timeout"], "unconfined": options["unconfined"]}
    return {
        "actor": edit_files(paths, folder=folder),
        "evaluator": command_check(options["check"], paths, folder=folder, **limits),
    }


def printed(values: dict[str, Any]) -> str:
    """Standard output holds a diff or nothing."""
    return str(values["answer"]) if values["details"].get("changes") else ""


def conclude(options: dict[str, Any], values: dict[str, Any]) -> None:
    from reflexion_graph.cli.display import note
    from reflexion_graph.tasks.fix.files import apply_changes

    if options["apply"] and values["status"] == "passed":
        apply_changes(Path(options["root"]), values["details"]["changes"], options["fingerprints"])
        note(f"Changed {', '.join(values['details']['changes'])}")
    elif options["apply"]:
        note("The check never passed, so no file was changed.")
