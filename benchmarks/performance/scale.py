"""A large benchmark against a tenth of it, with an instant model; and a search over as many documents.

Linux only. Times are CPU time.
"""

import argparse
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.fake_models import second_try, words
from reflexion_graph import run_benchmark
from reflexion_graph.tasks.questions.library import Library
from reflexion_graph.testing import ScriptedModel


def bench(count: int, out: Path) -> float:
    """Returns the seconds for so many tasks, of which one in ten needs a reflection."""

    def reply(request: str) -> str:
        model.requests.clear()  # They would count as the benchmark's memory.
        return second_try(request) if "0?" in request else "42"

    model = ScriptedModel(reply)
    tasks = [{"question": f"Question {number}?", "answer": "42"} for number in range(count)]
    start = time.process_time()
    summary = run_benchmark(tasks, out=out, model=model, strategies="single,reflexion", langsmith=False)
    seconds = time.process_time() - start
    if not summary["strategies"]["single"]["solved"] < summary["strategies"]["reflexion"]["solved"] == count:
        raise SystemExit("Reflecting did not rescue the failed tasks, so the fake model is out of date.")
    return seconds


def seconds_and_megabytes(count: int, folder: Path) -> tuple[float, float]:
    bench(1, folder / "imports")
    seconds = bench(count, folder / "out")
    # Not `ru_maxrss`, which starts from the parent's peak.
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(kilobytes) / 1024


def in_a_new_process(count: int) -> tuple[float, float]:
    spawn = multiprocessing.get_context("spawn")
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as process:
        return process.submit(seconds_and_megabytes, count, Path(folder)).result()


def search_documents(count: int) -> None:
    texts = {f"d{number}": words(200, number) for number in range(count)}
    start = time.process_time()
    library = Library(texts)
    indexed = time.process_time()
    library.search("w3 w77 w1234", 10)
    searched = time.process_time()
    print(f"{count:,} documents: indexed in {indexed - start:.1f} s, searched in {searched - indexed:.3f} s")


def main(size: int) -> None:
    small_seconds, small_peak = in_a_new_process(size // 10)
    seconds, peak = in_a_new_process(size)
    print(
        f"{size:,} tasks: {seconds:.0f} s and {peak:.0f} MB, which is {seconds / small_seconds:.1f} times "
        f"the time of {size // 10:,} and {peak / small_peak:.2f} times the peak memory"
    )
    search_documents(size)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_000, help="how many tasks, and how many documents")
    main(parser.parse_args().size)
