"""LangChain's, LangSmith's and openevals' own objects as our roles."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from langchain_core.runnables import Runnable
from pydantic_core import to_jsonable_python

from reflexion_graph.engine.runtime.driver import BuiltinRole, call, either
from reflexion_graph.engine.validation.openevals import shipped_by_openevals
from reflexion_graph.roles import Evaluator, Submission

_FOREIGN_ARGUMENTS = ("inputs", "outputs", "reference_outputs", "context")


class ForeignEvaluator(Protocol):
    """A function that takes `outputs`, and any of `inputs` and `reference_outputs`."""

    @property
    def __call__(self) -> Callable[..., Any]: ...


async def invoked(runnable: Runnable[Any, Any], given: Any, **options: Any) -> Any:
    """The result of `invoke` or of `ainvoke`, whichever way the graph is running."""
    return await either(lambda: runnable.invoke(given, **options), lambda: runnable.ainvoke(given, **options))


class _EvaluatorInput(dict[str, Any]):
    """A dictionary for a prompt template, which also has the attributes of the `Submission`."""

    def __init__(self, submission: Submission) -> None:
        given = {"task": submission.task["prompt"], "answer": submission.answer}
        super().__init__(_arguments(submission, {}), **given, reference=unread(submission, "reference"))
        self._submission = submission

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_submission"), name)

    def __getitem__(self, key: str) -> Any:
        return self.get(key) if key in self else super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        if key in ("reference", "reference_outputs"):
            _ = self._submission.reference  # An experiment watches for this.
        if key == "context":
            _ = self._submission.evidence
        return super().get(key, default)


def unread(submission: Submission, field: str) -> Any:
    """A field to pass on if there is one. An experiment is not to take that for the evaluator needing it."""
    return vars(submission)[field]


def as_evaluator(evaluator: Any) -> Evaluator:
    """Also take a `Runnable`, or a function of `inputs`, `outputs` and `reference_outputs`."""
    made_by = as_evaluator, {"evaluator": evaluator}
    if isinstance(evaluator, Runnable):
        return BuiltinRole[Submission, Any](
            lambda submission: invoked(evaluator, _EvaluatorInput(submission)), foreign=True, made_by=made_by
        )
    if not callable(evaluator):
        raise TypeError(f"The evaluator must be a callable or a Runnable, not {evaluator!r:.100}.")
    if shipped := shipped_by_openevals(evaluator):
        return BuiltinRole[Submission, Any](
            lambda submission: shipped.evaluate(
                submission, _arguments(submission, dict.fromkeys(shipped.fields))
            ),
            shipped.prepare,
            foreign=True,
            made_by=made_by,
        )
    try:
        signature = inspect.signature(evaluator)
    except ValueError:  # A built-in type has no signature.
        return evaluator  # type: ignore[no-any-return]
    _check_signature(evaluator, signature)
    parameters = signature.parameters
    if "outputs" not in parameters:
        return evaluator  # type: ignore[no-any-return]
    # A judge like those of openevals takes further fields of its prompt, such as `context`.
    takes_any = "inputs" in parameters and any(each.kind is each.VAR_KEYWORD for each in parameters.values())

    async def evaluate(submission: Submission) -> Any:
        arguments = _arguments(submission, parameters)
        wanted = {name: value for name, value in arguments.items() if name in parameters or takes_any}
        return await call(lambda _: evaluator(**wanted), submission)

    return BuiltinRole(evaluate, foreign=True, made_by=made_by)


def _check_signature(evaluator: Callable[..., Any], signature: inspect.Signature) -> None:
    """Raise now if a call of the evaluator would fail, and not after the first attempt has been paid for."""
    name, parameters = getattr(evaluator, "__name__", type(evaluator).__name__), signature.parameters
    if "Builtin" in str(signature.return_annotation):
        raise TypeError(f"{name} makes an evaluator, so call it: evaluator={name}(...).")
    called = inspect.signature(evaluator, follow_wrapped=False)  # A decorator may supply some arguments.
    try:
        if "outputs" in parameters:
            called.bind(**{each: None for each in _FOREIGN_ARGUMENTS if each in parameters})
            return
        called.bind(None)
        if not {"run", "example"} <= parameters.keys():
            return
    except TypeError:
        pass
    raise TypeError(
        f"The evaluator {name}({', '.join(parameters)}) must take one Submission, or `outputs` and any of "
        "`inputs`, `reference_outputs` and `context`. LangSmith's `run` and `example` do not exist here: "
        "for `run.outputs` take `outputs: dict`, and for `example.outputs` take `reference_outputs: dict`."
    )


def _arguments(submission: Submission, parameters: Mapping[str, inspect.Parameter | None]) -> dict[str, Any]:
    """Texts, as openevals takes them, unless a parameter is annotated as a dictionary, as in LangSmith."""
    task, structured = submission.task, submission.output is not None
    reference = submission.reference if "reference_outputs" in parameters else unread(submission, "reference")
    values: dict[str, Any] = {
        "inputs": task["prompt"],
        "outputs": to_jsonable_python(submission.output) if structured else submission.answer,
        "reference_outputs": reference,
    }
    for name, value in values.items():
        reference_is_dict = name == "outputs" and isinstance(reference, Mapping)
        if (reference_is_dict or _is_dict(parameters.get(name))) and not isinstance(value, Mapping):
            values[name] = {"task": value, **task["data"]} if name == "inputs" else {"answer": value}
    evidence = submission.evidence if "context" in parameters else unread(submission, "evidence")
    context = evidence or "\n\n".join(step["observation"] for step in unread(submission, "steps")).strip()
    if context or "context" in parameters:
        values["context"] = context
    return values


def _is_dict(parameter: inspect.Parameter | None) -> bool:
    """Whether it is annotated as a dictionary. The annotation may be a class, an alias or a string."""
    annotation = str(parameter.annotation) if parameter else ""
    return annotation.removeprefix("<class '").removeprefix("typing.").lower().startswith("dict")
