"""Lessons: which are retired (simulated), how well they are retrieved (recorded), and how quickly."""

import argparse
import json
import random
import re
import statistics
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore

from reflexion_graph import Lessons, create_reflexion_agent
from reflexion_graph.lessons.credit import Credit, is_withheld
from reflexion_graph.lessons.index import Entry, Index
from reflexion_graph.lessons.lesson import new_lesson
from reflexion_graph.lessons.store import LessonStore
from reflexion_graph.runtime.driver import run_sync
from reflexion_graph.testing import ScriptedModel

RETRIEVALS = 200

# The file has no types. These words, chosen by a model, derive them, so they are model-labelled.
TYPES = {
    "look": r"desklamp",
    "two": r"\b(?:two|second|another|both)\b",
    "clean": r"\bclean",
    "heat": r"\bheat|\bhot\b",
    "cool": r"\bcool",
}


def retired(effect: float, lessons: int) -> tuple[float, float]:
    """The share retired by withholding, and by counting wins (below 40% after 20 uses)."""
    settings, ours, counting = Lessons(), 0, 0
    for lesson in range(lessons):
        chance, credit, harmful, losing = random.Random(f"{effect} {lesson}"), Credit(), False, False
        difficulty = chance.uniform(0.35, 0.65)  # Each lesson is retrieved for tasks of its own kind.
        for use in range(RETRIEVALS):
            shown = not is_withheld(settings.withhold, settings.seed, effect, lesson, use)
            won = chance.random() < difficulty + chance.uniform(-0.15, 0.15) + effect * shown
            credit = credit.after(shown=shown, won=won)
            harmful |= credit.harmful
            losing |= credit.shown >= 20 and credit.shown_wins < 0.4 * credit.shown
        ours, counting = ours + harmful, counting + losing
    return ours / lessons, counting / lessons


def type_of(reflections: list[str]) -> str:
    counts = Counter(
        {name: len(re.findall(words, " ".join(reflections), re.I)) for name, words in TYPES.items()}
    )
    name, count = counts.most_common(1)[0]
    return name if count else "put"


def precision(path: Path) -> None:
    games = [json.loads(line)["reflections"] for line in path.read_text().splitlines()]
    hits, chances = [], []
    for game in games:
        others = [
            (text, type_of(other)) for other in games if other is not game for text in dict.fromkeys(other)
        ]
        index = Index()
        index.update({str(at): Entry(text, True) for at, (text, _) in enumerate(others)})
        best = index.best(re.split(r"(?<=\.) ", game[0])[0], 3, active=True)
        hits.append(sum(others[int(at)][1] == type_of(game) for at in best) / 3)
        chances.append(statistics.mean(kind == type_of(game) for _, kind in others))
    print(f"Precision at 3: {statistics.mean(hits):.2f}; chance: {statistics.mean(chances):.2f}")


def seconds_per_run(store: BaseStore, lessons: int, runs: int = 11) -> list[float]:
    """The CPU time of runs that each recall three of so many lessons and add one. The model is scripted."""
    chance = random.Random(0)

    def text(words: int) -> str:
        return " ".join(f"w{int(chance.paretovariate(0.4)) % 20_000}" for _ in range(words))

    def lesson() -> str:
        return f"When unsure, check {text(20)}."

    lesson_store, seconds = LessonStore(store, "default"), []
    run_sync(lesson_store.save(*(new_lesson(f"l{n}", lesson(), "person", text(40)) for n in range(lessons))))
    for number in range(runs):
        model = ScriptedModel(
            ["Done.", f"When unsure, try w1 and w2, and then w3 or rule {'x' * (number + 1)}1."]
        )
        agent = create_reflexion_agent(model, evaluator=bool, lessons=True, store=store)
        task, start = text(80), time.process_time()
        agent.invoke({"task": task})
        seconds.append(time.process_time() - start)
    assert len(run_sync(lesson_store.lessons())) == lessons + runs
    return seconds


def speed() -> None:
    for lessons in (10, 10_000):
        with TemporaryDirectory() as folder, SqliteStore.from_conn_string(f"{folder}/lessons") as on_disk:
            for name, store in (("in memory", InMemoryStore()), ("in SQLite", on_disk)):
                first, *later = seconds_per_run(store, lessons)
                print(
                    f"{lessons:,} lessons {name}: a run that adds one takes {statistics.median(later):.2f} s "
                    f"of CPU; the first, which builds the index, {first:.2f} s"
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reflections", type=Path, nargs="?", help="alfworld-reflections.jsonl")
    for points in (-30, 0, 15):
        print(
            "{:+} points: {:.1%} retired; by counting wins, {:.1%}".format(
                points, *retired(points / 100, 2000)
            )
        )
    if path := parser.parse_args().reflections:
        precision(path)
    speed()
