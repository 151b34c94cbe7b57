"""Replay GPT-4's recorded proposals and values for the Game of 24 through the real beam search."""

import gzip
import json
import sys
from pathlib import Path
from typing import Any

from reflexion_graph import Attempt, Brief, Submission, create_search_agent

sys.path.insert(0, str(Path(__file__).parents[2]))

from examples.game24 import makes_24

BEAM = 5


def last_beam(puzzle: dict[str, Any]) -> list[str]:
    levels = puzzle["steps"]
    unused = [list(zip(level["new_ys"], level["values"], strict=True)) for level in levels]

    def propose(brief: Brief) -> list[Attempt]:
        """The recorded children of this node, whichever nodes the search has kept."""
        depth, path = len(brief.prefix), brief.prefix[-1]["action"] if brief.prefix else ""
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
    return [
        answers[number]
        for number in [event for event in events if event["event"] == "selected"][-1]["trials"]
    ]


def main(recording: Path) -> dict[str, int]:
    verdicts = [
        [
            makes_24(
                text.strip().rpartition("\n")[2].lower().removeprefix("answer:"), puzzle["steps"][0]["x"]
            )
            for text in last_beam(puzzle)
        ]
        for puzzle in json.loads(gzip.decompress(recording.read_bytes()))
    ]
    return {
        "puzzles": len(verdicts),
        "in_last_beam": sum(map(any, verdicts)),
        "ranked_first": sum(each[0] for each in verdicts),
    }


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]))))
