"""Read tasks from a file, a log, a list of rows, a folder of games or a LangSmith dataset."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from pydantic_core import to_jsonable_python

from reflexion_graph.engine.storage.log import is_log, is_record
from reflexion_graph.engine.tables import Row, at_row, numbered_rows, read_rows, within_limit
from reflexion_graph.engine.tables.cells import is_filled, structured, text_in, texts_in
from reflexion_graph.engine.validation.tasks import as_task
from reflexion_graph.experiments.datasets.choices import (
    Naming,
    label_of,
    listed,
    naming_of,
    one_answer,
    take_choices,
)
from reflexion_graph.experiments.datasets.columns import TaskColumns
from reflexion_graph.experiments.datasets.langsmith import dataset_name, dataset_rows
from reflexion_graph.experiments.datasets.logs import THREAD, logged_tasks, records_in
from reflexion_graph.experiments.datasets.optional import needs_folder
from reflexion_graph.experiments.datasets.rows import (
    READ_FIELDS,
    as_bench_task,
    is_published_code,
    take_conversation,
)
from reflexion_graph.experiments.datasets.saving import as_saved, is_exported_run
from reflexion_graph.experiments.datasets.splitting import split_in
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.prompts import DEFAULTS

Source: TypeAlias = str | os.PathLike[str] | Iterable[Mapping[str, Any] | str]


def read_tasks(
    source: Source,
    *,
    custom: bool = False,
    matches_text: bool = False,
    oracle: bool = True,
    columns: str | Mapping[str, str] | None = None,
    say: Callable[[str], object] = lambda note: None,
) -> list[BenchTask]:
    """Read and check every task.

    Args:
        source: A file, a log, a folder of games, `langsmith:NAME`, or rows.
        custom: The user checks the answers. A row then needs only its prompt, and keeps its other columns.
        matches_text: With `custom`: the check is `exact_match` or `f1`, to which a list means alternatives.
        oracle: Whether the loop's evaluator gets the right answer. If not, that only scores.
        columns: Which column holds which field, as in `--columns`.
        say: Is told which columns were taken for what, and which were not used.
    """
    name = str(source) if isinstance(source, str | os.PathLike) else "tasks"
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        return _games(Path(source))
    names = TaskColumns(columns)
    given, is_a_log = _rows(source, name, names, say, custom=custom)
    from_production = {number for number, cells in given if is_a_log or is_exported_run(cells)}
    rows, sources = _with_our_names(given, name, names, custom=custom)
    answers = [
        (row["answer"], choices) for _, row, choices in rows if choices and is_filled(row.get("answer"))
    ]
    with at_row(name, rows[0].number):
        namings = naming_of(answers, named="answer" in names.given)

    tasks: dict[str, BenchTask] = {}
    unused: dict[str, None] = {}
    lists = []
    for number, row, choices in rows:
        cells = {sources.get(field, field): value for field, value in row.items() if field != "prompt"}
        with at_row(name, number):
            if choices:
                _ask_to_choose(row, choices, namings, custom=custom)
            task_id = text_in(row, "id").strip() or str(len(tasks) + 1)
            task = as_bench_task(row, task_id, names, sources, custom=custom)
            if task.id in tasks:
                raise ValueError(f'the "id" {task.id!r} is used twice.')
        answer = task.given.get("reference")
        if isinstance(answer, str) and (matches_text or not custom) and (several := texts_in(answer)):
            lists.append(answer)
            answer = [*several, answer]  # A reply with the whole list is right too: the cell may mean that.
        others = {} if is_published_code(row) else {key: row[key] for key in row if key not in READ_FIELDS}
        if dataset_name(source) is not None:  # There it is about the example, and is never an input.
            others.pop("metadata", None)
        if "group" in others:  # The roles know this column by the file's name for it.
            others[sources.get("group", "group")] = others.pop("group")
        passed_on = {key: others[key] for key in others if custom and not names.gives_the_answer_away(key)}
        unused |= dict.fromkeys(
            key for key in others if key not in (*passed_on, "split", sources.get("group", "group"))
        )
        tasks[task.id] = replace(
            task,
            answer=answer,
            given={**task.given, "reference": answer if oracle else None},
            other_columns=to_jsonable_python(passed_on, fallback=str) or None,
            split=split_in(row.get("split")),
            group=next((str(row[key]).strip() for key in ("group", THREAD) if is_filled(row.get(key))), None),
            cells=_with_nested(cells),
            from_production=number in from_production,
        )

    if guesses := _guesses(names, sources, namings, list(unused)):
        say(f"{name}: {'; '.join(guesses)}. To change that, pass --columns.")
    if lists:
        say(
            f"{name}: an answer such as {lists[0]:.60} is read as several, and any one of them is right. "
            "To ask for a whole list, give your agent a response_format."
        )
    objects = [task.answer for task in tasks.values() if isinstance(structured(task.answer), dict)]
    if objects and (matches_text or not custom):
        say(
            f"{name}: an answer such as {objects[0]!s:.60} is a whole JSON object. "
            "If only one of its fields is meant, name that with --columns answer=NAME.FIELD."
        )
    return list(tasks.values())


def _with_nested(cells: dict[str, Any]) -> dict[str, Any]:
    """The cells, and their fields by their paths. Those of `metadata` also go by their own names."""
    nested: dict[str, Any] = {}
    for name, cell in cells.items():
        if isinstance(inner := structured(cell), dict):
            nested |= {f"{name}.{key}": value for key, value in inner.items()}
            nested |= inner if name == "metadata" else {}
    return nested | cells


class _NamedRow(NamedTuple):
    number: int
    fields: dict[str, Any]
    choices: dict[str, str]


def _with_our_names(
    given: list[Row], name: str, columns: TaskColumns, *, custom: bool
) -> tuple[list[_NamedRow], dict[str, str]]:
    """The rows with our names for their fields, and the column that each field came from."""
    if not given:
        raise ValueError(f"{name}: there are no tasks in it.")
    rows = []
    sources: dict[str, str] = {}
    for number, cells in given:
        with at_row(name, number):
            row, found = columns.read(as_saved(cells), custom=custom)
            sources |= found
            choices = {} if "test_list" in row else take_choices(row)
            if choices and "answer" in row:
                row["answer"] = one_answer(row["answer"], choices)
            take_conversation(row, custom=custom)
            rows.append(_NamedRow(number, row, choices))
    if absent := [field for field in columns.given if field not in sources]:
        raise ValueError(f"{name}: {columns.missing(given[0][1], absent[0])}")
    return rows, sources


def _guesses(
    columns: TaskColumns, sources: dict[str, str], namings: tuple[Naming, ...], unused: list[str]
) -> list[str]:
    """What was decided about the columns without being obvious."""
    guesses = columns.guesses({key: sources[key] for key in ("prompt", "answer", "split") if key in sources})
    if namings == ("index",):
        guesses.append("an answer of 0 is the first choice")
    if namings == ("number",):
        guesses.append("an answer of 1 is the first choice")
    if unused:
        guesses.append(f"not used: {', '.join(unused)[:200]}")
    return guesses


def _ask_to_choose(
    row: dict[str, Any], choices: dict[str, str], namings: tuple[Naming, ...], *, custom: bool
) -> None:
    """Put the choices in the prompt. The answer becomes the right one's label, or else its text."""
    if prompt := text_in(row, "prompt").strip():
        row["prompt"] = f"{prompt}\n\n{listed(choices)}"
    answer = row.get("answer")
    if not is_filled(answer):
        namings = ("number",) if "answer_number" in row else ("index",)
        answer = row.get(f"answer_{namings[0]}")
        if not is_filled(answer):
            return
    label = next(filter(None, (label_of(answer, choices, naming) for naming in namings)), None)
    if label is None:
        raise ValueError(f"the answer {answer!r:.80} is none of the choices {', '.join(choices)}.")
    text = choices[label]
    labels = [label, *(other for other in choices if other != label and choices[other] == text)]
    if custom or text.upper() in choices:  # A reply of such a text would name another choice.
        row["answer"] = label if len(labels) == 1 else labels
    else:
        row["answer"] = [*labels, text]


def _rows(
    source: Source, name: str, columns: TaskColumns, say: Callable[[str], object], *, custom: bool
) -> tuple[list[Row], bool]:
    """The rows, and whether they were made from a log's records."""
    found = _rows_or_records(source, columns, say)
    first = list(islice(found, 1))
    if not (first and is_record(first[0][1])):
        return within_limit(chain(first, found), name, "tasks"), False
    rows = within_limit(logged_tasks(chain(first, found), name, say), name, "tasks")
    if not custom and not all("answer" in row for _, row in rows):
        raise ValueError(
            f"{name} is a log, and a logged answer is never taken for the right one. Bring an evaluator, "
            f"or add the right answers to the file that `reflexion export {name} --format tasks` writes."
        )
    return rows, True


def _rows_or_records(source: Source, columns: TaskColumns, say: Callable[[str], object]) -> Iterator[Row]:
    if not isinstance(source, str | os.PathLike):
        rows = ({"prompt": each} if isinstance(each, str) else each for each in source)
        return numbered_rows(rows, columns)
    if (dataset := dataset_name(source)) is not None:
        return numbered_rows(dataset_rows(dataset), columns)
    if Path(source).is_file() and is_log(Path(source)):
        return numbered_rows(records_in(Path(source), say), columns)
    return read_rows(Path(source), columns)


def _games(folder: Path) -> list[BenchTask]:
    with needs_folder("games"):
        from reflexion_graph.tasks.games.text_games import SUFFIXES, goal_in

    found = (path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
    if not (paths := sorted(within_limit(found, folder, "tasks"))):
        raise ValueError(
            f"{folder}: a folder must hold game files ({', '.join(SUFFIXES)}), and this has none."
        )
    # `play` itself adds a replaced `play_task` prompt to its instructions.
    return [
        BenchTask(
            path.relative_to(folder).as_posix(),
            "game",
            as_task(goal_in(path) or DEFAULTS["play_task"]),
            game=str(path.resolve()),
        )
        for path in paths
    ]
