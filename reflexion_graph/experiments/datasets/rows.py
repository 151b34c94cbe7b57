"""Turn one row, whose fields have our names, into a task."""

import re
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import convert_to_openai_messages

from reflexion_graph.engine.tables import Columns
from reflexion_graph.engine.tables.cells import is_filled, structured, text_in
from reflexion_graph.engine.validation.openevals import EXPECTED_MESSAGES
from reflexion_graph.engine.validation.tasks import as_task
from reflexion_graph.evaluators.criteria import read_criteria
from reflexion_graph.experiments.datasets.columns import FIELDS
from reflexion_graph.experiments.datasets.logs import THREAD
from reflexion_graph.experiments.datasets.messages import messages_in
from reflexion_graph.experiments.datasets.optional import needs_folder
from reflexion_graph.experiments.datasets.task import BenchTask

ATTACHED = "attached_blocks"  # The column with the content blocks that follow the prompt.
READ_FIELDS = frozenset({*FIELDS, THREAD, ATTACHED}) - {"split", "group"}

_GSM8K_ANSWER = re.compile(r"####[ \t]*(-?[\d,.]+)\Z")


def as_bench_task(
    row: dict[str, Any], id: str, columns: Columns, sources: dict[str, str], *, custom: bool
) -> BenchTask:
    """`sources` has the file's own name for each field, which is the one that an error gives."""
    blocks = row.get("prompt") if _is_blocks(row.get("prompt")) else None
    if sources.get("prompt") == "messages" and not blocks and _is_nested(row.get("prompt")):
        raise ValueError(
            '"messages" cannot be read as a conversation. Each message needs its "content", and one of the '
            "roles user, assistant, system and tool."
        )
    prompt = "" if blocks else text_in(row, "prompt")
    if attached := row.get(ATTACHED):
        blocks = [*(blocks or ([{"type": "text", "text": prompt.strip()}] if prompt else [])), *attached]
    if not (prompt or blocks):
        raise ValueError(
            f'"{sources.get("prompt", "prompt")}" is empty.'
            if "prompt" in row
            else columns.missing({sources.get(field, field): value for field, value in row.items()})
        )
    if is_published_code(row):
        with needs_folder("code"):
            from reflexion_graph.experiments.datasets.code import completion_task, mbpp_task

        return mbpp_task(row, id, prompt) if "test_list" in row else completion_task(row, id, prompt)

    data = structured(row.get("data"))
    given = as_task(
        {
            "prompt": blocks or prompt.strip(),
            "history": row.get("history") or [],
            "data": data if isinstance(data, dict) else {},
            "reference": _reference(row["answer"], custom=custom) if is_filled(row.get("answer")) else None,
        }
    )
    filled = [name for name in ("answer", "tests", "rubric") if is_filled(row.get(name))]
    if len(filled) > 1 and not custom:
        raise ValueError(f'both "{filled[0]}" and "{filled[1]}" are filled in. Keep one.')
    if row.get("context"):
        given["data"]["documents"] = _passages(row["context"])
    if "rubric" in filled:
        given["data"]["rubric"] = _criteria(text_in(row, "rubric"))
    untested = not filled and "tests" in row and not {"answer", "rubric"} & set(row)
    if "tests" in filled or is_filled(row.get("hidden_tests")) or untested:
        with needs_folder("code"):
            from reflexion_graph.experiments.datasets import code

        if "tests" in filled:
            given["data"]["tests"] = code.tests_in(row, "tests")
        hidden = code.tests_in(row, "hidden_tests") or (None if "tests" in filled else "")
        return BenchTask(id, code.language_of(row).name, given, hidden)
    if not filled and not custom:
        found = ", ".join(sources.get(field, field) for field in row)
        present = [name for name in ("answer", "rubric", "tests") if name in row]
        raise ValueError(
            f'"{sources.get(present[0], present[0])}" is empty.'
            if present
            else f'no "answer", "tests" or "rubric" (found: {found}). '
            "Name the column with --columns answer=NAME, or bring your own evaluator with --agent."
        )
    return BenchTask(id, filled[0] if filled else "custom", given)


def is_published_code(row: Mapping[str, Any]) -> bool:
    """Whether the row is in the format of MBPP, HumanEval or MultiPL-E."""
    return any(name in row for name in ("test_list", "entry_point", "stop_tokens"))


def _criteria(text: str) -> list[str]:
    with needs_folder("writing"):
        from reflexion_graph.tasks.writing.rubric import rubric

    criteria = read_criteria(text)
    rubric(criteria)  # Refuses a bad pattern or schema now.
    return criteria


def take_conversation(row: dict[str, Any], *, custom: bool) -> None:
    """Split messages into the history, the prompt and, if the model has the last word, the answer."""
    take_history(row)
    if answer := messages_in(row.get("answer")):
        row["answer"] = answer[-1].text
        if custom and len(answer) > 1:  # For an evaluator of trajectories.
            row.setdefault(EXPECTED_MESSAGES, convert_to_openai_messages(answer))
    last_word = take_prompt(row)
    is_checked = any(is_filled(row.get(name)) for name in ("answer", "tests", "hidden_tests", "rubric"))
    if last_word is not None and not is_checked:
        row["answer"] = last_word


def take_history(row: dict[str, Any]) -> None:
    """Turn the row's history into messages."""
    if not is_filled(row.get("history")):
        row.pop("history", None)
    elif (history := messages_in(row["history"])) is not None:
        row["history"] = history
    else:
        raise ValueError('"history" must be a list of {"role": ..., "content": ...}.')


def take_prompt(row: dict[str, Any]) -> str | None:
    """If the prompt is a conversation, keep only its last request. Returns the model's reply to that."""
    messages = messages_in(row.get("prompt"))
    if not messages:
        return None
    *earlier, last = messages
    reply = None
    if last.type == "ai" and earlier:
        reply, last = last.text, earlier.pop()
    if last.type not in ("human", "system"):  # OpenAI's evals often ask in a system message.
        raise ValueError("the messages must end with one from the user, or with one reply to it.")
    row["prompt"], row["history"] = last.content, [*row.get("history", []), *earlier]
    return reply


def _is_nested(prompt: Any) -> bool:
    return isinstance(prompt, list) and any(isinstance(each, dict | list) for each in prompt)


def _is_blocks(prompt: Any) -> bool:
    return (
        isinstance(prompt, list)
        and bool(prompt)
        and all(isinstance(each, dict) and "type" in each for each in prompt)
    )


def _reference(answer: Any, *, custom: bool) -> Any:
    if isinstance(answer, dict) and isinstance(answer.get("text"), list) and not custom:  # As in SQuAD.
        answer = answer["text"]
    if isinstance(answer, dict):
        return answer
    if isinstance(answer, list):
        return answer if custom else [str(each) for each in answer]
    text = str(answer).replace("\r\n", "\n").strip()
    if worked := _GSM8K_ANSWER.search(text):
        return worked[1]
    whole = None if custom else re.fullmatch(r"(-?\d+)\.0+", text)  # Tables turn 42 into 42.0.
    return [whole[0], whole[1]] if whole else text


def _passages(context: Any) -> dict[str, str]:
    """HotpotQA's passages, in its own form or Hugging Face's, or a plain text."""
    if isinstance(context, Mapping) and "sentences" in context:
        context = list(zip(context["title"], context["sentences"], strict=True))
    if isinstance(context, list) and all(not isinstance(each, str) and len(each) == 2 for each in context):
        return {title: "".join(sentences) for title, sentences in context}
    return {"Context": text_in({"context": context}, "context")}
