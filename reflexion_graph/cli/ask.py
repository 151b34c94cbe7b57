"""`reflexion ask`: an answer, from your documents if you have some."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from reflexion_graph.cli.options import Commands, add_run_flags, at_least, picked, text_or_file


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("ask", help="answer a question, from your documents if you have some")
    add = parser.add_argument
    add("question", metavar="QUESTION", help="the text itself, or - for standard input")
    add(
        "--docs",
        nargs="+",
        action="extend",
        type=Path,
        default=[],
        metavar="PATH",
        help="files or folders of Markdown, text, HTML, PDF, Word (.docx) or JSON Lines",
    )
    add("--expect", metavar="ANSWER", help="the right answer, which only the evaluator sees")
    add("--actor", choices=("cot", "react"), help="chain of thought, or ReAct (the default with --docs)")
    add(
        "--evaluator",
        choices=("exact", "f1", "judge", "critic"),
        help="what checks the answer (default: exact with --expect, else judge)",
    )
    add(
        "--max-steps",
        type=at_least(1),
        default=6,
        metavar="N",
        help="the most steps that ReAct or the critic takes in a trial (default: 6)",
    )
    add_run_flags(parser)
    parser.set_defaults(run=run)


async def run(arguments: Namespace) -> int:
    from reflexion_graph.cli.display import note
    from reflexion_graph.cli.running import start
    from reflexion_graph.tasks.questions.answers import check_reference

    actor = arguments.actor or ("react" if arguments.docs else "cot")
    evaluator = arguments.evaluator or ("judge" if arguments.expect is None else "exact")
    if (evaluator in ("exact", "f1")) != bool((arguments.expect or "").strip()):
        raise ValueError(
            "The evaluators exact and f1 need an answer in --expect, and judge and critic take none."
        )
    if not arguments.docs and (actor == "react" or evaluator == "critic"):
        raise ValueError("ReAct and the critic search documents. Name some with --docs.")
    check_reference(arguments.expect)
    if arguments.expect is None:
        note("There is no --expect, so a model will judge the answer, and it can be wrong.")
    question = text_or_file("-") if arguments.question == "-" else arguments.question
    task = {"prompt": question, "reference": arguments.expect}
    docs = [str(path.absolute()) for path in arguments.docs]
    return await start(
        arguments, task, docs=docs, actor=actor, evaluator=evaluator, **picked(arguments, "max_steps")
    )


def parts(options: dict[str, Any]) -> dict[str, Any]:
    from reflexion_graph import chain_of_thought, critic, exact_match, f1, judge, react
    from reflexion_graph.cli.display import note
    from reflexion_graph.cli.models import judge_model
    from reflexion_graph.tasks.questions.document_files import read_documents
    from reflexion_graph.tasks.questions.library import Library

    library = None
    if options["docs"]:
        texts, skipped = read_documents(options["docs"])
        for line in skipped:
            note(f"Skipped {line}", "yellow")
        library = Library(texts)
    tools, model = {"documents": library, "max_steps": options["max_steps"]}, judge_model(options)
    evaluators = {
        "exact": exact_match(),
        "f1": f1(),
        "judge": judge(model=model),
        "critic": critic(**tools, model=model),
    }
    short = options["evaluator"] in ("exact", "f1")
    actor = (
        react(**tools, short=short) if options["actor"] == "react" else chain_of_thought(library, short=short)
    )
    return {"actor": actor, "evaluator": evaluators[options["evaluator"]]}


def printed(values: dict[str, Any]) -> str:
    answer, sources = values["answer"] or "", values["details"].get("sources")
    return f"{answer}\n\nSources: {'; '.join(sources)}" if answer and sources else answer
