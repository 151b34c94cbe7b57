"""`reflexion write`: a draft that meets a rubric."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from reflexion_graph.cli.options import (
    Commands,
    add_force_flag,
    add_run_flags,
    picked,
    text_or_file,
    writable,
)


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("write", help="write a text that meets a rubric")
    add = parser.add_argument
    add("prompt", metavar="PROMPT", help="what to write: a file, the text itself, or - for standard input")
    add(
        "--rubric",
        action="append",
        default=[],
        metavar="TEXT_OR_FILE",
        help="criteria, one in each line or table row; may be repeated",
    )
    add(
        "--hide-rubric",
        action="store_true",
        help="do not show the rubric to the writer, who then learns it from feedback",
    )
    add("--human", action="store_true", help="ask you to approve each draft that meets the rubric")
    add("-o", "--output", type=Path, metavar="FILE", help="also write the best attempt here")
    add_force_flag(parser)
    add_run_flags(parser)
    parser.set_defaults(run=run)


async def run(arguments: Namespace) -> int:
    from reflexion_graph.cli.running import start
    from reflexion_graph.evaluators.criteria import read_criteria

    if not (arguments.rubric or arguments.human):
        raise ValueError("Say what a good draft is with --rubric, or judge it yourself with --human.")
    criteria = [criterion for each in arguments.rubric for criterion in read_criteria(text_or_file(each))]
    task = {"prompt": text_or_file(arguments.prompt), "data": {"rubric": criteria}}
    output = writable(arguments.output, arguments.prompt, *arguments.rubric, force=arguments.force)
    options = picked(arguments, "hide_rubric", "human")
    return await start(arguments, task, rubric=criteria, output=output, **options)


def parts(options: dict[str, Any]) -> dict[str, Any]:
    from reflexion_graph import all_of, human, rubric
    from reflexion_graph.cli.models import judge_model
    from reflexion_graph.tasks.writing.actor import write_text

    checks = [rubric(options["rubric"], model=judge_model(options))] if options["rubric"] else []
    if options["human"]:
        checks.append(human())
    return {
        "actor": write_text(show_rubric=not options.get("hide_rubric")),
        "evaluator": all_of(*checks),
    }
