"""`reflexion export`: turn finished runs into a task file, a sheet to label, or training data."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reflexion_graph.cli import exits
from reflexion_graph.cli.options import (
    RECORDED_RUNS,
    Commands,
    add_database_flag,
    add_force_flag,
    add_model_flags,
    add_output_flags,
    add_source_flags,
    at_least,
    writable,
)

if TYPE_CHECKING:
    from reflexion_graph.experiments.export.sources import ScoredRun
    from reflexion_graph.experiments.recorded.reader import RecordedRuns

TRAINING_FORMATS = ("sft", "reflector", "preference", "trajectory", "planner", "grounder")
SAMPLE, HOLDOUT = 1000, 0.1
FEWEST_LABELS = 60  # With fewer, an audit's intervals are too wide to act on.


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("export", help="turn runs into tasks, a sheet to label, or training data")
    add = parser.add_argument
    add("source", metavar="SOURCE", help=f'a results folder, "runs" for the stored runs, {RECORDED_RUNS}')
    add(
        "--format",
        choices=("tasks", "labels", *TRAINING_FORMATS),
        required=True,
        help="tasks is a task file, and labels a sheet for `reflexion audit`; the others are training data, "
        "for which planner and grounder call the model",
    )
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="FILE",
        help="the file to write; tasks and labels can be .csv, .tsv, .xlsx, .jsonl or .json",
    )
    add_force_flag(parser)
    add_source_flags(parser)
    add = parser.add_argument_group("labels").add_argument
    add("--sample", type=at_least(1), metavar="N", help=f"the most answers in the sheet (default: {SAMPLE})")
    add("--final", action="store_true", help="only each run's final answer, and not every attempt")
    add("--seed", type=int, metavar="N", help="for the sample and its order (default: 0)")
    add = parser.add_argument_group("training data").add_argument
    add("--for", dest="target", choices=("trl", "openai"), help="who reads the file (default: trl)")
    add(
        "--holdout",
        type=at_least(0, float),
        metavar="FRACTION",
        help=f"the fraction of tasks held out for validation (default: {HOLDOUT})",
    )
    add_output_flags(parser)
    add_database_flag(parser)
    add_model_flags(parser)
    parser.set_defaults(run=run)


async def run(arguments: Namespace) -> int:
    from reflexion_graph.cli.display import note, print_json
    from reflexion_graph.experiments.export.files import validation_file
    from reflexion_graph.experiments.export.recorded import ExportedRuns
    from reflexion_graph.experiments.export.sources import FILES_OF_A_SOURCE, holds_own_runs, read_runs

    source, is_training = Path(arguments.source), arguments.format in TRAINING_FORMATS
    _check_flags(arguments)
    recorded = None if holds_own_runs(source) else _recorded(arguments)
    if not recorded and (arguments.columns or arguments.since):
        raise ValueError(f"--columns and --since are only for {RECORDED_RUNS}.")
    inputs = recorded.paths if recorded else (source, *(source / name for name in FILES_OF_A_SOURCE))
    writable(arguments.output, *inputs, force=arguments.force)
    if is_training:
        writable(validation_file(arguments.output.resolve()), *inputs, force=arguments.force)
    if is_training and recorded and all(each.label is None for each in recorded):
        raise ValueError(
            f"{recorded.name}: a logged answer is never taken for the right one, and no run has a score or a "
            "correction. Add feedback, or export tasks or labels."
        )
    if recorded and recorded.rows:
        recorded.rows.require_answers()
    runs = ExportedRuns(recorded, is_training) if recorded else await read_runs(source, arguments.database)
    if arguments.format == "tasks":
        summary = _tasks(runs, arguments)
    elif arguments.format == "labels":
        summary = _labels(runs, arguments)
    else:
        summary = await _examples(runs, arguments)
    for reason, count in summary["left_out"].items():
        note(f"Left out {count}: {reason}")
    for warning in recorded.warnings if recorded else ():
        note(warning, "yellow")
    if arguments.json:
        print_json(summary)
    written = any(summary.get(key) for key in ("rows", "train", "validation"))
    return exits.PASSED if written else exits.NOT_PASSED


def _check_flags(arguments: Namespace) -> None:
    is_training = arguments.format in TRAINING_FORMATS
    if arguments.format != "labels" and (arguments.sample or arguments.final or arguments.seed is not None):
        raise ValueError("--sample, --final and --seed are only for --format labels.")
    if not is_training and (arguments.target or arguments.holdout is not None):
        raise ValueError("--for and --holdout are only for training data.")
    if (arguments.holdout or 0) >= 1:
        raise ValueError("--holdout is a fraction below 1, such as 0.1.")


def _recorded(arguments: Namespace) -> "RecordedRuns":
    from reflexion_graph.cli.display import note
    from reflexion_graph.experiments.recorded.reader import RecordedRuns

    runs = RecordedRuns(arguments.source, columns=arguments.columns, since=arguments.since, say=note)
    if runs.paths and not runs.paths[0].exists():
        raise ValueError(f'{runs.name}: no such folder or file. Name a results folder, a log, or "runs".')
    return runs


def _tasks(runs: "Iterable[ScoredRun]", arguments: Namespace) -> dict[str, Any]:
    from reflexion_graph.cli.display import note
    from reflexion_graph.experiments.export.files import export_tasks

    summary = export_tasks(runs, Path(arguments.source), arguments.output)
    note(f"{summary['rows']} tasks for {arguments.output}", "bold")
    if summary["without_answer"]:
        note(
            f"{summary['without_answer']} have no right answer, since the source holds none for them. "
            'Fill in the column "answer", or measure with an evaluator that needs none.'
        )
    return summary


def _labels(runs: "Iterable[ScoredRun]", arguments: Namespace) -> dict[str, Any]:
    from reflexion_graph.cli.display import note
    from reflexion_graph.experiments.export.files import export_labels

    sample = {"size": arguments.sample or SAMPLE, "seed": arguments.seed or 0}
    summary = export_labels(runs, Path(arguments.source), arguments.output, final=arguments.final, **sample)
    note(f"{summary['rows']} answers for {arguments.output}, in a random order", "bold")
    if summary["rows"] > summary.get("labelled", 0):
        which = "for each row"
        if summary["rows"] > FEWEST_LABELS:
            which = f"for {FEWEST_LABELS} rows or more, from the top down. Skip none, and keep the other rows"
        note(f'Write yes or no under "label" {which}.')
        note(f"Then run: reflexion audit {arguments.output} --out audit")
    return summary


async def _examples(runs: "Iterable[ScoredRun]", arguments: Namespace) -> dict[str, Any]:
    from reflexion_graph.cli.display import note
    from reflexion_graph.cli.models import flagged_models, warm_up
    from reflexion_graph.engine.models.missing import MissingModel
    from reflexion_graph.experiments.export.files import export_examples, validation_file
    from reflexion_graph.experiments.export.training import LABELLED_FORMATS, Exporter

    models: dict[str, Any] = {"model": MissingModel()}
    if arguments.format in LABELLED_FORMATS:
        models = flagged_models(arguments)
        warm_up(models)
    exporter = Exporter(arguments.format, arguments.target or "trl", models["model"])
    holdout = HOLDOUT if arguments.holdout is None else arguments.holdout
    summary = await export_examples(runs, exporter, arguments.output.resolve(), holdout, note)
    examples = "model-labelled examples" if summary["model_labelled"] else "examples"
    note(f"{summary['train']} {examples} for {arguments.output}", "bold")
    if summary["validation"]:
        note(f"{summary['validation']} {examples} for {validation_file(arguments.output)}", "bold")
    if arguments.target == "openai":
        note(
            "OpenAI has ended its self-serve fine-tuning. For open models, leave out --for openai.", "yellow"
        )
    return summary
