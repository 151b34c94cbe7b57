"""ALFWorld's own planner plays each game in a folder through our adapter and loop. No model is involved."""

import argparse
from functools import partial
from pathlib import Path

import textworld
from alfworld.agents.environment.alfred_tw_env import AlfredDemangler

from reflexion_graph import TextGame, create_reflexion_agent, episode_heuristic, play
from reflexion_graph.testing import ScriptedModel


def plan_for(path: Path) -> list[str]:
    game = textworld.start(str(path), textworld.EnvInfos(policy_commands=True), wrappers=[AlfredDemangler()])
    return list(game.reset()["policy_commands"])


def wins(path: Path) -> bool:
    model = ScriptedModel([*(f"Action: {command}" for command in plan_for(path)), ""])
    agent = create_reflexion_agent(
        model, actor=play(partial(TextGame, path)), evaluator=episode_heuristic(), max_trials=1
    )
    return bool(agent.invoke({"task": "Win the game."})["status"] == "passed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", type=Path, help="a folder of ALFWorld games")
    games = sorted(parser.parse_args().games.rglob("*.tw-pddl"))
    lost = [path for path in games if not wins(path)]
    print(*lost, f"{len(games) - len(lost)} of {len(games)} games won", sep="\n")
