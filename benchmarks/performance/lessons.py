"""The CPU time of a run that recalls lessons and adds one, in a small store and in a large one."""

import argparse
import random
import statistics
import time
from tempfile import TemporaryDirectory

from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore

from reflexion_graph import create_reflexion_agent
from reflexion_graph.engine.runtime.driver import run_sync
from reflexion_graph.memory.lessons.lesson import new_lesson
from reflexion_graph.memory.lessons.store import LessonStore
from reflexion_graph.testing import ScriptedModel


def seconds_per_run(store: BaseStore, lessons: int, runs: int) -> list[float]:
    """The CPU time of runs that each recall three of so many lessons and add one. The model is scripted."""
    chance = random.Random(0)

    def text(words: int) -> str:
        return " ".join(f"w{int(chance.paretovariate(0.4)) % 20_000}" for _ in range(words))

    def lesson() -> str:
        return f"When unsure, check {text(20)}."

    lesson_store = LessonStore(store, "default")
    run_sync(lesson_store.save(*(new_lesson(f"l{n}", lesson(), "person", text(40)) for n in range(lessons))))
    seconds = []
    for number in range(runs):
        model = ScriptedModel(
            ["Done.", f"When unsure, try the usual way, and then rule {'x' * (number + 1)}."]
        )
        agent = create_reflexion_agent(model, evaluator=bool, lessons=True, store=store)
        task = text(80)
        start = time.process_time()
        agent.invoke({"task": task})
        seconds.append(time.process_time() - start)
    assert len(run_sync(lesson_store.lessons())) == lessons + runs
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lessons", type=int, default=10_000, help="the size of the large store")
    parser.add_argument("--runs", type=int, default=10, help="the median of how many, after the first")
    arguments = parser.parse_args()
    for lessons in (10, arguments.lessons):
        with TemporaryDirectory() as folder, SqliteStore.from_conn_string(f"{folder}/lessons") as on_disk:
            for name, store in (("in memory", InMemoryStore()), ("in SQLite", on_disk)):
                first, *later = seconds_per_run(store, lessons, 1 + arguments.runs)
                print(
                    f"{lessons:,} lessons {name}: a run that adds one takes {statistics.median(later):.2f} s "
                    f"of CPU; the first, which builds the index, {first:.2f} s"
                )


if __name__ == "__main__":
    main()
