"""Each strategy of a finished benchmark as a LangSmith experiment. Hidden tests and references stay here."""

import base64
import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import UUID, uuid5

from langsmith import Client, get_tracing_context
from langsmith.run_trees import get_cached_client
from langsmith.schemas import TracerSession
from langsmith.utils import LangSmithConflictError, LangSmithNotFoundError, tracing_is_enabled

from reflexion_graph.engine.internals.langsmith import masks
from reflexion_graph.engine.tables.cells import field_name, structured
from reflexion_graph.engine.text import without_secrets, write_atomically
from reflexion_graph.experiments.bench.results import Results
from reflexion_graph.experiments.datasets.columns import is_answer_column, is_likely_answer
from reflexion_graph.experiments.datasets.langsmith import EXAMPLE_ID, dataset_name, retrying_client
from reflexion_graph.experiments.datasets.task import BenchTask, media_of
from reflexion_graph.experiments.runner.records import Record

logger = logging.getLogger("reflexion_graph")

BATCH = 100


def should_upload(asked: bool | None) -> bool:
    """A key alone is no consent: unless the user has said which, this follows their tracing."""
    has_key = bool(os.environ.get("LANGSMITH_API_KEY") or os.environ.get("LANGCHAIN_API_KEY"))
    if asked and not has_key:
        raise ValueError("Uploading to LangSmith needs a key. Set LANGSMITH_API_KEY.")
    return has_key and tracing_is_enabled() is True if asked is None else asked


def upload_experiments(results: Results, source: object) -> None:
    """Uploads each run once, and never fails the benchmark. Where traces are masked, no text is sent.

    Tasks from the `source` `langsmith:NAME` stay in that dataset. Others get a dataset of their own.
    """
    try:
        progress = _Progress(results.folder / "checkpoints")
        if names := [name for name in results.settings["strategies"] if name not in progress.sent]:
            client, tracing_client = retrying_client(), get_tracing_context()["client"] or get_cached_client()
            upload = _Upload(client, results, progress, not (masks(client) or masks(tracing_client)))
            users_own = dataset_name(source)
            dataset = upload.new_dataset() if users_own is None else upload.dataset_named(users_own)
            for name in names:
                upload.experiment(name, dataset)
    except Exception as error:
        logger.warning(
            "LangSmith did not take the experiments; the same command goes on from there. %.200s",
            without_secrets(str(error)),
        )


class _Progress:
    """When the upload began, and the runs and whole strategies that have been `sent` since."""

    def __init__(self, folder: Path) -> None:
        self._file, start = folder / "langsmith", folder / "langsmith-start"
        if not start.exists():
            write_atomically({start: datetime.now(UTC).isoformat().encode()})
        self.start = datetime.fromisoformat(start.read_text())
        self.sent = set(self._file.read_text().split() if self._file.exists() else ())

    def add(self, name: str) -> None:
        with self._file.open("a") as file:
            file.write(f"\n{name}")


@dataclass(frozen=True)
class _Dataset:
    id: UUID
    examples: Mapping[str, UUID]  # By the task's id.


@dataclass(frozen=True)
class _Upload:
    """Every id follows from the folder's progress, so what is sent a second time is stored only once."""

    client: Client
    results: Results
    progress: _Progress
    with_text: bool

    def dataset_named(self, name: str) -> _Dataset:
        examples = {id: UUID(task.cells[EXAMPLE_ID]) for id, task in self.results.tasks.items()}
        return _Dataset(self.client.read_dataset(dataset_name=name).id, examples)

    def new_dataset(self) -> _Dataset:
        client, settings = self.client, self.results.settings
        name = f"reflexion-{settings['tasks_sha256'][:12]}"
        found = next(client.list_datasets(dataset_name=name), None)
        description = settings["tasks_file"] if self.with_text else None
        dataset = (found or client.create_dataset(name, description=description)).id
        ids = {key.task_id: uuid5(dataset, key.task_id) for key in self.results.runs}
        present = {example.id for example in client.list_examples(dataset_id=dataset)}
        missing = [self.results.tasks[task_id] for task_id, id in ids.items() if id not in present]
        for start in range(0, len(missing), BATCH):
            examples = [
                {"id": ids[task.id], **self._example(task)} for task in missing[start : start + BATCH]
            ]
            client.create_examples(dataset_id=dataset, examples=examples)
        return _Dataset(dataset, ids)

    def _example(self, task: BenchTask) -> dict[str, Any]:
        if not self.with_text:
            return {"inputs": {}}
        inputs: dict[str, Any] = {"prompt": task.prompt, EXAMPLE_ID: task.id}
        if history := task.given.get("history"):
            inputs["history"] = history
        fields = {"inputs": inputs, "metadata": _metadata_of(task), "split": task.split}
        files = [each for each in media_of(task.given) if "base64" in each and "mime_type" in each]
        attachments = {
            f"{each['type']}_{number}": (each["mime_type"], base64.b64decode(each["base64"]))
            for number, each in enumerate(files, 1)
        }
        return without_secrets(fields) | {"attachments": attachments}

    def experiment(self, strategy: str, dataset: _Dataset) -> None:
        metadata: dict[str, Any] = {"strategy": strategy}
        if self.with_text:
            splits = sorted({task.split or "base" for task in self.results.tasks.values()})
            metadata = without_secrets({**self.results.settings, **metadata, "dataset_splits": splits})
        name = f"{strategy}-{uuid5(dataset.id, self.progress.start.isoformat()).hex[:8]}"
        try:
            project: TracerSession = self.client.read_project(project_name=name)
        except LangSmithNotFoundError:
            project = self.client.create_project(name, reference_dataset_id=dataset.id, metadata=metadata)
        for key, tally in self.results.runs.items():
            run_id = uuid5(project.id, f"{key.repeat} {key.task_id}")
            if key.strategy == strategy and str(run_id) not in self.progress.sent:
                self._run(self.results.record(tally), run_id, project, dataset.examples[key.task_id])
                self.progress.add(str(run_id))
        self.progress.add(strategy)

    def _run(self, record: Record, id: UUID, project: TracerSession, example: UUID) -> None:
        fields = ("answer", "status", "trials", "usage") if self.with_text else ("status", "usage")
        start = self.progress.start
        self.client.create_run(
            record["strategy"],
            {"prompt": record["task"]["prompt"]} if self.with_text else {},
            "chain",
            id=id,
            project_name=project.name,
            reference_example_id=example,
            outputs={field: dict(record)[field] for field in fields},
            error=record["fault"] if self.with_text else None,
            start_time=start,
            end_time=start + timedelta(seconds=record["usage"]["seconds"]),
        )
        if record["solved"] is not None:
            with suppress(LangSmithConflictError):
                self.client.create_feedback(
                    id,
                    "solved",
                    score=record["solved"],
                    feedback_id=uuid5(id, "solved"),
                    session_id=project.id,
                    start_time=start,
                    stop_after_attempt=3,
                )


def _metadata_of(task: BenchTask) -> dict[str, Any]:
    """The row's `metadata` and its group, without the keys that may hold the right answer."""
    given = structured(task.cells.get("metadata"))
    metadata = {"group": task.group} if task.group else {}
    for key, value in given.items() if isinstance(given, dict) else ():
        name = field_name(key)
        if not (is_answer_column(name) or is_likely_answer(name, has_answer=task.answer is not None)):
            metadata[key] = value
    return metadata
