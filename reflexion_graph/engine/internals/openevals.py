"""What a judge of openevals was made with. It is a plain function, which keeps that only in its closure."""

from inspect import getclosurevars, isfunction
from typing import Any

from reflexion_graph.engine.internals import relying_on


def judge_arguments(evaluator: Any) -> dict[str, Any] | None:
    """`None` unless it comes from `create_llm_as_judge` or `create_async_llm_as_judge`."""
    if not (isfunction(evaluator) and evaluator.__globals__.get("__name__") == "openevals.llm"):
        return None
    with relying_on("openevals"):
        given = getclosurevars(getclosurevars(evaluator).nonlocals["scorer"]).nonlocals
        return {name: given[name] for name in ("prompt", "continuous", "choices", "schema")}
