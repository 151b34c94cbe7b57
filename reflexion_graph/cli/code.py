"""`reflexion code`: code that passes tests."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from reflexion_graph.cli.options import (
    Commands,
    add_run_flags,
    add_sandbox_flags,
    picked,
    text_or_file,
    writable,
)
from reflexion_graph.text import clip, read_text

_FLAGS = ("language", "timeout", "examples", "self_tests", "trace", "explain", "unconfined")


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("code", help="write code that passes tests")
    add = parser.add_argument
    add("spec", metavar="SPEC", help="what to write: a file, the text itself, or - for standard input")
    add(
        "--tests",
        type=Path,
        metavar="FILE",
        help="asserts or a pytest file (default: the model writes its own)",
    )
    add("--hide-tests", action="store_true", help="do not show the model the tests, only their failures")
    add("-o", "--output", type=Path, metavar="FILE", help="also write the best attempt here")
    add("--language", default="python", metavar="NAME", help="python (the default) or rust")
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
        help="with nothing to test against, judge a line-by-line explanation",
    )
    add_sandbox_flags(parser, 10, "all the tests of one attempt")
    add_run_flags(parser)
    parser.set_defaults(run=run)


async def run(arguments: Namespace) -> int:
    from reflexion_graph.cli.running import start
    from reflexion_graph.tasks.code.languages import language_named

    if arguments.hide_tests and not arguments.tests:
        raise ValueError("--hide-tests needs tests to hide. Name them with --tests FILE.")
    language, tests = language_named(arguments.language), None
    prompt = text_or_file(arguments.spec)
    if arguments.tests:
        tests = read_text(arguments.tests)
        try:
            language.check(tests)
        except ValueError as error:
            raise ValueError(f"{arguments.tests}: {error}") from None
    output = writable(arguments.output, arguments.spec, arguments.tests)
    # Every role can read the task, so hidden tests are stored with the evaluator's options.
    hidden = tests if arguments.hide_tests else None
    task = {"prompt": prompt, "data": {"tests": tests} if tests and not hidden else {}}
    return await start(arguments, task, output=output, hidden_tests=hidden, **picked(arguments, *_FLAGS))


def parts(options: dict[str, Any]) -> dict[str, Any]:
    from reflexion_graph import code_tests, write_code
    from reflexion_graph.cli.display import progress, show_section

    hidden = options.get("hidden_tests")
    evaluator = code_tests(hidden, **{name: options[name] for name in _FLAGS})
    if hidden:
        title = "Hidden tests: the model is not shown these, only the ones that fail"
        show_section(progress, title, clip(hidden.strip(), 1_500))
    return {"actor": write_code(options["language"]), "evaluator": evaluator}
