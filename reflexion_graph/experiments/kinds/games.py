"""ALFWorld and TextWorld games."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from reflexion_graph.experiments.bench.plan import Plan
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import Calls, Variant
from reflexion_graph.prompts import DEFAULTS
from reflexion_graph.roles import Trial
from reflexion_graph.runtime.extras import require
from reflexion_graph.tasks.games.environment import MAX_ACTIONS
from reflexion_graph.tasks.games.evaluators import episode_heuristic
from reflexion_graph.tasks.games.play import play
from reflexion_graph.tasks.games.text_games import SUFFIXES, TextGame, goal_in
from reflexion_graph.validation.tasks import as_task


def roles(variant: Variant, plan: Plan, judge_model: Any) -> dict[str, Any]:
    require("games", "A text game", "textworld", "alfworld")
    return {"actor": play(partial(TextGame, str(variant.game))), "evaluator": episode_heuristic()}


def calls(task: BenchTask, plan: Plan) -> Calls:
    return Calls(MAX_ACTIONS + 1)


async def is_right(task: BenchTask, trial: Trial, plan: Plan) -> bool:
    return bool(trial["details"].get("won"))


def games_in(folder: Path) -> Iterator[Path]:
    return (path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)


def game_task(path: Path, folder: Path) -> BenchTask:
    """`play` itself adds a replaced `play_task` prompt to its instructions."""
    given = as_task(goal_in(path) or DEFAULTS["play_task"])
    return BenchTask(path.relative_to(folder).as_posix(), "game", given, game=str(path.resolve()))
