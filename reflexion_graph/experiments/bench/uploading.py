"""Each strategy of a finished benchmark as a LangSmith experiment. Hidden tests and references stay here."""

import logging
import os
from datetime import UTC, datetime, timedelta
from uuid import UUID, uuid4, uuid5

from langsmith import Client

from reflexion_graph.engine.text import without_secrets
from reflexion_graph.experiments.bench.results import Results

logger = logging.getLogger("reflexion_graph")

BATCH = 100


def upload_experiments(results: Results) -> None:
    """Does nothing without a key, uploads each strategy once, and never fails the benchmark."""
    if not (os.environ.get("LANGSMITH_API_KEY") or os.environ.get("LANGCHAIN_API_KEY")):
        return
    done = results.folder / "checkpoints" / "langsmith"
    uploaded = done.read_text().split() if done.exists() else []
    try:
        client = Client(auto_batch_tracing=False, tracing_sampling_rate=1)  # An experiment needs every run.
        if names := [name for name in results.settings["strategies"] if name not in uploaded]:
            dataset = _dataset(client, results)
            for name in names:
                _experiment(client, results, dataset, name)
                uploaded.append(name)
                done.write_text("\n".join(uploaded))
    except Exception as error:
        logger.warning(
            "LangSmith did not take the experiments; the same command tries again. %.200s",
            without_secrets(str(error)),
        )


def _dataset(client: Client, results: Results) -> UUID:
    name = f"reflexion-{results.settings['tasks_sha256'][:12]}"
    found = next(client.list_datasets(dataset_name=name), None)
    dataset = (found or client.create_dataset(name, description=results.settings["tasks_file"])).id
    present = {example.id for example in client.list_examples(dataset_id=dataset)}
    tallies = {
        key.task_id: tally
        for key, tally in results.runs.items()
        if uuid5(dataset, key.task_id) not in present
    }
    examples = [
        {
            "id": uuid5(dataset, task_id),
            "inputs": {"prompt": results.record(tally)["task"]["prompt"], "task_id": task_id},
        }
        for task_id, tally in tallies.items()
    ]
    for start in range(0, len(examples), BATCH):
        client.create_examples(dataset_id=dataset, examples=examples[start : start + BATCH])
    return dataset


def _experiment(client: Client, results: Results, dataset: UUID, name: str) -> None:
    metadata = {**results.settings, "strategy": name}
    project = client.create_project(
        f"{name}-{uuid4().hex[:8]}", reference_dataset_id=dataset, metadata=metadata
    )
    for key, tally in results.runs.items():
        if key.strategy != name:
            continue
        record, run_id, now = results.record(tally), uuid4(), datetime.now(UTC)
        client.create_run(
            name,
            {"prompt": record["task"]["prompt"]},
            "chain",
            id=run_id,
            project_name=project.name,
            reference_example_id=uuid5(dataset, key.task_id),
            outputs={field: dict(record)[field] for field in ("answer", "status", "trials", "usage")},
            error=record["fault"],
            start_time=now,
            end_time=now + timedelta(seconds=record["usage"]["seconds"]),
        )
        if record["solved"] is not None:
            client.create_feedback(
                run_id, "solved", score=record["solved"], session_id=project.id, stop_after_attempt=3
            )
