"""LangChain's, LangSmith's and openevals' own objects as our roles."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from langchain_core.runnables import Runnable
from pydantic_core import to_jsonable_python

from reflexion_graph.roles import Evaluator, Submission
from reflexion_graph.runtime.driver import BuiltinRole, call, either


class ForeignEvaluator(Protocol):
    """A function that takes `outputs`, and any of `inputs` and `reference_outputs`."""

    @property
    def __call__(self) -> Callable[..., Any]: ...


async def invoked(runnable: Runnable[Any, Any], given: Any, **options: Any) -> Any:
    return await either(lambda: runnable.invoke(given, **options), lambda: runnable.ainvoke(given, **options))


class _EvaluatorInput(dict[str, Any]):
    """A dictionary for a prompt template, which also has the attributes of the `Submission`."""

    def __init__(self, submission: Submission) -> None:
        given = {
            "task": submission.task["prompt"],
            "answer": submission.answer,
            "reference": submission.reference,
        }
        super().__init__(_arguments(submission, {}), **given)
        vars(self).update(vars(submission))


def as_evaluator(evaluator: Any) -> Evaluator:
    """Also take a `Runnable`, or a function of `inputs`, `outputs` and `reference_outputs`."""
    if isinstance(evaluator, Runnable):
        return BuiltinRole[Submission, Any](
            lambda submission: invoked(evaluator, _EvaluatorInput(submission)), foreign=True
        )
    if not callable(evaluator):
        raise TypeError(f"The evaluator must be a callable or a Runnable, not {evaluator!r:.100}.")
    try:
        parameters = inspect.signature(evaluator).parameters
    except ValueError:  # A built-in type has no signature.
        return evaluator  # type: ignore[no-any-return]
    if "outputs" not in parameters:
        return evaluator  # type: ignore[no-any-return]
    # The judges of openevals take further fields of their prompt, such as `context`. Its metrics do not.
    takes_any = "inputs" in parameters and any(each.kind is each.VAR_KEYWORD for each in parameters.values())

    async def evaluate(submission: Submission) -> Any:
        arguments = _arguments(submission, parameters)
        wanted = {name: value for name, value in arguments.items() if name in parameters or takes_any}
        return await call(lambda _: evaluator(**wanted), submission)

    return BuiltinRole(evaluate, foreign=True)


def _arguments(submission: Submission, parameters: Mapping[str, inspect.Parameter]) -> dict[str, Any]:
    """Texts, as openevals takes them, unless a parameter is annotated as a dictionary, as in LangSmith."""
    task, structured = submission.task, submission.output is not None
    values: dict[str, Any] = {
        "inputs": task["prompt"],
        "outputs": to_jsonable_python(submission.output) if structured else submission.answer,
        "reference_outputs": submission.reference,
    }
    for name, value in values.items():
        annotation = parameters[name].annotation if name in parameters else None
        as_dict = str(annotation).removeprefix("<class '").removeprefix("typing.").lower().startswith("dict")
        as_dict |= name == "outputs" and isinstance(submission.reference, Mapping)
        if as_dict and not isinstance(value, Mapping):
            values[name] = {"task": value, **task["data"]} if name == "inputs" else {"answer": value}
    context = submission.evidence or "\n\n".join(step["observation"] for step in submission.steps).strip()
    return values | ({"context": context} if context or "context" in parameters else {})
