"""Flags that several commands share, and readers of their values."""

import os
import re
import sys
from argparse import ArgumentError, ArgumentParser, ArgumentTypeError, Namespace, _SubParsersAction
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from reflexion_graph.text import MAX_CHARACTERS, decode, read_text

Commands: TypeAlias = "_SubParsersAction[ArgumentParser]"

MODEL_FLAGS = ("model", "base_url", "reflector_model", "temperature", "max_tokens")
LOOP_FLAGS = ("max_trials", "max_reflections", "patience", "summarize", "token_budget", "time_budget")
# The first release stored runs without these.
OTHER_MODEL_FLAGS = ("seed", "judge_model", "escalate_to")
LIMIT_FLAGS = ("pass_score", "stop_after_no_gain", "cost_budget")


def at_least(least: float, kind: type[int] | type[float] = int) -> Callable[[str], Any]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) < float("inf"):
            raise ArgumentTypeError(f"must be at least {least:g}, not {text}")
        return value

    return number


def price(text: str) -> tuple[str, dict[str, float]]:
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


def add_database_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--database", metavar="URL", help="postgresql://... (default: $REFLEXION_DATABASE, else SQLite)"
    )


def add_model_flags(parser: ArgumentParser, *, whole_run: bool = False) -> None:
    """With `whole_run`, also `OTHER_MODEL_FLAGS` and `--price`."""
    add = parser.add_argument_group("model").add_argument
    add(
        "--model",
        metavar="NAME",
        help="PROVIDER:MODEL, local or local:HF_ID (default: $REFLEXION_MODEL, else local)",
    )
    add("--base-url", metavar="URL", help="an OpenAI-compatible server, such as http://localhost:8080/v1")
    add("--reflector-model", metavar="NAME", help="another model for the reflector")
    add(
        "--temperature",
        type=at_least(0, float),
        metavar="T",
        help="for sampling (default: the model's own; 0.7 in bench)",
    )
    add("--max-tokens", type=at_least(1), metavar="N", help="the most tokens in one reply")
    if not whole_run:
        return
    with suppress(ArgumentError):  # The command may have a --seed of its own, which then serves both ends.
        add("--seed", type=at_least(0), metavar="N", help="for sampling, where the model takes a seed")
    add("--judge-model", metavar="NAME", help="another model for a judge")
    add(
        "--escalate-to",
        action="append",
        metavar="NAME",
        help="the model that the move `escalate` goes to; repeat it for a ladder of models",
    )
    add(
        "--price",
        action="append",
        type=price,
        metavar="NAME=INPUT,OUTPUT[,CACHED]",
        help="a model's price, in dollars for a million tokens; may be repeated",
    )


def prices(arguments: Namespace) -> dict[str, dict[str, float]] | None:
    """The factory's `prices`."""
    return dict(arguments.price or []) or None


def add_limit_flags(add: Callable[..., object]) -> None:
    """`LIMIT_FLAGS`."""
    add("--pass-score", type=float, metavar="SCORE", help="a score passes from here, up to 1 (default: 1)")
    add(
        "--stop-after-no-gain",
        type=at_least(1),
        metavar="N",
        help="stop after N trials without a better score",
    )
    add("--cost-budget", type=float, metavar="DOLLARS", help="start no model call once this much is spent")


def given(options: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """Those of the named options that were set, so that the others keep their defaults."""
    return {name: options[name] for name in names if options.get(name) is not None}


def add_trial_flags(add: Callable[..., object]) -> None:
    add("--max-trials", type=at_least(1), metavar="N", help="the most attempts (default: 3)")
    add(
        "--max-reflections",
        type=at_least(0),
        default=3,
        metavar="N",
        help="how many reflections the actor reads (default: 3)",
    )
    add("--prompts", type=Path, metavar="FOLDER", help="NAME.md files that replace the built-in prompts")


def add_run_flags(parser: ArgumentParser) -> None:
    """The flags of every command that starts a run."""
    add_output_flags(parser)
    add_database_flag(parser)
    add_model_flags(parser, whole_run=True)
    add = parser.add_argument_group("loop").add_argument
    add_trial_flags(add)
    add(
        "--schedule",
        metavar="MOVE,MOVE",
        help="what leads to trial 2, 3 and so on: reflect, rethink, revise, retry or escalate. "
        "The last move repeats (default: reflect)",
    )
    add(
        "--patience",
        type=at_least(0),
        default=2,
        metavar="N",
        help="stop after N repeated attempts, or never with 0 (default: 2)",
    )
    add("--summarize", action="store_true", help="summarise older reflections in place of dropping them")
    add("--token-budget", type=at_least(1), metavar="N", help="start no model call after N tokens")
    add(
        "--time-budget",
        type=at_least(0.001, float),
        metavar="SECONDS",
        help="start no model call after this time",
    )
    add_limit_flags(add)
    add("--pause", action="store_true", help="stop before each further trial, with exit status 4")
    add(
        "--lessons",
        nargs="?",
        const="default",
        metavar="NAME",
        help="use and keep lessons across tasks, under NAME",
    )
    add(
        "--withhold",
        type=at_least(0, float),
        default=0.2,
        metavar="SHARE",
        help="fraction of retrieved lessons hidden from the actor, to measure their effect (default: 0.2)",
    )
    add(
        "--search",
        choices=("lats", "beam"),
        help="search a tree of attempts, with --max-trials nodes (default: 12)",
    )
    add(
        "--width",
        type=at_least(1),
        default=3,
        metavar="N",
        help="children of each node in a search (default: 3)",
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
    return {name: getattr(arguments, name) for name in names}


def text_or_file(value: str) -> str:
    """A file's text, standard input for `-`, or else the value itself."""
    if value == "-":
        return decode(sys.stdin.buffer.read(4 * MAX_CHARACTERS + 8), Path("standard input"))
    # A mistyped file name must not become the task.
    if os.path.exists(value) or re.fullmatch(r"\S+\.[A-Za-z]{1,4}|[.~]*/\S+", value):  # noqa: PTH110
        return read_text(Path(value))
    return value


def writable(path: Path | None, *inputs: Path | str | None) -> str | None:
    """Check an output file before any model call, and make its path absolute for a later resume."""
    if path is None:
        return None
    if path.is_dir() or not os.access(path.resolve().parent, os.W_OK) or not path.resolve().parent.is_dir():
        raise ValueError(f"{path}: cannot be written. Name a file in a folder that exists.")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path}: not a regular file. Leave out -o to print the result.")
    if path.exists() and any(each and os.path.exists(each) and path.samefile(each) for each in inputs):  # noqa: PTH110
        raise ValueError(f"{path}: this is an input, and would be overwritten. Name another file.")
    return str(path.resolve())
