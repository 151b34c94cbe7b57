"""The records of our own log as recorded runs."""

from collections.abc import Iterator
from pathlib import Path

from reflexion_graph.engine.storage.feedback import Feedback
from reflexion_graph.engine.storage.log import LogReader, Record, has_raised
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.roles import Attempt, Task


def logged_runs(log: LogReader, name: str | Path) -> Iterator[RecordedRun]:
    for number, record, feedback in log.runs():
        try:
            run = _as_run(record, number, feedback)
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(
                f"{name}: the record {record['id']!r:.60} is not as log= writes them ({error!r:.100})."
            ) from None
        yield run


def _as_run(record: Record, number: int, feedback: Feedback | None) -> RecordedRun:
    logged, trials = record["task"], record["trials"]
    task = Task(prompt=logged["prompt"], history=logged["history"], data=logged["data"])
    if "content" in logged:
        task["content"] = logged["content"]
    attempt, verdict = Attempt(), None
    if trials and not has_raised(record):
        best = trials[trials[-1]["best"] - 1]
        evidence = record.get("evidence", "")
        attempt = Attempt(best["answer"], best["steps"], best["details"], best["error"], evidence)
        verdict = None if record["status"] == "unverified" else record["status"] == "passed"
    return RecordedRun(
        id=record["id"],
        number=number,
        task=task,
        attempt=attempt,
        instructions=record.get("instructions", ""),
        sent=record.get("sent"),
        verdict=verdict,
        feedback=feedback,
        reference=logged.get("reference"),
        status=record["status"],
        reason=record["reason"],
        trials=trials,
        usage=record["usage"],
        time=record["time"],
        thread=record["thread_id"],
        group=record["thread_id"],
        playbook=record["playbook"],
        playbook_name=record.get("playbook_name"),
        assignment=record.get("split"),
        examples=record.get("examples", ()),
        trace_id=record.get("trace_id"),
        metadata=record.get("metadata", {}),
        media_left_out=logged.get("media_left_out", 0),
        lacks=frozenset({"state", *({"evidence", "instructions"} - record.keys())}),
    )
