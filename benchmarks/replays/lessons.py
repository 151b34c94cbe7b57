"""Lessons: which are retired (simulated), and how well they are retrieved (recorded)."""

import argparse
import json
import random
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from reflexion_graph import Lessons
from reflexion_graph.engine.text.index import WordIndex
from reflexion_graph.memory.lessons.credit import Credit, is_withheld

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
    """The fraction retired by withholding, and by counting wins (below 40% after 20 uses)."""
    histories = [list(credits_over_time(effect, lesson)) for lesson in range(lessons)]
    ours = sum(any(credit.harmful for credit in history) for history in histories)
    by_counting = sum(any(map(loses_often, history)) for history in histories)
    return ours / lessons, by_counting / lessons


def credits_over_time(effect: float, lesson: int) -> Iterator[Credit]:
    """A simulated lesson's record after each retrieval. Showing it adds `effect` to the chance of a pass."""
    settings, credit = Lessons(), Credit()
    chance = random.Random(f"{effect} {lesson}")
    usual_pass_rate = chance.uniform(0.35, 0.65)  # Each lesson is retrieved for tasks of its own kind.
    for use in range(RETRIEVALS):
        shown = not is_withheld(settings.withhold, settings.seed, effect, lesson, use)
        draw = chance.random()
        pass_rate = usual_pass_rate + chance.uniform(-0.15, 0.15)
        if shown:
            pass_rate += effect
        credit = credit.after(shown=shown, won=draw < pass_rate)
        yield credit


def loses_often(credit: Credit) -> bool:
    return credit.shown >= 20 and credit.shown_wins < 0.4 * credit.shown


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
        index = WordIndex({at: text for at, (text, _) in enumerate(others)})
        best = index.search(re.split(r"(?<=\.) ", game[0])[0], 3)
        hits.append(sum(others[at][1] == type_of(game) for at in best) / 3)
        chances.append(statistics.mean(kind == type_of(game) for _, kind in others))
    print(f"Precision at 3: {statistics.mean(hits):.2f}; chance: {statistics.mean(chances):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reflections", type=Path, help="alfworld-reflections.jsonl")
    parser.add_argument("--lessons", type=int, default=2000, help="how many to simulate for each effect")
    arguments = parser.parse_args()
    for points in (-30, 0, 15):
        ours, by_counting = retired(points / 100, arguments.lessons)
        print(f"{points:+} points: {ours:.1%} retired; by counting wins, {by_counting:.1%}")
    precision(arguments.reflections)
