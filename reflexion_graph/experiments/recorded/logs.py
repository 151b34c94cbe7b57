"""The records of our own log as recorded runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reflexion_graph.engine.storage.feedback import Feedback
from reflexion_graph.engine.storage.log import LogReader, Record, has_raised
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.recorded.times import as_time
from reflexion_graph.roles import Attempt, Task, Trial


@dataclass(frozen=True)
class LoggedRuns:
    log: LogReader
    name: str

    def __iter__(self) -> Iterator[RecordedRun]:
        for number, record, feedback in self.log.runs():
            try:
                run = _as_run(record, number, feedback)
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise ValueError(
                    f"{self.name}: the record {record['id']!r:.60} is not as log= writes them "
                    f"({error!r:.100})."
                ) from None
            yield run


def final_attempt(trials: Sequence[Trial], evidence: str = "") -> Attempt:
    best = trials[trials[-1]["best"] - 1]
    return Attempt(best["answer"], best["steps"], best["details"], best["error"], evidence)


def _as_run(record: Record, number: int, feedback: Feedback | None) -> RecordedRun:
    logged, trials = record["task"], record["trials"]
    task = Task(prompt=logged["prompt"], history=logged["history"], data=logged["data"])
    if "content" in logged:
        task["content"] = logged["content"]
    attempt, verdict = Attempt(), None
    if trials and not has_raised(record):
        attempt = final_attempt(trials, record.get("evidence", ""))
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
        time=as_time(record["time"]),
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
