"""Replay GPT-4's recorded proposals and values for the Game of 24 through the real beam search."""

import argparse
import gzip
import json
from pathlib import Path
from typing import Any

from examples.game24 import makes_24
from reflexion_graph import Attempt, Brief, Submission, create_search_agent

BEAM = 5


def last_beam(puzzle: dict[str, Any]) -> list[str]:
    levels = puzzle["steps"]
    unused = [list(zip(level["new_ys"], level["values"], strict=True)) for level in levels]

    def propose(brief: Brief) -> list[Attempt]:
        """The recorded children of this node, whichever nodes the search has kept."""
        depth = len(brief.prefix)
        path = brief.prefix[-1]["action"] if brief.prefix else ""
        mine = [each for each in unused[depth] if each[0].startswith(path)]
        # A node that is twice in the beam was expanded twice.
        unused[depth] = [each for each in unused[depth] if each not in mine]
        step: Any = {"thought": "", "observation": ""}
        return [
            Attempt(text, [*brief.prefix, step | {"action": text}], {"ended": False, "value": value})
            for text, value in mine
        ]

    def value(submission: Submission) -> float:
        return float(submission.details["value"] / (1 + submission.details["value"]))

    settings: dict[str, Any] = {
        "max_depth": len(levels),
        "max_trials": 1000,
        "patience": None,
        "max_reflections": 0,
    }
    actor: Any = propose
    agent = create_search_agent(
        method="beam", width=1, beam=BEAM, actor=actor, value=value, evaluator=lambda _: False, **settings
    )
    events = list(agent.stream({"task": levels[0]["x"]}, {"max_concurrency": 1}, stream_mode="custom"))
    answers = {event["trial"]: event["answer"] for event in events if event["event"] == "evaluated"}
    selections = [event["trials"] for event in events if event["event"] == "selected"]
    return [answers[number] for number in selections[-1]]


def is_right(puzzle: dict[str, Any], text: str) -> bool:
    last_line = text.strip().rpartition("\n")[2]
    return makes_24(last_line.lower().removeprefix("answer:"), puzzle["steps"][0]["x"])


def main(recording: Path) -> dict[str, int]:
    puzzles = json.loads(gzip.decompress(recording.read_bytes()))
    verdicts = [[is_right(puzzle, text) for text in last_beam(puzzle)] for puzzle in puzzles]
    return {
        "puzzles": len(verdicts),
        "in_last_beam": sum(map(any, verdicts)),
        "ranked_first": sum(each[0] for each in verdicts),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="game24-gpt4-tree.json.gz")
    print(json.dumps(main(parser.parse_args().recording)))
