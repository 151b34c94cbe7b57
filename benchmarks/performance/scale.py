"""A benchmark of 10,000 tasks against one of 1,000, with an instant model; and a search over documents."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.stand_ins import second_try, servers, words
from reflexion_graph import run_benchmark
from reflexion_graph.tasks.questions.library import Library
from reflexion_graph.testing import ScriptedModel


def bench(count: int, out: str) -> float:
    """One task in ten needs a second trial. Returns the seconds."""

    def reply(request: str) -> str:
        model.requests.clear()
        return second_try(request) if "0?" in request else "42"

    model, start = ScriptedModel(reply), time.perf_counter()
    tasks = [{"question": f"Question {n}?", "answer": "42"} for n in range(count)]
    run_benchmark(tasks, out=out, model=model, strategies="single,reflexion", langsmith=False)
    return time.perf_counter() - start


def measure(count: int, folder: str) -> None:
    bench(1, f"{folder}/imports")
    seconds = bench(count, f"{folder}/out")
    # Not `ru_maxrss`, which starts from the parent's peak.
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(json.dumps([seconds, int(peak)]))


def open_report(path: Path) -> None:
    with servers.browser() as browser:
        start = time.perf_counter()
        browser.get(path.as_uri())
        page = browser.find_elements("css selector", "body > details")[-1]
        for selector in ("summary", "details:last-child > summary:has(b)"):
            page.find_element("css selector", selector).click()
        shown = page.find_element("css selector", "details[open] > pre").text
        print(
            f"The report opened and showed its last task, {shown!r}, in {time.perf_counter() - start:.1f} s"
        )


def documents() -> None:
    texts, start = {f"d{n}": words(200, n) for n in range(10_000)}, time.perf_counter()
    library = Library(texts)
    indexed = time.perf_counter()
    library.search("w3 w77 w1234", 10)
    searched = time.perf_counter()
    print(f"10,000 documents: indexed in {indexed - start:.1f} s, searched in {searched - indexed:.3f} s")


def main() -> None:
    with TemporaryDirectory() as folder:
        small, large = (
            json.loads(
                subprocess.check_output(
                    [sys.executable, "-m", "benchmarks.performance.scale", n, f"{folder}/{n}"]
                )
            )
            for n in ("1000", "10000")
        )
        print(f"{large[0] / small[0]:.1f} times the time, {large[1] / small[1]:.2f} times the peak memory")
        open_report(Path(folder, "10000/out/report.html"))
    documents()


if __name__ == "__main__":
    measure(int(sys.argv[1]), sys.argv[2]) if sys.argv[1:] else main()
