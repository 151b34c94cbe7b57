"""Give each evaluator of openevals what it takes: text, JSON or messages. Refuse one that cannot work."""

import inspect
import json
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from string import Formatter
from typing import Any, Literal

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, convert_to_openai_messages
from langchain_core.prompts import BasePromptTemplate

from reflexion_graph.engine.internals.openevals import judge_options, option_of
from reflexion_graph.engine.messages.steps import steps_as_messages
from reflexion_graph.engine.runtime.driver import call
from reflexion_graph.engine.validation import findings
from reflexion_graph.engine.validation.json_reply import UnreadableReply, find_json
from reflexion_graph.prompts import render
from reflexion_graph.roles import Evaluation, Submission

# In a task's data. The right answer of a task file is text, so its messages are kept here.
EXPECTED_MESSAGES = "expected_messages"

_FIELDS = {"inputs", "outputs", "reference_outputs", "context"}
_CHECKERS = {"mypy_evaluator": "mypy", "pyright_evaluator": "pyright"}


@dataclass(frozen=True)
class Shipped:
    """One of openevals' evaluators, and how to call it.

    Args:
        function: The evaluator.
        bound: The arguments that the user has fixed with `partial`.
        takes: What its `outputs` are. An `answer` is what any function of `outputs` gets, and a `value` is
            read as JSON if the reference is JSON. A `trajectory` is this turn's messages, and a
            `conversation` has the earlier turns too.
        needs_reference: Whether it cannot judge without one.
        fields: Those that its prompt has, if it is a judge.
        true_fails: Whether a true score is a problem that was found.
    """

    function: Callable[..., Any]
    bound: Mapping[str, Any]
    takes: Literal["text", "answer", "value", "records", "trajectory", "conversation"]
    needs_reference: bool = False
    fields: frozenset[str] = frozenset()
    true_fails: bool = False

    async def prepare(self, submission: Submission) -> None:
        self._reference(vars(submission)["reference"], submission)

    async def evaluate(self, submission: Submission, usual: dict[str, Any]) -> Any:
        """`usual` has the arguments that any function of `inputs` and `outputs` gets."""
        reference = self._reference(submission.reference, submission)
        try:
            outputs = self._outputs(submission, usual["outputs"], reference)
        except UnreadableReply as problems:
            return Evaluation(False, 0, render(submission, "invalid_output", problems=problems))
        arguments = {name: usual[name] for name in usual.keys() - self.bound.keys()} if self.fields else {}
        arguments |= {"outputs": outputs, "reference_outputs": reference}
        result = await call(lambda _: self.function(**arguments), submission)
        if self.true_fails:
            return {**result, "score": not result["score"], "passed": not result["score"]}
        if isinstance(result, Mapping) and result.get("key") == "embedding_similarity":
            return {**result, "score": max(result["score"], 0)}  # A cosine can be negative.
        return result

    def _outputs(self, submission: Submission, usual: Any, reference: Any) -> Any:
        if self.takes in ("trajectory", "conversation"):
            earlier = submission.task["history"] if self.takes == "conversation" else []
            asked, answered = HumanMessage(submission.task["prompt"]), AIMessage(submission.answer)
            return convert_to_openai_messages(
                [*earlier, asked, *steps_as_messages(submission.steps), answered]
            )
        if self.takes in ("text", "answer"):
            return submission.answer if self.takes == "text" else usual
        value = usual if submission.output is not None else _like(reference, submission.answer)
        if self.takes == "records" and not (_are_records(value) and type(value) is type(reference)):
            wanted = "a list of JSON objects" if isinstance(reference, list) else "one JSON object"
            raise UnreadableReply(f"The answer must be {wanted}.")
        return value

    def _reference(self, given: Any, submission: Submission) -> Any:
        """The reference as this evaluator takes it. Raises if the task has none that it can use."""
        if self.takes in ("trajectory", "conversation"):
            given = submission.task["data"].get(EXPECTED_MESSAGES, given)
        given = self.bound.get("reference_outputs", given)
        if self.takes == "conversation" and not self.needs_reference:
            return _as_messages(given)
        if not self.needs_reference:
            return "" if given is None and "reference_outputs" in self.fields else given
        if self.takes == "records":
            if not _are_records(records := _parsed(given)):
                raise _no_reference("a JSON object, or a list of them", given)
            return records
        if self.takes in ("trajectory", "conversation"):
            if (messages := _as_messages(given)) is None:
                raise _no_reference('the right trajectory, as a list of {"role": ..., "content": ...}', given)
            return messages if self.takes == "conversation" else _last_turn(messages)
        if given is None:
            raise _no_reference("the right answer", given)
        return given


def shipped_by_openevals(evaluator: Callable[..., Any]) -> Shipped | None:
    """`None` for any other evaluator. Raises for one of openevals' functions that cannot judge an answer."""
    inner: Any = evaluator
    bound: dict[str, Any] = {}
    while isinstance(inner, partial):
        inner, bound = inner.func, inner.keywords | bound
    inner = inspect.unwrap(inner)
    package, _, module = str(getattr(inner, "__module__", "")).partition(".")
    if package != "openevals":
        return None
    shipped = partial(Shipped, evaluator, bound)
    if inner.__name__.startswith("create_") and not module.startswith("simulators"):
        raise TypeError(f"{inner.__name__} makes an evaluator, so call it: evaluator={inner.__name__}(...).")
    match module.split("."):
        case ["string", "embedding_similarity"] if option_of(inner, "algorithm") != "cosine":
            raise ValueError('A dot product is no score from 0 to 1. Use algorithm="cosine".')
        case ["exact"] | ["string", "levenshtein" | "embedding_similarity"]:
            return shipped("value", needs_reference=True)
        case ["json", "match"]:
            return shipped("records", needs_reference=True)
        case ["llm"]:
            return _judge(shipped("answer"), inner)
        case ["trajectory", "llm"]:
            return _judge(shipped("conversation"), inner)
        case ["trajectory", "match" | "strict" | "unordered" | "subset" | "superset"]:
            return shipped("trajectory", needs_reference=True)
        case ["code", "base"]:
            name = option_of(inner, "run_name")
            if (program := _CHECKERS.get(name)) and not shutil.which(program):
                raise ValueError(f"This evaluator runs {program}, which is not on the PATH. Install it.")
            return _judge(shipped("text"), inner) if name == "code_llm_as_judge" else shipped("text")
    raise TypeError(
        f"openevals' {module}.{inner.__name__} is not an evaluator that we know how to call. "
        "Call it in a function of your own, which takes a Submission and returns whether the answer passes."
    )


def _judge(shipped: Shipped, evaluator: Callable[..., Any]) -> Shipped:
    """The evaluator with what its prompt needs, and what its score stands for."""
    prompt, model, is_boolean = judge_options(evaluator)
    if isinstance(prompt, str):
        template, fields = prompt, {field for _, field, _, _ in Formatter().parse(prompt) if field}
    elif isinstance(prompt, BasePromptTemplate):
        fields = set(prompt.input_variables)
        template = "\n".join(_templates_in(prompt))
    elif model is None or isinstance(model, BaseChatModel):  # Its request will show if it asks for a finding.
        return replace(shipped, fields=frozenset({"inputs", "outputs"}))
    else:
        raise ValueError(
            "This judge builds its prompt in code and calls its model past LangChain, so we cannot see "
            "whether a true score is a pass or a problem. Give it a LangChain chat model. "
            f"{findings.OWN_FUNCTION}"
        )
    true_fails = findings.true_is_a_finding(template, is_boolean=is_boolean)
    if missing := sorted(fields - _FIELDS - shipped.bound.keys()):
        raise ValueError(
            f"The judge's prompt needs {{{missing[0]}}}, and an evaluator is given only "
            f"{', '.join(sorted(_FIELDS))}. Pass evaluator=functools.partial(judge, {missing[0]}=...), "
            "or call the judge in a function of your own."
        )
    return replace(
        shipped,
        takes="conversation" if findings.reads_a_conversation(template) else shipped.takes,
        needs_reference="reference_outputs" in fields and not findings.can_do_without_reference(template),
        fields=frozenset({"outputs", *fields}),
        true_fails=true_fails,
    )


def _templates_in(prompt: Any) -> list[str]:
    """The text of each part of a LangChain prompt."""
    if parts := prompt if isinstance(prompt, list) else getattr(prompt, "messages", None):
        return [text for part in parts for text in _templates_in(part)]
    if hasattr(prompt, "prompt"):
        return _templates_in(prompt.prompt)
    return [str(getattr(prompt, "template", None) or getattr(prompt, "content", ""))]


def _like(reference: Any, answer: str) -> Any:
    """The answer as JSON, if the reference is that kind of JSON."""
    kind = {dict: "object", list: "array", bool: "boolean", int: "number", float: "number"}.get(
        type(reference)
    )
    value: Any = answer
    with suppress(UnreadableReply):
        value = json.loads(find_json(answer, kind)) if kind else answer
    # LangSmith's datasets keep a text under a key.
    return {"answer": answer} if _has_answer(reference) and not _has_answer(value) else value


def _has_answer(value: Any) -> bool:
    return isinstance(value, dict) and "answer" in value


def _parsed(value: Any) -> Any:
    with suppress(UnreadableReply):
        return json.loads(find_json(value)) if isinstance(value, str) else value
    return value


def _are_records(value: Any) -> bool:
    return all(isinstance(each, dict) for each in (value if isinstance(value, list) else [value]))


def _as_messages(reference: Any) -> list[Any] | None:
    """The reference as OpenAI's messages. `None` if it is anything else."""
    parsed = _parsed(reference)
    listed = parsed.get("messages", [parsed]) if isinstance(parsed, dict) else parsed
    if isinstance(listed, list) and listed and not any(isinstance(each, str) for each in listed):
        with suppress(ValueError, TypeError, KeyError, NotImplementedError):
            return list(convert_to_openai_messages([_with_defaults(each) for each in listed]))
    return None


def _last_turn(messages: list[Any]) -> list[Any]:
    asked = [at for at, message in enumerate(messages) if message["role"] == "user"]
    return messages[max(asked, default=0) :]


def _with_defaults(message: Any) -> Any:
    """openevals lets a reference leave out the ids, and the text of a message that only calls tools."""
    if not isinstance(message, dict):
        return message
    filled = {**message, "content": message.get("content") or ""}
    if message.get("role") == "tool":
        filled.setdefault("tool_call_id", "")
    if calls := message.get("tool_calls"):
        filled["tool_calls"] = [{"id": "", **each} for each in calls]
    return filled


def _no_reference(wanted: str, given: Any) -> ValueError:
    found = "none" if given is None else f"one of the type {type(given).__name__}"
    return ValueError(
        f'This evaluator of openevals needs {wanted} as the task\'s "reference", and the task has {found}. '
        "Where tasks have none, pass evaluator=functools.partial(evaluator, reference_outputs=...)."
    )
