"""How long Chromium takes to open a benchmark's report of many tasks, and to show one of its last attempts.

    python -m benchmarks.performance.long_report [TASKS]

A scripted benchmark of 20 tasks with the default strategies, in which most first attempts fail, is copied
until it has that many. It needs Selenium and Chromium with its driver.
"""

import argparse
import json
import random
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.fake_models import servers
from reflexion_graph import run_benchmark
from reflexion_graph.experiments.bench.report import write_report
from reflexion_graph.experiments.bench.results import Results
from reflexion_graph.experiments.bench.summary import summarize
from reflexion_graph.experiments.datasets.tasks import read_tasks
from reflexion_graph.experiments.runner.records import FURTHER_RESULTS, RESULTS
from reflexion_graph.experiments.runner.sampling import Sampling
from reflexion_graph.testing import ScriptedModel

# The model never answers 7, so that the recommended option has failures to open.
ROWS = [
    {"question": f"Question {n}: {'and so on, ' * 10}?", "answer": "42" if n % 5 else "7"} for n in range(20)
]


def write_long_report(folder: Path, copies: int) -> Path:
    chance = random.Random(0)
    model = ScriptedModel(lambda _: f"Answer: {42 if chance.random() < 0.3 else chance.randrange(100, 999)}")
    summary = run_benchmark(ROWS, out=folder / "short", model=model, concurrency=1, langsmith=False)
    short = Results(folder / "short", summary["settings"])
    for name, runs in ((RESULTS, short.runs), (FURTHER_RESULTS, short.further)):
        with (folder / name).open("w") as file:
            for record in map(short.record, runs.values()):
                for copy in range(copies):
                    print(json.dumps({**record, "task_id": f"{record['task_id']}-{copy}"}), file=file)

    # In the benchmark's own order, which decided the tasks that got the baseline's last further trials.
    originals = Sampling().sample(read_tasks(ROWS))
    tasks = [replace(task, id=f"{task.id}-{copy}") for task in originals for copy in range(copies)]
    long = Results(folder, summary["settings"] | {"tasks": len(tasks)})
    long.tasks = {task.id: task for task in tasks}
    long.related = {task.id: task.id for task in tasks}
    write_report(long, summarize(long, [(task.id, 0) for task in tasks]) | {"reused": 0})
    return folder / "report.html"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", type=int, nargs="?", default=10_000)
    copies = max(1, parser.parse_args().tasks // len(ROWS))
    with TemporaryDirectory() as folder:
        page = write_long_report(Path(folder), copies)
        with servers.browser() as browser:
            browser.execute_cdp_cmd("Performance.enable", {})
            start = time.perf_counter()
            browser.get(page.as_uri())
            for selector in ("#failures .count", ":target li:last-child a"):
                browser.find_element("css selector", selector).click()
            assert browser.find_element("css selector", ":target").text.startswith("Trial")
            seconds = time.perf_counter() - start
            metrics = browser.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
        cpu = next(each["value"] for each in metrics if each["name"] == "ProcessTime")
        size = page.stat().st_size / 1e6
        print(f"{copies * len(ROWS):,} tasks, {size:.0f} MB: {cpu:.1f} s of CPU, {seconds:.1f} s in all")


if __name__ == "__main__":
    main()
