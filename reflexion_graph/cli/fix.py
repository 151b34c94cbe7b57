"""`reflexion fix`: edit a project's files until its own check passes."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reflexion_graph.cli.exits import PASSED
from reflexion_graph.cli.options import Commands, add_run_flags, add_sandbox_flags, at_least, picked
from reflexion_graph.engine.text import clip

if TYPE_CHECKING:
    from reflexion_graph.tasks.fix.check import Check


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("fix", help="edit files until your own check passes")
    add = parser.add_argument
    add(
        "paths",
        nargs="*",
        metavar="PATH",
        help="the files or folders that may change (default: all but tests and configuration)",
    )
    add(
        "--check", required=True, metavar="COMMAND", help="a shell command that exits with 0 when all is well"
    )
    add("--task", metavar="TEXT", help="a description of what is wrong, or of the change that you want")
    add(
        "--apply",
        action="store_true",
        help="change your files if the check passes (default: only print the diff)",
    )
    add(
        "--source-limit",
        type=at_least(1_000),
        metavar="N",
        help="about how many characters of tests and source the first request holds (default: 24000)",
    )
    add_sandbox_flags(parser, 300, "one run of the check")
    add_run_flags(parser)
    parser.set_defaults(run=run)


async def run(arguments: Namespace) -> int:
    from reflexion_graph.cli.display import note, print_json, progress, show_section
    from reflexion_graph.cli.running import start
    from reflexion_graph.engine.models.usage import total
    from reflexion_graph.engine.runtime.driver import blocking
    from reflexion_graph.prompts import DEFAULTS, fill, load_prompts
    from reflexion_graph.tasks.fix.evaluator import run_before_edits

    prompts = DEFAULTS | load_prompts(arguments.prompts)
    options = picked(arguments, "check", "apply", "timeout", "unconfined", "source_limit")
    options |= {"paths": arguments.paths or None, "folder": str(Path.cwd())}
    check = _check(options)
    scope = check.scope
    fingerprints = scope.fingerprints()
    has_files = any(any((scope.root / each).iterdir()) for each in scope.folders)
    if arguments.paths and has_files and not fingerprints:
        raise ValueError("There is no file to edit. Tests in a folder are left out unless you name them.")
    note("Running the check in a copy of the project")
    before, baseline = await blocking(lambda: run_before_edits(check, trace=True))
    if before.left_out:
        note(f"Too large to copy, so the check ran without: {', '.join(before.left_out)}", "yellow")
    if before.ran_no_tests:
        raise ValueError(
            f"The check cannot start or runs no test: {clip(before.output, 400) or before.problem}"
        )
    if not before.problem:
        note("The check passes already, so there is nothing to fix.", "bold")
        if arguments.json:
            empty: dict[str, Any] = {"answer": "", "details": {}, "reflections": [], "trials": []}
            print_json({"run_id": None, "status": "passed", **empty, "usage": total()})
        return PASSED
    show_section(progress, before.problem, clip(before.summary, 2_000))
    wanted = arguments.task or prompts["fix_default"]
    prompt = fill(prompts["fix"], task=wanted, command=check.command, output=before.failure)
    task = {"prompt": prompt, "data": {"fix_suspects": before.suspects}}
    return await start(
        arguments, task, **options, root=str(scope.root), fingerprints=fingerprints, baseline=baseline
    )


def _check(options: dict[str, Any]) -> "Check":
    from reflexion_graph.tasks.fix.check import Check
    from reflexion_graph.tasks.fix.scope import Scope

    tests = options.get("baseline", {}).get("test_files", ())
    scope = Scope.of(options["paths"], Path(options["folder"]), options["check"], tests)
    return Check(options["check"], scope, options["timeout"], unconfined=options["unconfined"])


def parts(options: dict[str, Any]) -> dict[str, Any]:
    """The actor and the evaluator of a new or a resumed run."""
    from reflexion_graph.tasks.fix.actor import SOURCE_LIMIT, editor
    from reflexion_graph.tasks.fix.evaluator import check_evaluator

    check = _check(options)
    return {
        "actor": editor(check.scope, options.get("source_limit") or SOURCE_LIMIT),
        "evaluator": check_evaluator(check, options.get("baseline")),
    }


def printed(values: dict[str, Any]) -> str:
    """What goes to standard output: a diff or nothing, never a reply that could not be applied."""
    return str(values["answer"]) if values["details"].get("changes") else ""


def conclude(options: dict[str, Any], values: dict[str, Any]) -> None:
    """With `--apply`, write the edits of a run that passed."""
    from reflexion_graph.cli.display import note
    from reflexion_graph.tasks.fix.files import apply_changes

    if options["apply"] and values["status"] == "passed":
        apply_changes(Path(options["root"]), values["details"]["changes"], options["fingerprints"])
        note(f"Changed {', '.join(values['details']['changes'])}")
    elif options["apply"]:
        note("The check never passed, so no file was changed.")
