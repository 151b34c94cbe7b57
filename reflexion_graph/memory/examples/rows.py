"""Examples as people write them: `examples.jsonl`, a list of rows, or a retriever's documents."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from langchain_core.documents import Document

from reflexion_graph.engine.records import Example, Step
from reflexion_graph.engine.tables import Columns
from reflexion_graph.engine.tables.cells import named_cells
from reflexion_graph.engine.tables.names import RIGHT_ANSWER, names_of
from reflexion_graph.engine.tables.values import json_values
from reflexion_graph.engine.text import clip, storable
from reflexion_graph.engine.text.files import unpacked

EXAMPLE_LIMIT = 20_000  # Characters. A request holds several examples, and none is ever cut.
MOST_STEPS, STEP_LIMIT = 20, 300

_KEYS = ("id", "prompt", "answer", "steps", "note")
# A model is shown the note, so a `comment` that was meant for people is not taken for one.
_COLUMNS = Columns(None, {**names_of("prompt"), "answer": RIGHT_ANSWER}, has_flag=False)


def read_examples(path: Path) -> list[Example]:
    """One example a line. One without an `id` is known by the number of its line."""
    with unpacked(path) as file:
        examples = _checked(json_values(file, path), f"{path}, line")
    if not examples:
        raise ValueError(f"{path}: it has no examples. Add some, or stop naming it in the playbook.")
    return examples


def examples_from(rows: Iterable[Any]) -> list[Example]:
    return _checked(enumerate(rows, 1), "examples, row")


def example_in(document: Document) -> Example:
    """A document's text is the prompt, and its metadata has the rest."""
    row = {
        "prompt": document.page_content,
        **{key: document.metadata.get(key) for key in _KEYS if key != "prompt"},
    }
    try:
        return _example(row, document.id or document.page_content[:80])
    except ValueError as error:
        raise ValueError(
            f"A document of the playbook's retriever cannot be an example: {error} "
            "Its page_content must be the prompt, and its metadata must have the answer."
        ) from None


def as_lines(examples: Iterable[Example]) -> str:
    return "".join(f"{json.dumps(each, ensure_ascii=False)}\n" for each in examples)


def example_steps(steps: Sequence[Step]) -> list[Step]:
    """What an example shows of a trial's steps: each action, and a little of its result."""
    actions = [step for step in steps if step["action"]][:MOST_STEPS]
    return [
        Step(
            thought="",
            action=clip(step["action"], STEP_LIMIT),
            observation=clip(step["observation"], STEP_LIMIT),
        )
        for step in actions
    ]


def texts_of(example: Example) -> list[str]:
    """All that a model is shown of it."""
    steps = [text for step in example.get("steps", []) for text in (step["action"], step["observation"])]
    return [example["prompt"], *steps, example["answer"], example.get("note", "")]


def size_of(example: Example) -> int:
    return sum(map(len, texts_of(example)))


def _checked(rows: Iterable[tuple[int, Any]], place: str) -> list[Example]:
    examples: dict[str, Example] = {}
    for number, row in rows:
        try:
            example = _example(row, str(number))
            if example["id"] in examples:
                raise ValueError(f"an earlier example has the id {example['id']!r} too.")
        except ValueError as error:
            raise ValueError(f"{place} {number}: {error}") from None
        examples[example["id"]] = example
    return list(examples.values())


def _example(given: Any, default_id: str) -> Example:
    if not isinstance(given, Mapping):
        raise ValueError(
            f'each example must be an object of its own, with a "prompt" and an "answer", '
            f"and this is a {type(given).__name__}: {given!r:.80}."
        )
    cells = {name: value for name, value in named_cells(given.items()).items() if _text(value)}
    sources = _COLUMNS.find(cells)
    for field in ("prompt", "answer"):
        if field not in sources:
            raise ValueError(_COLUMNS.missing(cells, field))
    row = cells | {field: cells[column] for field, column in sources.items()}
    texts = {key: _text(row.get(key)) for key in ("id", "prompt", "answer", "note")}
    example = Example(id=texts["id"] or default_id, prompt=texts["prompt"], answer=texts["answer"])
    if steps := row.get("steps"):
        if not (isinstance(steps, list) and all(isinstance(step, Mapping) for step in steps)):
            raise ValueError('its "steps" must be a list of objects.')
        example["steps"] = [_step(step) for step in steps]
    if texts["note"]:
        example["note"] = texts["note"]
    if (size := size_of(example)) > EXAMPLE_LIMIT:
        raise ValueError(f"it has {size:,} characters, and the limit is {EXAMPLE_LIMIT:,}. Shorten it.")
    return example


def _step(given: Mapping[str, Any]) -> Step:
    """A step as a trial has it. For a tool call, `tool` and `args` can stand for the `action`."""
    action = _text(given.get("action"))
    if not action and given.get("tool"):
        action = f"{_text(given['tool'])}({_text(given.get('args'))})"
    if not action:
        raise ValueError('each of its steps needs an "action", or a "tool" and its "args".')
    return Step(thought="", action=action, observation=_text(given.get("observation")))


def _text(value: Any) -> str:
    if value is None:
        return ""
    return storable(
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    ).strip()
