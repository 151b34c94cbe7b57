"""Flags that several commands share, and readers of their values."""

import os
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _SubParsersAction
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from reflexion_graph.text import MAX_CHARACTERS, decode, read_text

Commands: TypeAlias = "_SubParsersAction[ArgumentParser]"

MODEL_FLAGS = ("model", "base_url", "reflector_model", "temperature", "max_tokens")
LOOP_FLAGS = ("max_trials", "max_reflections", "patience", "summarize", "token_budget", "time_budget")


def at_least(least: float, kind: type[int] | type[float] = int) -> Callable[[str], Any]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) < float("inf"):
            raise ArgumentTypeError(f"must be at least {least:g}, not {text}")
        return value

    return number


def add_output_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the whole result as JSON")


def add_database_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--database", metavar="URL", help="postgresql://... (default: $REFLEXION_DATABASE, else SQLite)"
    )


def add_model_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add(
        "--model",
        metavar="NAME",
        help="PROVIDER:MODEL, local or local:HF_ID (default: $REFLEXION_MODEL, else local)",
    )
    add("--base-url", metavar="URL", help="an OpenAI-compatible server, such as http://localhost:8080/v1")
    add("--reflector-model", metavar="NAME", help="another model for the reflector")
    add(
        "--temperature", type=at_least(0, float), metavar="T", help="(default: the model's own; 0.7 in bench)"
    )
    add("--max-tokens", type=at_least(1), metavar="N", help="the most tokens in one reply")


def add_trial_flags(add: Callable[..., object]) -> None:
    add("--max-trials", type=at_least(1), metavar="N", help="the most attempts (default: 3)")
    add(
        "--max-reflections",
        type=at_least(0),
        default=3,
        metavar="N",
        help="how many the actor reads (default: 3)",
    )
    add("--prompts", type=Path, metavar="FOLDER", help="NAME.md files that replace the built-in prompts")


def add_run_flags(parser: ArgumentParser) -> None:
    """The flags of every command that starts a run."""
    add_output_flags(parser)
    add_database_flag(parser)
    add_model_flags(parser)
    add = parser.add_argument_group("loop").add_argument
    add_trial_flags(add)
    add(
        "--patience",
        type=at_least(0),
        default=2,
        metavar="N",
        help="stop at N repeats; 0: never (default: 2)",
    )
    add("--summarize", action="store_true", help="summarise older reflections in place of dropping them")
    add("--token-budget", type=at_least(1), metavar="N", help="start no model call after N tokens")
    add(
        "--time-budget",
        type=at_least(0.001, float),
        metavar="SECONDS",
        help="start no model call after this time",
    )
    add("--pause", action="store_true", help="stop after each reflection, with exit status 4")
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
        help="of lessons, to measure them (default: 0.2)",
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
        help=f"for {what} (default: {timeout})",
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
