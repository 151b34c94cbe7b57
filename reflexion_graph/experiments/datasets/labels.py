"""Read answers that somebody has labelled as right or wrong."""

import json
import os
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias, cast

from pydantic_core import to_jsonable_python

from reflexion_graph.engine.tables import Columns, Row, at_row, numbered_rows, read_rows, within_limit
from reflexion_graph.engine.tables.cells import is_filled, structured, text_in, texts_in
from reflexion_graph.engine.tables.names import RIGHT_OR_WRONG, every_name, names_of
from reflexion_graph.engine.validation.tasks import as_task
from reflexion_graph.experiments.datasets.columns import langsmith_split
from reflexion_graph.experiments.datasets.rows import take_history, take_prompt
from reflexion_graph.experiments.datasets.saving import as_saved, is_exported_run
from reflexion_graph.experiments.datasets.splitting import split_in
from reflexion_graph.experiments.datasets.task import media_of
from reflexion_graph.roles import Attempt, Task

Examples: TypeAlias = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

_ALSO_DATA = ("group", "state", "instructions")  # These columns may mean something else to an evaluator.
# What a run gives its evaluator besides the task and the answer.
_FROM_THE_RUN = frozenset({"reference", "evidence", "steps", "details", "state", "instructions"})

_NAMES = names_of(
    *("prompt", "answer", "label", "reference", "evidence", "note", "verdict"),
    *("id", "split", "history", "data", "steps", "details", *_ALSO_DATA),
)


@dataclass(frozen=True, slots=True)
class LabelledAnswer:
    id: str
    task: Task
    attempt: Attempt
    label: bool | None  # Whether the answer is right. `None` if nobody has said.
    reference: Any = None
    note: str = ""  # The labeller's reason.
    verdict: bool | None = None  # An evaluator's, as recorded in the file.
    split: str | None = None
    group: str | None = None
    own_data: Mapping[str, Any] | None = None  # Its column `data`. Other columns may be about the labeller.
    instructions: str = ""  # The agent's system prompt.
    from_production: bool = False  # Whether it may be a real user's text.
    lacks: frozenset[str] = frozenset()  # The fields of a `Submission` that the file has no column for.

    @property
    def prompt(self) -> str:
        return self.task["prompt"]

    @property
    def material(self) -> str:
        """What tells rows with the same prompt apart."""
        if not self.prompt:  # A file of labels and verdicts alone does not show what was judged.
            return self.id
        attempt = self.attempt
        judged = [attempt.answer, attempt.evidence, attempt.steps, attempt.details, media_of(self.task)]
        return json.dumps(
            [self.task["history"], self.own_data, *judged, attempt.state], ensure_ascii=False, default=str
        )

    @property
    def answer_key(self) -> str | None:
        if not (self.prompt and self.attempt.answer):
            return None
        return json.dumps([self.attempt.answer, self.label, self.reference, media_of(self.task)], default=str)


def label_columns(given: str | Mapping[str, str] | None = None) -> Columns:
    """`given` is `--columns`, such as `label=ok,verdict=gpt4`."""
    return Columns(given, _NAMES, needs=("label", "prompt", "answer", "verdict"))


def read_labels(
    source: Examples,
    *,
    columns: str | Mapping[str, str] | None = None,
    to_judge: bool = True,
    say: Callable[[str], object] = lambda note: None,
) -> list[LabelledAnswer]:
    """Read and check every row.

    Args:
        source: A file, or rows.
        columns: Which column holds which field, as in `--columns`.
        to_judge: An evaluator will read the prompts and the answers. If not, the rows must have verdicts.
        say: Is told which columns were taken for what.
    """
    expected = label_columns(columns)
    if isinstance(source, str | os.PathLike):
        name, rows = str(source), within_limit(read_rows(Path(source), expected), source)
    else:
        name, rows = "examples", within_limit(numbered_rows(source, expected), "examples")
    exported = {number for number, row in rows if is_exported_run(row)}
    rows = [(number, as_saved(row)) for number, row in rows]
    if not rows:
        raise ValueError(f"{name}: there are no answers in it.")
    sources = _sources(name, rows, expected, to_judge=to_judge)
    if guessed := expected.guesses(sources):
        say(f"{name}: {'; '.join(guessed)}. To change that, pass --columns.")

    answers: dict[str, LabelledAnswer] = {}
    for number, row in rows:
        with at_row(name, number):
            answer = _as_answer(row, sources, str(len(answers) + 1), to_judge=to_judge)
        answer = replace(answer, from_production=number in exported)
        # A file often numbers its questions, and has several answers to each.
        while answer.id in answers:
            answer = replace(answer, id=f"{answer.id} (row {number})")
        answers[answer.id] = answer
    _check_both_kinds(name, sources["label"], {answer.label for answer in answers.values()})
    return list(answers.values())


def read_label(value: Any, column: str) -> bool | None:
    """Right or wrong, as people write it. An empty cell is neither."""
    if not is_filled(value):
        return None
    word = unicodedata.normalize("NFKC", str(value)).strip(" \t\n\ufe0f\u200b").rstrip(".!").casefold()
    if word not in RIGHT_OR_WRONG:
        raise ValueError(
            f'"{column}" is {value!r:.60}, which says neither right nor wrong. '
            "Write yes or no, pass or fail, true or false, or 1 or 0, or leave the cell empty."
        )
    return RIGHT_OR_WRONG[word]


def _sources(name: str, rows: list[Row], expected: Columns, *, to_judge: bool) -> dict[str, str]:
    # Each column stands for itself, so that two which fit one field always count as different.
    names = {column: column for _, row in rows for column in row}
    try:
        sources = expected.find(names)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    for field in ("label", *expected.given):
        if field not in sources:
            raise ValueError(f"{name}: {expected.missing(names, field)}")
    if sources.get("verdict") == sources["label"]:
        raise ValueError(f'{name}: "{sources["label"]}" cannot be both the label and the verdict.')
    if not to_judge and "verdict" not in sources:
        raise ValueError(
            f"{name}: there is nothing to audit. Name an evaluator with --evaluator, --agent or --rubric, "
            f"or a column of its verdicts with --columns verdict=NAME (found: {', '.join(names)[:200]})."
        )
    for field in ("prompt", "answer"):
        if to_judge and field not in sources:
            raise ValueError(f"{name}: {expected.missing(names, field)}")
    # In a task file, "answer" is the right one.
    rivals = [each for each in names if each in every_name(_NAMES["answer"]) and each not in sources.values()]
    if to_judge and rivals and "answer" not in expected.given:
        raise ValueError(
            f'{name}: both "answer" and "{rivals[0]}" could be what is judged. '
            f"Choose with --columns answer=answer, or --columns answer={rivals[0]},reference=answer."
        )
    return sources


def _as_answer(
    cells: dict[str, Any], sources: dict[str, str], number: str, *, to_judge: bool
) -> LabelledAnswer:
    row = {field: cells.get(column) for field, column in sources.items()}
    others = {column: value for column, value in cells.items() if column not in (*sources.values(), *_NAMES)}
    others |= {sources[field]: row[field] for field in _ALSO_DATA if sources.get(field) in cells}
    state = structured(row.get("state"))
    is_no_state = is_filled(state) and not isinstance(state, dict)  # Such as "Texas".
    own_data = _object_in(row, "data")
    data = to_jsonable_python(others, fallback=str) | own_data
    if to_judge and sources["answer"] not in cells:  # An empty one is an answer, and a wrong one.
        raise ValueError(f'"{sources["answer"]}" is missing.')
    if to_judge and not is_filled(row["prompt"]):
        raise ValueError(f'"{sources["prompt"]}" is empty.')
    return LabelledAnswer(
        id=text_in(row, "id").strip() or number,
        task=_task(row, data),
        attempt=Attempt(
            answer=_as_text(row.get("answer")),
            steps=_steps(row.get("steps")),
            details=_object_in(row, "details"),
            evidence=text_in(row, "evidence"),
            state=state if isinstance(state, dict) else {},
        ),
        label=read_label(row["label"], sources["label"]),
        reference=_reference(row.get("reference")),
        note=text_in(row, "note").strip(),
        verdict=read_label(row["verdict"], sources["verdict"]) if "verdict" in row else None,
        split=split_in(row.get("split")) or langsmith_split(cells),
        group=text_in(row, "group").strip() or None,
        own_data=own_data,
        instructions=_as_text(row.get("instructions")),
        lacks=_FROM_THE_RUN.difference(sources).union(["state"] if is_no_state else []),
    )


def _task(row: dict[str, Any], data: dict[str, Any]) -> Task:
    if not is_filled(row.get("prompt")):
        return Task(prompt="", history=[], data=data)
    take_history(row)
    take_prompt(row)
    prompt = row["prompt"] if isinstance(row["prompt"], list) else text_in(row, "prompt").strip()
    task: Any = as_task({"prompt": prompt, "history": row.get("history"), "data": data})
    del task["reference"]
    return cast(Task, task)


def _as_text(answer: Any) -> str:
    """An answer that is an object is judged as its JSON, as in the loop."""
    if isinstance(answer, dict | list):
        return json.dumps(answer, ensure_ascii=False)
    return text_in({"answer": answer}, "answer").strip()


def _reference(value: Any) -> Any:
    if not is_filled(value):
        return None
    return texts_in(value) or (value if isinstance(value, dict | list) else _as_text(value))


def _object_in(row: Mapping[str, Any], name: str) -> dict[str, Any]:
    value = structured(row.get(name))
    if is_filled(value) and not isinstance(value, dict):
        raise ValueError(f'"{name}" must be a JSON object. If the column means something else, rename it.')
    return value if isinstance(value, dict) else {}


def _steps(cell: Any) -> list[Any]:
    steps = structured(cell)
    if not is_filled(steps):
        return []
    if not (isinstance(steps, list) and all(isinstance(step, dict) for step in steps)):
        raise ValueError('"steps" must be a JSON list of objects. If it means something else, rename it.')
    return [{"thought": "", "action": "", "observation": "", **step} for step in steps]


def _check_both_kinds(name: str, column: str, labels: set[bool | None]) -> None:
    if labels == {None}:
        raise ValueError(f'{name}: "{column}" is empty in every row. Write yes or no in some of them.')
    for label, given, lacking in ((False, "right", "wrong"), (True, "wrong", "right")):
        if label not in labels:
            raise ValueError(
                f'{name}: every label in "{column}" says {given}, and an audit needs {lacking} answers too. '
                f'An empty cell counts as not labelled, so write "{"yes" if label else "no"}" '
                f"for each {lacking} answer."
            )
