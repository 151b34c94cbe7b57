"""The paper's experiment on decisions, with a real model: games with and without reflections and examples.

    python -m benchmarks.real_models.games URL --alfworld valid_unseen --out DIR
    python -m benchmarks.real_models.games URL --out DIR

URL is an OpenAI-compatible server with one model, and the same command resumes. Without `--alfworld`, the
games are TextWorld's, made from fixed seeds. The examples are the model's own wins in other games.
"""

import argparse
import random
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.real_models.paper import TEMPERATURE, Record, latest_records, print_summary
from reflexion_graph import (
    Attempt,
    Brief,
    Playbook,
    TextGame,
    create_reflexion_agent,
    episode_heuristic,
    load_model,
    play,
    run_benchmark,
)
from reflexion_graph.engine.models import served_model
from reflexion_graph.experiments.statistics import compare
from reflexion_graph.memory.examples.rows import example_steps

MAX_TRIALS, MAX_TOKENS, EXAMPLES_A_GAME = 2, 200, 2
MAX_ACTIONS = {".tw-pddl": 20, ".z8": 10}  # Below the paper's 30, so that a run fits in an hour on a CPU.
TW_MAKE = "custom --world-size 3 --nb-objects 6 --quest-length 3 --silent"
FIRST_TRAINING_SEED = 101


def alfworld_games(folder: Path, tests: int, training: int) -> tuple[list[Path], list[Path]]:
    games = sorted(folder.rglob("*.tw-pddl"))
    random.Random(0).shuffle(games)
    return games[:tests], games[tests : tests + training]


def textworld_games(folder: Path, tests: int, training: int) -> tuple[list[Path], list[Path]]:
    def made(seed: int) -> Path:
        if not (game := folder / str(seed) / "game.z8").exists():
            program = Path(sys.executable).with_name("tw-make")
            subprocess.run([program, *TW_MAKE.split(), f"--seed={seed}", f"--output={game}"], check=True)
        return game

    return [made(1 + at) for at in range(tests)], [made(FIRST_TRAINING_SEED + at) for at in range(training)]


def as_row(path: Path) -> dict[str, Any]:
    with closing(TextGame(path)) as game:
        game.reset()
        return {"id": path.parent.name, "prompt": game.stated_goal, "data": {"game": str(path)}}


def player(brief: Brief) -> Attempt:
    path = Path(brief.task["data"]["game"])
    return play(partial(TextGame, path), max_actions=MAX_ACTIONS[path.suffix])(brief)


def wins(records: list[Record]) -> list[dict[str, Any]]:
    return [
        {"prompt": each["task"]["prompt"], "answer": trial["answer"], "steps": example_steps(trial["steps"])}
        for each in records
        for trial in each["trials"]
        if trial["passed"]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--alfworld", type=Path, metavar="FOLDER")
    parser.add_argument("--games", type=int, default=12, help="how many are tested")
    parser.add_argument("--training", type=int, default=4, help="how many others are played for examples")
    parser.add_argument("--strategies", default="retry,reflexion")
    given = parser.parse_args()
    model = load_model(served_model(given.url), given.url, TEMPERATURE, MAX_TOKENS)

    def run(name: str, games: list[Path], strategies: str, playbook: Playbook | None = None) -> list[Record]:
        agent = create_reflexion_agent(
            model, actor=player, evaluator=episode_heuristic(), max_trials=MAX_TRIALS, playbook=playbook
        )
        summary = run_benchmark(
            [as_row(game) for game in games],
            out=given.out / name,
            agent=agent,
            scorer=episode_heuristic(),
            strategies=strategies,
            reuse=True,
            langsmith=False,
        )
        print(f"== {name}")
        records = latest_records(given.out / name)
        print_summary(summary, records, MAX_TRIALS)
        return records

    if given.alfworld:
        tests, training = alfworld_games(given.alfworld, given.games, given.training)
    else:
        tests, training = textworld_games(given.out / "games", given.games, given.training)
    examples = wins(run("training", training, "reflexion")) if training else []
    without = {each["task_id"]: each["truth"][:1] == [True] for each in run("test", tests, given.strategies)}
    if examples:
        helped = run("examples", tests, "single", Playbook(examples=examples, count=EXAMPLES_A_GAME))
        first_trials = [each["truth"] == [True] for each in helped]
        difference = compare(first_trials, [without[each["task_id"]] for each in helped])
        print(f"First trials with {len(examples)} examples, against none: {difference}")


if __name__ == "__main__":
    main()
