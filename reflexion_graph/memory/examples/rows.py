"""Examples as people write them: `examples.jsonl`, a list of rows, or a retriever's documents."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from langchain_core.documents import Document

from reflexion_graph.engine.records import Example, Step
from reflexion_graph.engine.text import clip, read_utf8, storable

FILE_LIMIT = 200_000_000  # Bytes.
EXAMPLE_LIMIT = 20_000  # Characters. A request holds several examples, and none is ever cut.
MOST_STEPS, STEP_LIMIT = 20, 300

_KEYS = ("id", "prompt", "answer", "steps", "note")


def read_examples(path: Path) -> list[Example]:
    """One example a line. One without an `id` is known by the number of its line."""
    if not (examples := _checked(_rows_in(path), f"{path}, line")):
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


def _rows_in(path: Path) -> Iterator[tuple[int, Any]]:
    # Not `splitlines`, which also splits at characters that JSON allows inside a string.
    for number, line in enumerate(read_utf8(path, FILE_LIMIT).split("\n"), 1):
        try:
            if line.strip():
                yield number, json.loads(line)
        except (ValueError, RecursionError):
            raise ValueError(
                f'{path}, line {number}: not JSON. Each line must be one object, as in {{"prompt": "...", '
                '"answer": "..."}.'
            ) from None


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
        raise ValueError(f'an example must be an object with a "prompt" and an "answer", not {given!r:.80}.')
    row = {str(key).strip().lower(): value for key, value in given.items()}
    texts = {key: _text(row.get(key)) for key in ("id", "prompt", "answer", "note")}
    for key in ("prompt", "answer"):
        if not texts[key]:
            raise ValueError(
                f'it has no "{key}" (found: {", ".join(key for key in row if row[key]) or "nothing"}).'
            )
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
