"""`reflexion code`: code that passes tests."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reflexion_graph.cli.options import (
    Commands,
    add_force_flag,
    add_run_flags,
    add_sandbox_flags,
    picked,
    text_or_file,
    writable,
)
from reflexion_graph.engine.text import clip, read_text

if TYPE_CHECKING:
    from reflexion_graph.tasks.code.language import Language

_FLAGS = ("language", "timeout", "examples", "self_tests", "trace", "explain", "unconfined")


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("code", help="write code that passes tests")
    add = parser.add_argument
    add("spec", metavar="SPEC", help="what to write: a file, the text itself, or - for standard input")
    add(
        "--tests",
        type=Path,
        metavar="FILE",
        help="a file of assert statements or pytest tests (default: the model writes its own tests)",
    )
    add("--hide-tests", action="store_true", help="do not show the model the tests, only their failures")
    add("-o", "--output", type=Path, metavar="FILE", help="also write the best attempt to this file")
    add_force_flag(parser)
    add(
        "--language",
        default="python",
        metavar="NAME",
        help="the language to write: python (the default) or rust",
    )
    add(
        "--no-examples",
        dest="examples",
        action="store_false",
        help="do not read tests from the examples in SPEC",
    )
    add("--no-self-tests", dest="self_tests", action="store_false", help="do not have the model write tests")
    add("--trace", action="store_true", help="put the lines that a failing Python test ran in the feedback")
    add(
        "--explain",
        action="store_true",
        help="if there is nothing to test against, have the model explain the code and judge the explanation",
    )
    add_sandbox_flags(parser, 10, "the CPU time of one attempt's tests")
    add_run_flags(parser)
    parser.set_defaults(run=run)


async def run(arguments: Namespace) -> int:
    from reflexion_graph.cli.running import start

    if arguments.hide_tests and not arguments.tests:
        raise ValueError("--hide-tests needs tests to hide. Name them with --tests FILE.")
    prompt = text_or_file(arguments.spec)
    tests = read_text(arguments.tests) if arguments.tests else None
    options = picked(arguments, *_FLAGS)
    options["output"] = writable(arguments.output, arguments.spec, arguments.tests, force=arguments.force)
    options["tests_file"] = arguments.tests and str(arguments.tests.absolute())
    language = _language(options)
    if tests is not None:
        _try_tests(tests, language, arguments)
    # Every role can read the task, so hidden tests are stored with the evaluator's options.
    hidden = tests if arguments.hide_tests else None
    task = {"prompt": prompt, "data": {"tests": tests} if tests and not hidden else {}}
    return await start(arguments, task, hidden_tests=hidden, **options)


def _try_tests(tests: str, language: "Language", arguments: Namespace) -> None:
    """The run would find bad tests too, but only once it is stored and its model is loaded."""
    from reflexion_graph.tasks.code.language import RunOptions

    try:
        language.check(tests)
        language.rehearse(tests, RunOptions(arguments.timeout, arguments.trace, arguments.unconfined))
    except ValueError as error:
        raise ValueError(f"{arguments.tests}: {error}") from None


def _language(options: dict[str, Any]) -> "Language":
    from reflexion_graph.tasks.code.registry import for_test_file, language_named

    language, output = language_named(options["language"]), options.get("output")
    if tests := options.get("tests_file"):
        return for_test_file(language, Path(tests), Path(output) if output else None)
    return language


def parts(options: dict[str, Any]) -> dict[str, Any]:
    """The actor and the evaluator of a new or a resumed run."""
    from reflexion_graph import code_tests, write_code
    from reflexion_graph.cli.display import progress, show_section

    hidden = options.get("hidden_tests")
    settings: dict[str, Any] = {name: options[name] for name in _FLAGS}
    settings["language"] = _language(options)
    evaluator = code_tests(hidden, **settings)
    if hidden:
        title = "Hidden tests: the model is not shown these, only the ones that fail"
        show_section(progress, title, clip(hidden.strip(), 1_500))
    return {"actor": write_code(options["language"]), "evaluator": evaluator}
