"""Each strategy of a finished benchmark as a LangSmith experiment. Hidden tests and references stay here."""

import logging
import os
from datetime import UTC, datetime, timedelta
from uuid import UUID, uuid4, uuid5

from langsmith import Client, get_tracing_context
from langsmith.run_trees import get_cached_client
from langsmith.utils import tracing_is_enabled

from reflexion_graph.engine.internals.langsmith import masks
from reflexion_graph.engine.text import without_secrets
from reflexion_graph.experiments.bench.results import Results

logger = logging.getLogger("reflexion_graph")

BATCH = 100


def should_upload(asked: bool | None) -> bool:
    """A key alone is no consent: unless the user has said which, this follows their tracing."""
    has_key = bool(os.environ.get("LANGSMITH_API_KEY") or os.environ.get("LANGCHAIN_API_KEY"))
    if asked and not has_key:
        raise ValueError("Uploading to LangSmith needs a key. Set LANGSMITH_API_KEY.")
    return has_key and tracing_is_enabled() is True if asked is None else asked


def upload_experiments(results: Results) -> None:
    """Uploads each strategy once, and never fails the benchmark. Where traces are masked, no text is sent."""
    done = results.folder / "checkpoints" / "langsmith"
    uploaded = done.read_text().split() if done.exists() else []
    try:
        client = Client(auto_batch_tracing=False, tracing_sampling_rate=1)  # An experiment needs every run.
        if names := [name for name in results.settings["strategies"] if name not in uploaded]:
            tracing_client = get_tracing_context()["client"] or get_cached_client()
            with_text = not (masks(client) or masks(tracing_client))
            dataset = _dataset(client, results, with_text=with_text)
            for name in names:
                _experiment(client, results, dataset, name, with_text=with_text)
                uploaded.append(name)
                done.write_text("\n".join(uploaded))
    except Exception as error:
        logger.warning(
            "LangSmith did not take the experiments; the same command tries again. %.200s",
            without_secrets(str(error)),
        )


def _dataset(client: Client, results: Results, *, with_text: bool) -> UUID:
    name = f"reflexion-{results.settings['tasks_sha256'][:12]}"
    found = next(client.list_datasets(dataset_name=name), None)
    description = results.settings["tasks_file"] if with_text else None
    dataset = (found or client.create_dataset(name, description=description)).id
    present = {example.id for example in client.list_examples(dataset_id=dataset)}
    tallies = {
        key.task_id: tally
        for key, tally in results.runs.items()
        if uuid5(dataset, key.task_id) not in present
    }
    examples = [
        {
            "id": uuid5(dataset, task_id),
            "inputs": {"prompt": results.record(tally)["task"]["prompt"], "task_id": task_id}
            if with_text
            else {},
        }
        for task_id, tally in tallies.items()
    ]
    for start in range(0, len(examples), BATCH):
        client.create_examples(dataset_id=dataset, examples=examples[start : start + BATCH])
    return dataset


def _experiment(client: Client, results: Results, dataset: UUID, name: str, *, with_text: bool) -> None:
    metadata = {**(without_secrets(results.settings) if with_text else {}), "strategy": name}
    fields = ("answer", "status", "trials", "usage") if with_text else ("status", "usage")
    project = client.create_project(
        f"{name}-{uuid4().hex[:8]}", reference_dataset_id=dataset, metadata=metadata
    )
    for key, tally in results.runs.items():
        if key.strategy != name:
            continue
        record, run_id, now = results.record(tally), uuid4(), datetime.now(UTC)
        client.create_run(
            name,
            {"prompt": record["task"]["prompt"]} if with_text else {},
            "chain",
            id=run_id,
            project_name=project.name,
            reference_example_id=uuid5(dataset, key.task_id),
            outputs={field: dict(record)[field] for field in fields},
            error=record["fault"] if with_text else None,
            start_time=now,
            end_time=now + timedelta(seconds=record["usage"]["seconds"]),
        )
        if record["solved"] is not None:
            client.create_feedback(
                run_id, "solved", score=record["solved"], session_id=project.id, stop_after_attempt=3
            )
