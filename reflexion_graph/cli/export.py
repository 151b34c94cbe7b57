"""`reflexion export`: training data from a benchmark's results or from stored runs."""

import json
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reflexion_graph.cli.options import (
    Commands,
    add_database_flag,
    add_model_flags,
    add_output_flags,
    at_least,
    writable,
)
from reflexion_graph.text import write_atomically

if TYPE_CHECKING:
    from collections.abc import Iterator

    from reflexion_graph.experiments.export.training import ScoredRun
    from reflexion_graph.storage.database import Database

FORMATS = ("sft", "reflector", "preference", "trajectory", "planner", "grounder")


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("export", help="turn results or stored runs into training data")
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help='a benchmark\'s folder, or "runs" for the stored runs')
    add(
        "--format",
        choices=FORMATS,
        required=True,
        help="planner and grounder call the model for their subgoals",
    )
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="where the examples go")
    add(
        "--for",
        dest="target",
        choices=("trl", "openai"),
        default="trl",
        help="who reads the file (default: trl)",
    )
    add(
        "--holdout",
        type=at_least(0, float),
        default=0.1,
        metavar="SHARE",
        help="of tasks, for validation (default: 0.1)",
    )
    add_output_flags(parser)
    add_database_flag(parser)
    add_model_flags(parser)
    parser.set_defaults(run=run)


async def run(arguments: Namespace) -> int:
    from reflexion_graph.cli.display import note, print_json
    from reflexion_graph.cli.models import flagged_models, warm_up
    from reflexion_graph.experiments.bench.results import FURTHER_RESULTS, RESULTS
    from reflexion_graph.experiments.export.training import LABELLED_FORMATS, Exporter, held_out
    from reflexion_graph.experiments.runner.reuse import SETTINGS
    from reflexion_graph.models.missing import MissingModel
    from reflexion_graph.storage.opening import FILE_NAME, open_database
    from reflexion_graph.storage.sqlite import open_sqlite

    source: Path = arguments.source
    if arguments.holdout >= 1:
        raise ValueError("--holdout is a share below 1, such as 0.1.")
    inputs = [source / name for name in (RESULTS, FURTHER_RESULTS, SETTINGS, FILE_NAME)]
    output = Path(writable(arguments.output, *inputs) or "")
    if (source / FILE_NAME).exists():
        async with open_sqlite(source / FILE_NAME) as database:
            runs = await _stored(database)
    elif str(source) == "runs" and not (source / SETTINGS).exists():
        async with open_database(arguments.database) as database:
            runs = await _stored(database)
    else:
        runs = list(_benchmarked(source))

    models: dict[str, Any] = {"model": MissingModel()}
    if labelled := arguments.format in LABELLED_FORMATS:
        warm_up(models := flagged_models(arguments))
    exporter = Exporter(arguments.format, arguments.target, models["model"])
    validation = output.with_suffix(f".validation{output.suffix}")
    held = held_out((each.task_id for each in runs), arguments.holdout)
    lines: dict[Path, list[str]] = {output: [], validation: []}
    for each in runs:
        lines[validation if each.task_id in held else output] += [
            json.dumps(example) + "\n" for example in await exporter.examples(each)
        ]

    left_out = dict(+exporter.left_out)
    if any(lines.values()):
        # An older validation file is emptied, so that it cannot share tasks with the new training file.
        write_atomically(
            {
                path: "".join(text).encode()
                for path, text in lines.items()
                if text or path.exists() or path == output
            }
        )
    if arguments.json:
        counts = {"train": len(lines[output]), "validation": len(lines[validation])}
        print_json({**counts, "left_out": left_out, "model_labelled": labelled})
    for path, text in lines.items():
        if text or path == output:
            note(f"{len(text)} {'model-labelled ' * labelled}examples for {path}", "bold")
    for reason, count in left_out.items():
        note(f"Left out {count}: {reason}")
    return 0 if any(lines.values()) else 1


def _benchmarked(folder: Path) -> "Iterator[ScoredRun]":
    from reflexion_graph.experiments.bench.results import Results
    from reflexion_graph.experiments.export.training import ScoredRun
    from reflexion_graph.experiments.runner.reuse import read_settings

    results = Results(folder, read_settings(folder))
    for key in results.runs:
        record = results.record(results.longest(key))
        judged = record.get("truth_by_model", record["kind"] == "rubric")
        truth = [
            None if judged and (results.settings.get("scorer") or _by_model(trial)) else right
            for trial, right in zip(record["trials"], record["truth"], strict=True)
        ]
        task_id = record["task_id"] if record["kind"] == "game" else record["task"]["prompt"]
        yield ScoredRun(task_id, record["task"], record["kind"], record["trials"], truth)


async def _stored(database: "Database") -> "list[ScoredRun]":
    from reflexion_graph.cli.running import stored_state
    from reflexion_graph.experiments.export.training import ScoredRun
    from reflexion_graph.storage.runs import all_runs

    runs = []
    for stored in await all_runs(database):
        given, trials = stored["task"], (await stored_state(stored, database)).values.get("trials", [])
        task: Any = {key: dict(given)[key] for key in ("prompt", "history", "data")}
        truth = [None if _by_model(trial) else trial["passed"] for trial in trials]
        runs.append(
            ScoredRun(
                given["prompt"], task, stored["options"].get("language", stored["command"]), trials, truth
            )
        )
    return runs


def _by_model(trial: Any) -> bool:
    """Whether a model decided the verdict. An older trial says so only in the wording of its basis."""
    if "by_model" in trial:
        return bool(trial["by_model"])
    last = trial["basis"].rpartition("; ")[2]
    return last.startswith(("a model's", "the model's", "an estimate")) or "self-written" in last
