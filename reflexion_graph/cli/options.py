"""Flags that several commands share, and readers of their values."""

import os
import re
import sys
from argparse import ArgumentError, ArgumentParser, ArgumentTypeError, Namespace, _SubParsersAction
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from reflexion_graph.engine.settings.context import SETTINGS
from reflexion_graph.engine.text import MAX_CHARACTERS, decode, read_text

Commands: TypeAlias = "_SubParsersAction[ArgumentParser]"

MODEL_FLAGS = ("model", "base_url", "reflector_model", "temperature", "max_tokens")
# The first release stored runs without these.
OTHER_MODEL_FLAGS = ("seed", "judge_model", "escalate_to")

# The flags that are settings of the loop, each with its type and placeholder. `Context` declares the rest.
SETTING_FLAGS: dict[str, tuple[type[int] | type[float], str]] = {
    "max_trials": (int, "N"),
    "max_reflections": (int, "N"),
    "stop_after_no_gain": (int, "N"),
    "pass_score": (float, "SCORE"),
    "token_budget": (int, "N"),
    "time_budget": (float, "SECONDS"),
    "cost_budget": (float, "DOLLARS"),
}
_TRIAL_FLAGS = ("max_trials", "max_reflections")

RECORDED_RUNS = "a log, a sheet of labels, a file of conversations, or langsmith-project:NAME"


def at_least(least: float, kind: type[int] | type[float] = int) -> Callable[[str], Any]:
    """A flag's `type`, for a finite number with a lower limit."""

    def number(text: str) -> float:
        value = kind(text)
        if not least <= value < float("inf"):
            raise ArgumentTypeError(f"must be at least {least:g}, not {text}")
        return value

    return number


def price(text: str) -> tuple[str, dict[str, float]]:
    """The `type` of `--price`: a model's name, and its prices."""
    name, _, amounts = text.rpartition("=")
    with suppress(ValueError, ArgumentTypeError):
        dollars = [at_least(0, float)(each.strip().removeprefix("$")) for each in amounts.split(",")]
        if name.strip() and len(dollars) in (2, 3):
            return name.strip(), dict(zip(("input", "output", "cached"), dollars, strict=False))
    raise ArgumentTypeError(
        f"write NAME=INPUT,OUTPUT[,CACHED] in dollars for a million tokens, like m=0.5,1.5, not {text!r}"
    )


def add_output_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the whole result as JSON")


def add_since_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--since", metavar="WHEN", help="only the runs since a date, or an age such as 7d")


def add_source_flags(parser: ArgumentParser) -> None:
    """For a command that reads recorded runs and is no experiment, which would have `--columns` already."""
    parser.add_argument(
        "--columns", metavar="FIELD=NAME,...", help="name the columns, such as messages=traj,score=reward"
    )
    add_since_flag(parser)


def add_force_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace the file of -o if it exists")


def add_database_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--database",
        metavar="URL",
        help="keep runs and lessons in the Postgres database at this postgresql:// URL "
        "(default: $REFLEXION_DATABASE, else a SQLite file in your data folder)",
    )


def add_model_flags(parser: ArgumentParser, *, whole_run: bool = False) -> None:
    """Add the flags that choose models. `whole_run` adds the seed, the judge, escalation and prices."""
    add = parser.add_argument_group("model").add_argument
    add(
        "--model",
        metavar="NAME",
        help="the model to use: PROVIDER:MODEL, local for the embedded model, or local:ID for one from "
        "Hugging Face (default: $REFLEXION_MODEL, else local)",
    )
    add_connection_flags(add)
    add("--reflector-model", metavar="NAME", help="the model that writes reflections (default: --model)")
    if not whole_run:
        return
    with suppress(ArgumentError):  # The command may have a --seed of its own, which then serves both ends.
        add("--seed", type=at_least(0), metavar="N", help="the seed for sampling, if the model takes one")
    add("--judge-model", metavar="NAME", help="the model that judges answers (default: --model)")
    add(
        "--escalate-to",
        action="append",
        metavar="NAME",
        help="the stronger model that the move escalate switches to; repeat the flag for several, in order",
    )
    add_price_flag(add)


def add_connection_flags(add: Callable[..., object]) -> None:
    add(
        "--base-url",
        metavar="URL",
        help="the address of an OpenAI-compatible server, such as http://localhost:8080/v1",
    )
    add(
        "--temperature",
        type=at_least(0, float),
        metavar="T",
        help="the sampling temperature (default: the model's own; in experiments, 0.7 where it is allowed)",
    )
    add(
        "--max-tokens",
        type=at_least(1),
        metavar="N",
        help="the most tokens that a model may write in one reply",
    )


def add_price_flag(add: Callable[..., object]) -> None:
    add(
        "--price",
        action="append",
        type=price,
        metavar="NAME=INPUT,OUTPUT[,CACHED]",
        help="a model's price, in dollars for a million tokens; repeat the flag for each model",
    )


def prices(arguments: Namespace) -> dict[str, dict[str, float]] | None:
    """The `--price` flags, as the factories take them in `prices=`."""
    by_model = dict(arguments.price or [])
    for name, amounts in arguments.price or []:
        if amounts != by_model[name]:
            raise ValueError(f"--price was given twice for {name}. Leave one of them out.")
    return by_model or None


def add_setting_flag(add: Callable[..., object], name: str) -> None:
    """Add a flag of `SETTING_FLAGS`, with the setting's own description and check. Left out, it is `None`."""
    kind, placeholder = SETTING_FLAGS[name]

    def number(text: str) -> Any:
        value = kind(text)
        try:
            return SETTINGS[name].check("it", value)
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from None

    add(f"--{name.replace('_', '-')}", type=number, metavar=placeholder, help=_help_for(name))


def _help_for(name: str, addition: str = "") -> str:
    description, default = SETTINGS[name].description, SETTINGS[name].default
    text = description[0].lower() + description[1:].removesuffix(".") + addition
    return f"{text} (default: {default})" if default else text


def given(options: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """Those of the named options that were set, so that the others keep their defaults."""
    return {name: options[name] for name in names if options.get(name) is not None}


def add_trial_flags(add: Callable[..., object]) -> None:
    for name in _TRIAL_FLAGS:
        add_setting_flag(add, name)
    add(
        "--prompts",
        type=Path,
        metavar="FOLDER",
        help="a folder of NAME.md files that replace the built-in prompts of those names",
    )


def add_playbook_flag(add: Callable[..., object]) -> None:
    add(
        "--playbook",
        type=Path,
        metavar="FILE",
        help="a Markdown file of standing advice, such as AGENTS.md, that the actor reads in every request",
    )


def add_run_flags(parser: ArgumentParser) -> None:
    """The flags of every command that starts a run."""
    add_output_flags(parser)
    add_database_flag(parser)
    add_model_flags(parser, whole_run=True)
    add = parser.add_argument_group("loop").add_argument
    add_trial_flags(add)
    add_playbook_flag(add)
    add(
        "--schedule",
        metavar="MOVE,MOVE",
        help="the moves that lead to trial 2, 3 and so on: reflect, rethink, revise, retry or escalate; "
        "the last move repeats (default: reflect)",
    )
    add("--patience", type=at_least(0), metavar="N", help=_help_for("patience", "; 0 turns this off"))
    add("--summarize", action="store_true", help=_help_for("summarize"))
    for name in SETTING_FLAGS:
        if name not in _TRIAL_FLAGS:
            add_setting_flag(add, name)
    add(
        "--pause",
        action="store_true",
        help="stop before each further trial, with exit status 4; continue with `reflexion runs resume`",
    )
    add(
        "--lessons",
        nargs="?",
        const="default",
        metavar="NAME",
        help="use lessons from earlier tasks and keep new ones, in the collection NAME (default: default)",
    )
    add(
        "--withhold",
        type=at_least(0, float),
        default=0.2,
        metavar="SHARE",
        help="the share of recalled lessons to hide from the actor, to measure their effect (default: 0.2)",
    )
    add(
        "--search",
        choices=("lats", "beam"),
        help="search a tree of attempts by this method; "
        "--max-trials is then its size (default: 12, or 60 in play)",
    )
    add(
        "--width",
        type=at_least(1),
        default=3,
        metavar="N",
        help="how many attempts a search makes from each node (default: 3)",
    )


def add_sandbox_flags(parser: ArgumentParser, timeout: float, what: str) -> None:
    add = parser.add_argument
    add(
        "--timeout",
        type=at_least(0.1, float),
        default=timeout,
        metavar="SECONDS",
        help=f"the time limit for {what} (default: {timeout})",
    )
    add(
        "--unconfined",
        action="store_true",
        help="run the model's code with your own rights, outside the sandbox",
    )


def picked(arguments: Namespace, *names: str) -> dict[str, Any]:
    """The values of the named flags, as a dictionary."""
    return {name: getattr(arguments, name) for name in names}


def text_or_file(value: str) -> str:
    """A file's text, standard input for `-`, or else the value itself."""
    if value == "-":
        return decode(sys.stdin.buffer.read(4 * MAX_CHARACTERS + 8), Path("standard input"))
    # A mistyped file name must not become the task.
    if os.path.exists(value) or re.fullmatch(r"\S+\.[A-Za-z]{1,4}|[.~]*/\S+", value):  # noqa: PTH110
        return read_text(Path(value))
    return value


def writable(path: Path | None, *inputs: Path | str | None, force: bool) -> str | None:
    """Check an output file before any model call, and make its path absolute for a later resume."""
    if path is None:
        return None
    folder = path.resolve().parent
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ValueError(f"{path}: cannot be written. Name a file in a folder that exists.")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path}: not a regular file. Leave out -o to print the result.")
    if path.exists() and any(each and os.path.exists(each) and path.samefile(each) for each in inputs):  # noqa: PTH110
        raise ValueError(f"{path}: this is an input, and would be overwritten. Name another file.")
    if path.exists() and not force:
        raise ValueError(f"{path} exists. Name another file, or replace it with --force.")
    return str(path.resolve())
