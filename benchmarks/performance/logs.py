"""Eight processes write one log at once; and `runs report` on a log against one of ten times the length.

    python -m benchmarks.performance.logs [RECORDS]

The records are made up. The report is measured in processes of its own, by CPU time and peak memory.
"""

import argparse
import random
import re
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from reflexion_graph import report_runs
from reflexion_graph.engine.storage.log import VERSION, LogReader, Record, append

WRITERS = 8
VOCABULARY = [f"{start}{middle}{end}" for start in "bdfgklmnprst" for middle in "aeiou" for end in "lmnrstxz"]


def prose(chance: random.Random, words: int) -> str:
    return " ".join(chance.choices(VOCABULARY, k=words))


def feedback(chance: random.Random) -> str:
    """Half is from a few checks, and half is free text that never repeats, which is the hard case."""
    if chance.random() < 0.5:
        return prose(chance, 60)
    field = chance.choice(["amount", "date", "order", "country"])
    return f"The {field} of ticket T-{chance.randrange(10**6)} does not match {prose(chance, 1)!r}."


def record(number: int) -> Record:
    """Half of the runs pass at once, a quarter later, and a quarter never. One in 100 is very long."""
    chance = random.Random(number)
    verdicts = chance.choice([[True], [True], [False, True], [False, False, False]])
    usage = {"calls": 1, "input_tokens": 300, "output_tokens": 90, "cost": 0.001, "seconds": chance.random()}
    trials: list[dict[str, Any]] = [
        {
            "number": at,
            "answer": prose(chance, 20_000 if number % 100 == 0 else 80),
            "steps": [],
            "details": {},
            "error": None,
            "passed": passed,
            "feedback": "" if passed else feedback(chance),
            "usage": {"actor": usage},
            "best": at,
        }
        for at, passed in enumerate(verdicts, 1)
    ]
    made: dict[str, Any] = {
        "version": VERSION,
        "id": str(number),
        "time": (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number)).isoformat(),
        "thread_id": None,
        "playbook": None,
        "task": {"prompt": prose(chance, 40), "history": [], "data": {}},
        "status": "passed" if verdicts[-1] else "out_of_trials",
        "reason": None,
        "answer": "",
        "trials": trials,
        "usage": {name: len(trials) * figure for name, figure in usage.items()},
    }
    return cast(Record, made)


def write(path: Path, numbers: range) -> None:
    for number in numbers:
        append(path, record(number))


def check_writers(path: Path, count: int) -> None:
    with ProcessPoolExecutor(WRITERS) as pool:
        list(pool.map(write, [path] * WRITERS, [range(at, count, WRITERS) for at in range(WRITERS)]))
    log = LogReader(path)
    whole = [each["id"] for each in log if each == record(int(each["id"]))]
    turns = sum(int(one) % WRITERS != int(other) % WRITERS for one, other in pairwise(whole))
    print(
        f"{WRITERS} processes wrote {count:,} records, taking turns {turns:,} times: "
        f"{count - len(set(whole))} lost or changed, {len(log.damaged)} torn"
    )


def measure_report(path: Path) -> tuple[int, float, float]:
    """The runs, the CPU seconds without the imports, and the megabytes, of a report with its page."""
    write(small := path.with_suffix(".small"), range(10))
    report_runs(small, out=path.with_suffix(".html"))
    start = time.process_time()
    summary = report_runs(path, out=path.with_suffix(".html"))
    seconds = time.process_time() - start
    # Not `ru_maxrss`, which starts from the parent's peak.
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return summary["runs"], seconds, int(peak) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("records", type=int, nargs="?", default=10_000)
    count = parser.parse_args().records
    with TemporaryDirectory() as folder:
        short, long = Path(folder, "short.jsonl"), Path(folder, "long.jsonl")
        check_writers(short, count)
        write(long, range(10 * count))
        times = []
        for path in (short, long):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                runs, seconds, megabytes = pool.submit(measure_report, path).result()
            times.append(seconds)
            size = path.stat().st_size / 1e6
            print(f"A report on {runs:,} runs ({size:,.0f} MB): {seconds:.1f} s of CPU, {megabytes:.0f} MB")
        print(f"Ten times the records take {times[1] / times[0]:.1f} times the time")


if __name__ == "__main__":
    main()
