"""`reflexion play`: win a game."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from reflexion_graph.cli.options import Commands, add_run_flags, at_least, picked


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("play", help="win a text game, a Gymnasium environment or a web task")
    add = parser.add_argument
    add("game", metavar="GAME", help="a TextWorld or ALFWorld game file, gym:[MODULE:]ID, or miniwob:TASK")
    add(
        "--actor",
        choices=("react", "plan"),
        default="react",
        help="how the model plays: react asks it for each action (the default), and plan has it plan ahead",
    )
    add(
        "--evaluator",
        choices=("heuristic", "judge"),
        default="heuristic",
        help="what explains a lost episode: heuristic for fixed rules (the default), or judge for the model",
    )
    add(
        "--max-actions",
        type=at_least(1),
        default=31,
        metavar="N",
        help="the most actions to take in one episode (default: 31)",
    )
    add(
        "--seed",
        type=at_least(0),
        metavar="N",
        help="the seed that chooses the instance of the task (default: 0); the model samples with it too",
    )
    add_run_flags(parser)
    parser.set_defaults(run=run)


async def run(arguments: Namespace) -> int:
    from reflexion_graph.cli.running import start
    from reflexion_graph.prompts import DEFAULTS, load_prompts
    from reflexion_graph.tasks.games.environment import episode_in

    options = picked(arguments, "game", "actor", "evaluator", "max_actions", "seed")
    if not arguments.game.startswith(("gym:", "miniwob:")):
        path = Path(arguments.game)
        options["game"] = str((path / "game.tw-pddl" if path.is_dir() else path).absolute())
    prompts = DEFAULTS | load_prompts(arguments.prompts)
    async with episode_in(lambda: _environment(options), 0, render=prompts.__getitem__) as episode:
        opening = episode.steps[0]["observation"]
    return await start(arguments, {"prompt": opening}, search_trials=60, **options)


def parts(options: dict[str, Any]) -> dict[str, Any]:
    """The actor and the evaluator of a new or a resumed run."""
    from reflexion_graph import adaplanner, episode_heuristic, episode_judge, play
    from reflexion_graph.cli.models import judge_model
    from reflexion_graph.evaluators.judge import with_model

    actor = adaplanner if options["actor"] == "plan" else play
    judge = with_model(episode_judge(), judge_model(options))
    return {
        "actor": actor(lambda: _environment(options), max_actions=options["max_actions"]),
        "evaluator": judge if options["evaluator"] == "judge" else episode_heuristic(),
    }


def _environment(options: dict[str, Any]) -> Any:
    from reflexion_graph import GymEnvironment, MiniWoB, TextGame

    kind, _, name = options["game"].partition(":")
    seed = options["seed"] or 0
    if kind == "gym":
        return GymEnvironment(name, seed)
    if kind == "miniwob":
        return MiniWoB(name, seed)
    return TextGame(options["game"])
