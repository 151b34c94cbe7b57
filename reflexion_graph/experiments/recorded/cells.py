"""The cells of one row as a recorded run."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic_core import to_jsonable_python

from reflexion_graph.engine.messages.conversation import system_prompt
from reflexion_graph.engine.storage.feedback import Feedback
from reflexion_graph.engine.tables.cells import is_filled, plain_word, structured, text_in, texts_in
from reflexion_graph.engine.tables.names import RIGHT_OR_WRONG
from reflexion_graph.experiments.datasets.columns import is_likely_answer, langsmith_split
from reflexion_graph.experiments.datasets.messages import messages_in
from reflexion_graph.experiments.datasets.rows import take_history
from reflexion_graph.experiments.datasets.saving import as_saved, is_exported_run
from reflexion_graph.experiments.datasets.splitting import split_in
from reflexion_graph.experiments.recorded.conversations import checked_task, last_turn
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.recorded.times import as_time
from reflexion_graph.roles import Attempt, Task

_ALSO_DATA = ("group", "thread", "time", "state", "instructions")  # They may mean more to an evaluator.
FIELDS = (
    *("messages", "prompt", "answer", "label", "score", "correction", "reference", "evidence", "note"),
    *("verdict", "id", "split", "history", "data", "steps", "details", *_ALSO_DATA),
)
# What a run gives its evaluator besides the task and the answer.
_FROM_THE_RUN = frozenset({"reference", "evidence", "steps", "details", "state", "instructions"})
_IN_A_CONVERSATION = frozenset({"steps", "instructions"})


def as_run(
    saved: dict[str, Any], sources: Mapping[str, str], number: int, named: Collection[str]
) -> RecordedRun:
    """`sources` has the column of each field, and `named` the fields whose columns the user chose."""
    cells = as_saved(saved)
    row = {field: cells.get(column) for field, column in sources.items()}
    if "answer" in sources and sources["answer"] not in cells:  # An empty one is an answer, and a wrong one.
        raise ValueError(f'"{sources["answer"]}" is missing.')
    messages = _conversation(row, sources)
    task, attempt = last_turn(messages) if messages else (_task(row), Attempt())
    state, data = structured(row.get("state")), _object_in(row, "data")
    answers = {key: value for key, value in data.items() if is_likely_answer(key, has_answer=True)}
    task["data"] = {key: value for key, value in data.items() if key not in answers}

    # The other columns of a file of conversations often say what should have happened.
    is_sheet = "answer" in sources or not messages
    lacks = _FROM_THE_RUN.difference(sources, () if is_sheet else _IN_A_CONVERSATION)
    is_no_state = is_filled(state) and not isinstance(state, dict)  # Such as "Texas".
    thread = text_in(row, "thread").strip() or None
    return RecordedRun(
        id=text_in(row, "id").strip() or str(number),
        number=number,
        task=task,
        attempt=replace(
            attempt,
            answer=_as_text(row["answer"]) if "answer" in row else attempt.answer,
            steps=_steps(row.get("steps")) or attempt.steps,
            details=_object_in(row, "details"),
            evidence=text_in(row, "evidence"),
            state=state if isinstance(state, dict) else {},
        ),
        instructions=_as_text(row.get("instructions")) or system_prompt(messages),
        conversation=messages,
        verdict=_label(row["verdict"], sources["verdict"]) if "verdict" in row else None,
        feedback=_feedback(row, sources),
        reference=_right_answer(row.get("reference")),
        time=_time(row.get("time"), is_named="time" in named),
        thread=thread,
        group=text_in(row, "group").strip() or thread,
        split=split_in(row.get("split")) or langsmith_split(cells),
        withheld=(_other_columns(cells, sources) if is_sheet else {}) | answers,
        lacks=lacks | {"state"} if is_no_state else lacks,
        from_production=is_exported_run(saved) or not is_sheet,
    )


def as_score(value: Any) -> float | None:
    """A number from 0 to 1, or a word for right or wrong. `None` for anything else."""
    if (word := plain_word(value)) in RIGHT_OR_WRONG:
        return float(RIGHT_OR_WRONG[word])
    with suppress(ValueError):
        score = float(word.replace(",", "."))
        if 0 <= score <= 1 or score == -1:  # A thumb that is down is often -1.
            return max(score, 0.0)
    return None


def is_score(value: Any) -> bool:
    return as_score(value) is not None


def _label(value: Any, column: str) -> bool | None:
    """Right or wrong, as people write it. An empty cell is neither."""
    if not is_filled(value):
        return None
    if plain_word(value) not in RIGHT_OR_WRONG:
        raise ValueError(
            f'"{column}" is {value!r:.60}, which says neither right nor wrong. '
            "Write yes or no, pass or fail, true or false, or 1 or 0, or leave the cell empty."
        )
    return RIGHT_OR_WRONG[plain_word(value)]


def _feedback(row: Mapping[str, Any], sources: Mapping[str, str]) -> Feedback | None:
    score = None
    if is_filled(row.get("label")):
        score = float(bool(_label(row["label"], sources["label"])))
    elif is_filled(row.get("score")) and (score := as_score(row["score"])) is None:
        raise ValueError(
            f'"{sources["score"]}" is {row["score"]!r:.60}. A score is a number from 0 for wrong to 1 for '
            "right, or a word such as up or down. Rescale it, or name another with --columns score=NAME."
        )
    feedback = Feedback(score, _right_answer(row.get("correction")), _as_text(row.get("note")))
    return None if feedback == Feedback() else feedback


def _conversation(row: dict[str, Any], sources: Mapping[str, str]) -> list[BaseMessage]:
    """All of the row's messages, if its prompt is more than a text. Otherwise none."""
    take_history(row)
    in_prompt = messages_in(row.get("prompt"))
    messages = in_prompt or messages_in(row.get("messages"))
    if not messages:
        if "messages" not in row:
            return []
        cell, has_prompt = structured(row["messages"]), "prompt" in row
        if not has_prompt and "answer" in row and isinstance(cell, str):
            row["prompt"] = cell
        elif not has_prompt or (cell and isinstance(cell, list)):  # Beside a prompt, it may be a count.
            raise ValueError(_not_messages(cell, sources["messages"]))
        return []
    prompt = "" if in_prompt else text_in(row, "prompt").strip()
    if prompt and not any(each.type == "human" and each.text.strip() == prompt for each in messages):
        messages = [*messages, HumanMessage(prompt)]  # They are what came before it.
    if messages[-1].type != "ai" and is_filled(row.get("answer")) and not is_filled(row.get("steps")):
        messages = [*messages, AIMessage(_as_text(row["answer"]))]
    return [*row.get("history", []), *messages]


def _not_messages(cell: Any, column: str) -> str:
    listed = structured(cell)
    for place, each in enumerate(listed if isinstance(listed, list) else [], 1):
        if not messages_in([each]):
            return (
                f'message {place} of "{column}" is {each!r:.150}. A message needs a "content" and a "role" '
                'such as user or assistant, and the result of a tool also needs its "tool_call_id".'
            )
    return f'"{column}" must be a list of messages as OpenAI or LangChain write them, not {cell!r:.60}.'


def _task(row: dict[str, Any]) -> Task:
    if not is_filled(row.get("prompt")):
        return Task(prompt="", history=[], data={})
    prompt = row["prompt"] if isinstance(row["prompt"], list) else text_in(row, "prompt").strip()
    return checked_task(prompt, row.get("history"))


def _other_columns(cells: Mapping[str, Any], sources: Mapping[str, str]) -> dict[str, Any]:
    taken = {column for field, column in sources.items() if field not in _ALSO_DATA}
    taken |= {field for field in sources if field not in sources.values()}  # It lost to a chosen column.
    others = {column: value for column, value in cells.items() if column not in taken}
    return dict(to_jsonable_python(others, fallback=str))


def _time(value: Any, *, is_named: bool) -> str | None:
    """A column that only looks like the time, such as a `date` of travel in words, is not an error."""
    try:
        return as_time(value) if is_filled(value) else None
    except ValueError:
        if is_named:
            raise
        return None


def _as_text(answer: Any) -> str:
    """An answer that is an object is judged as its JSON, as in the loop."""
    if isinstance(answer, dict | list):
        return json.dumps(answer, ensure_ascii=False)
    return text_in({"answer": answer}, "answer").strip()


def _right_answer(value: Any) -> Any:
    if not is_filled(value):
        return None
    return texts_in(value) or (value if isinstance(value, dict | list) else _as_text(value))


def _object_in(row: Mapping[str, Any], name: str) -> dict[str, Any]:
    value = structured(row.get(name))
    if is_filled(value) and not isinstance(value, dict):
        raise ValueError(f'"{name}" must be a JSON object. If the column means something else, rename it.')
    return dict(to_jsonable_python(value, fallback=str)) if isinstance(value, dict) else {}


def _steps(cell: Any) -> list[Any]:
    steps = structured(cell)
    if not is_filled(steps):
        return []
    if not (isinstance(steps, list) and all(isinstance(step, dict) for step in steps)):
        raise ValueError('"steps" must be a JSON list of objects. If it means something else, rename it.')
    return [{"thought": "", "action": "", "observation": "", **step} for step in steps]
