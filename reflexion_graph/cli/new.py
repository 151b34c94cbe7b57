"""`reflexion new`: write the template as a project of its own."""

import json
import shutil
from argparse import Namespace
from pathlib import Path

from reflexion_graph.cli.options import Commands
from reflexion_graph.engine.extras import installed_from

_PROJECT = Path(__file__).with_name("project")
_CLONE = Path(__file__).parents[2]

# These are kept with the template, and have another place in a project.
_MOVED = {"test_my_agent.py": "tests", "tasks.csv": "."}


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("new", help="start a project of your own from the template")
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    parser.set_defaults(run=run)


async def run(arguments: Namespace) -> int:
    folder: Path = arguments.folder
    if folder.exists() and (not folder.is_dir() or any(each.name != ".git" for each in folder.iterdir())):
        raise ValueError(f"{folder} exists, and is not an empty folder. Name a new one.")
    if (source := installed_from()) is None:
        raise ValueError(
            "reflexion-graph was installed by its name, so a project could not say where to get it. "
            "Install it from its folder, its wheel's path or its git URL, and try again."
        )

    # A wheel holds a copy of the template. In a clone, it is at the top.
    template = _PROJECT / "my_agent" if (_PROJECT / "my_agent").is_dir() else _CLONE / "my_agent"
    shutil.copytree(template, folder / "my_agent", ignore=shutil.ignore_patterns("__pycache__"))
    for name, place in _MOVED.items():
        (folder / place).mkdir(exist_ok=True)
        (folder / "my_agent" / name).rename(folder / place / name)
    for file in _PROJECT.glob("*.in"):
        text = file.read_text("utf-8")
        for field, extra in (("{core}", "local"), ("{experiments}", "bench")):
            text = text.replace(field, json.dumps(f"reflexion-graph[{extra}] @ {source}"))
        (folder / file.stem).write_text(text, "utf-8")
    print(f"Wrote the project {folder}. Its README.md says how to test it, run it and open it in Studio.")
    return 0
