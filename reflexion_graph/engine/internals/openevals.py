"""The arguments that an evaluator of openevals was made with. It keeps them only in its closure."""

from collections.abc import Callable
from inspect import getclosurevars
from typing import Any, NamedTuple

from reflexion_graph.engine.internals import relying_on


class JudgeOptions(NamedTuple):
    prompt: Any  # A text, a `Runnable` or a function.
    model: Any  # A LangChain model, a client of OpenAI's, or `None` if it is given by its name.
    is_boolean: bool  # Whether its score is true or false.


def judge_options(evaluator: Callable[..., Any]) -> JudgeOptions:
    with relying_on("openevals"):
        given = getclosurevars(option_of(evaluator, "scorer")).nonlocals
        is_boolean = not (given["continuous"] or given["choices"] or given["schema"])
        return JudgeOptions(given["prompt"], given["judge"], is_boolean)


def option_of(evaluator: Callable[..., Any], name: str) -> Any:
    with relying_on("openevals"):
        return getclosurevars(evaluator).nonlocals[name]
