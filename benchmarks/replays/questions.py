"""Replay a recorded ReAct run through the real graph, ReAct parser and exact match.

A recording cannot react to our prompts, so this measures parsing, evaluating and stopping.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from langchain_core.tools import Tool

from reflexion_graph import Attempt, Brief, create_reflexion_agent, exact_match, react
from reflexion_graph.testing import ScriptedModel


def replay(question: dict[str, Any]) -> dict[str, Any]:
    recorded = question["trials"]
    steps: list[dict[str, str]] = []
    current: dict[str, str] = {}

    def reply(request: str) -> str:
        if not steps:
            return ""
        current.update(steps.pop(0))
        return f"Thought: {current['thought']}\nAction: {current['action']}"

    tools = [Tool(name, lambda text: current["observation"], "Recorded.") for name in ("Search", "Lookup")]
    searcher = react(tools, max_steps=max(len(trial["steps"]) for trial in recorded))

    def actor(brief: Brief) -> Attempt:
        steps[:] = recorded[brief.trial - 1]["steps"]
        return searcher(brief)

    reflections = iter(trial.get("reflection") for trial in recorded)
    agent = create_reflexion_agent(
        ScriptedModel(reply),
        actor=actor,
        evaluator=exact_match(),
        reflector=lambda review: next(reflections),
        max_trials=len(recorded),
        run_once=[],  # Each trial is to see the observations that were recorded for it.
    )
    return dict(agent.invoke({"task": {"prompt": question["question"], "reference": question["answer"]}}))


def main(recording: Path) -> dict[str, Any]:
    questions = [json.loads(line) for line in recording.read_bytes().splitlines() if line.strip()]
    results = [replay(question) for question in questions]
    solved = [len(result["trials"]) for result in results if result["status"] == "passed"]
    longest = max(len(question["trials"]) for question in questions)
    return {
        "solved_by_trial": [sum(used <= trial for used in solved) for trial in range(1, longest + 1)],
        "trials_used": sum(len(result["trials"]) for result in results),
        "trials_recorded": sum(len(question["trials"]) for question in questions),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="hotpotqa-react.jsonl")
    print(json.dumps(main(parser.parse_args().recording)))
