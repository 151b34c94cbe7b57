"""ALFWorld and TextWorld games."""

from functools import partial
from typing import Any

from reflexion_graph.engine.extras import require
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import Calls, TaskOptions, Variant
from reflexion_graph.roles import Trial
from reflexion_graph.tasks.games.environment import MAX_ACTIONS
from reflexion_graph.tasks.games.evaluators import episode_heuristic
from reflexion_graph.tasks.games.play import play
from reflexion_graph.tasks.games.text_games import TextGame


def roles(variant: Variant, options: TaskOptions, judge_model: Any) -> dict[str, Any]:
    require("games", "A text game", "textworld", "alfworld")
    return {"actor": play(partial(TextGame, str(variant.game))), "evaluator": episode_heuristic()}


def calls(task: BenchTask, options: TaskOptions) -> Calls:
    return Calls(MAX_ACTIONS + 1)


async def is_right(task: BenchTask, trial: Trial, options: TaskOptions) -> bool:
    return bool(trial["details"].get("won"))
