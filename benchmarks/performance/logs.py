"""Eight processes write one log at once; and each command on a log against one of ten times the length.

    python -m benchmarks.performance.logs [RECORDS]

The records are made up, and every run gets feedback later. Each command is measured in a process of its own,
by CPU time and peak memory.
"""

import argparse
import random
import re
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from datetime import UTC, datetime, timedelta
from io import StringIO
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from reflexion_graph import add_feedback
from reflexion_graph.cli import main as reflexion
from reflexion_graph.engine.storage.log import VERSION, LogReader, Record, append

WRITERS = 8
COMMANDS = {  # With what each writes.
    "runs report": "runs.html",
    "audit": "audit",
    "export --format labels": "labels.csv",
    "export --format tasks": "tasks.csv",
    "export --format sft": "train.jsonl",
}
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


def give_feedback(path: Path, numbers: range) -> None:
    """A third of the answers are wrong, and half of those get a correction."""
    for number in numbers:
        chance = random.Random(-number)
        correction = prose(chance, 20) if number % 6 == 0 else None
        add_feedback(path, str(number), score=number % 3 > 0, correction=correction, comment=prose(chance, 8))


def run(command: str, path: Path) -> None:
    with TemporaryDirectory() as folder, redirect_stdout(StringIO()), redirect_stderr(StringIO()) as said:
        if reflexion([*command.split(), str(path), "-o", f"{folder}/{COMMANDS[command]}"]):
            raise RuntimeError(said.getvalue())


def measure(command: str, path: Path, warm_up: Path) -> tuple[float, float]:
    """The CPU seconds without the imports, and the megabytes."""
    run(command, warm_up)
    start = time.process_time()
    run(command, path)
    seconds = time.process_time() - start
    # Not `ru_maxrss`, which starts from the parent's peak.
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(peak) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("records", type=int, nargs="?", default=10_000)
    count = parser.parse_args().records
    with TemporaryDirectory() as folder:
        logs = {size: Path(folder, f"of{size}.jsonl") for size in (12, count, 10 * count)}
        for size, path in logs.items():
            if size == count:
                check_writers(path, size)
            else:
                write(path, range(size))
            give_feedback(path, range(size))
        warm_up = logs.pop(12)
        for command in COMMANDS:
            times = []
            for size, path in logs.items():
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    seconds, megabytes = pool.submit(measure, command, path, warm_up).result()
                times.append(seconds)
                about = f"{size:,} runs ({path.stat().st_size / 1e6:,.0f} MB)"
                print(f"{command} on {about}: {seconds:.1f} s of CPU, {megabytes:.0f} MB", flush=True)
            print(f"Ten times the records take {times[1] / times[0]:.1f} times the time")


if __name__ == "__main__":
    main()
