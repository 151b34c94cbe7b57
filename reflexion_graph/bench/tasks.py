"""Tasks, from the published formats, the user's own tables, a folder of games or a LangSmith dataset."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from reflexion_graph.bench.tables import PROMPT_FIELDS, Row, field_name, read_rows
from reflexion_graph.evaluators.judge import read_criteria
from reflexion_graph.prompts import DEFAULTS
from reflexion_graph.runtime.tasks import as_task
from reflexion_graph.state import TaskInput
from reflexion_graph.tasks.code.languages import language_named
from reflexion_graph.tasks.code.python.source import signatures
from reflexion_graph.tasks.games.text_games import SUFFIXES, goal_in
from reflexion_graph.tasks.writing.rubric import rubric

MAX_TASKS = 100_000
T = TypeVar("T")

Source: TypeAlias = str | os.PathLike[str] | Iterable[Mapping[str, Any] | str]

_LANGUAGES = {"py": "python", "rs": "rust"}


@dataclass(frozen=True, slots=True)
class BenchTask:
    """`given` is all that enters the graph. `hidden_tests` only score, and empty ones score nothing.

    `kind` is a language's name, `answer`, `rubric`, `game`, or `custom` for the caller's evaluator.
    """

    id: str
    kind: str
    given: TaskInput
    hidden_tests: str | None = None
    game: str | None = None
    answer: str | list[str] | None = None


def read_tasks(source: Source, *, custom: bool = False, oracle: bool = True) -> list[BenchTask]:
    """Read and check every task. With `custom`, a row needs only its prompt.

    Without `oracle`, a right answer only scores, as hidden tests do.
    """
    rows: Iterable[Row]
    name = str(source) if isinstance(source, str | os.PathLike) else "tasks"
    if not isinstance(source, str | os.PathLike):
        rows = _numbered({"prompt": each} if isinstance(each, str) else each for each in source)
    elif name.startswith("langsmith:"):
        rows = _numbered(_dataset(name.removeprefix("langsmith:")))
    elif Path(source).is_dir():
        return _games(Path(source))
    else:
        rows = read_rows(Path(source))

    tasks: dict[str, BenchTask] = {}
    for number, row in _within_limit(rows, name):
        try:
            task = _task(row, _first(row, "task_id", "id", "_id", "name") or str(len(tasks) + 1), custom)
            if task.id in tasks:
                raise ValueError(f'the "id" {task.id!r} is used twice.')
        except (ValueError, TypeError) as error:
            raise ValueError(f"{name}, row {number}: {error}") from None
        answer = task.given.get("reference")
        tasks[task.id] = replace(
            task, answer=answer, given={**task.given, "reference": answer if oracle else None}
        )
    if not tasks:
        raise ValueError(f"{name}: there are no tasks in it.")
    return list(tasks.values())


def _within_limit(tasks: Iterable[T], name: object) -> list[T]:
    """Counted before any is checked, which takes longer."""
    if len(listed := list(islice(tasks, MAX_TASKS + 1))) > MAX_TASKS:
        raise ValueError(f"{name}: more than the limit of {MAX_TASKS:,} tasks.")
    return listed


def _numbered(rows: Iterable[Mapping[str, Any]]) -> Iterator[Row]:
    return enumerate(({field_name(key): value for key, value in row.items()} for row in rows), 1)


def _dataset(name: str) -> list[dict[str, Any]]:
    from langsmith import Client
    from langsmith.utils import LangSmithNotFoundError

    try:
        examples = sorted(Client().list_examples(dataset_name=name), key=lambda example: str(example.id))
    except LangSmithNotFoundError:
        raise ValueError(f"LangSmith has no dataset named {name!r}.") from None
    return [{**(each.inputs or {}), **(each.outputs or {}), "task_id": str(each.id)} for each in examples]


def _games(folder: Path) -> list[BenchTask]:
    games = (path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
    paths = sorted(_within_limit(games, folder))
    if not paths:
        raise ValueError(
            f"{folder}: a folder must hold game files ({', '.join(SUFFIXES)}), and this has none."
        )
    return [
        BenchTask(
            path.relative_to(folder).as_posix(),
            "game",
            as_task(goal_in(path) or DEFAULTS["play_task"]),
            game=str(path.resolve()),
        )
        for path in paths
    ]


def _first(row: Mapping[str, Any], *names: str) -> str:
    """The first of these fields that is filled in, as text. A list becomes its lines."""
    for name in names:
        value = row.get(name)
        if isinstance(value, list):
            value = "\n".join(map(str, value))
        if isinstance(value, dict):
            raise ValueError(f'"{name}" must be text, not an object.')
        if value is not None and str(value).strip():
            return str(value).replace("\r\n", "\n")
    return ""


def _task(row: dict[str, Any], id: str, custom: bool) -> BenchTask:
    id, prompt = id.strip(), _first(row, *PROMPT_FIELDS, *(["text"] if "test_list" in row else []))
    if not prompt:
        present = [name for name in PROMPT_FIELDS if name in row]
        raise ValueError(
            f'"{present[0]}" is empty.'
            if present
            else f'no "question" or "prompt" (found: {", ".join(row)}).'
        )
    language = _first(row, "language").strip().lower() or "python"
    language = _LANGUAGES.get(language, language)
    if "test_list" in row:
        return _mbpp(row, id, prompt)
    if "entry_point" in row or "stop_tokens" in row:
        return _completion(row, id, prompt, language)

    given = as_task(
        {"prompt": prompt.strip(), "data": row.get("data") if isinstance(row.get("data"), dict) else {}}
    )
    filled = [name for name in ("answer", "tests", "rubric") if _first(row, name)]
    if len(filled) > 1 and not custom:
        raise ValueError(f'both "{filled[0]}" and "{filled[1]}" are filled in. Keep one.')
    if "answer" in filled:
        answer = row["answer"]
        given["reference"] = (
            [str(each) for each in answer] if isinstance(answer, list) else _first(row, "answer").strip()
        )
        # Tables turn 42 into 42.0, which HotpotQA's normalisation would read as 420.
        if whole := re.fullmatch(r"(-?\d+)\.0+", str(given["reference"])):
            given["reference"] = [whole[0], whole[1]]
    if row.get("context"):
        given["data"]["documents"] = _passages(row["context"])
    if "rubric" in filled:
        given["data"]["rubric"] = read_criteria(_first(row, "rubric"))
        rubric(given["data"]["rubric"])  # Refuses a bad pattern or schema now.
    if "tests" in filled:
        given["data"]["tests"] = _checked(row, "tests", language)
    hidden = _checked(row, "hidden_tests", language) or None
    if "tests" in filled or hidden or (not filled and "tests" in row and not {"answer", "rubric"} & set(row)):
        return BenchTask(id, language_named(language).name, given, hidden or (None if filled else ""))
    if not filled and not custom:
        present = [name for name in ("answer", "rubric", "tests") if name in row]
        raise ValueError(
            f'"{present[0]}" is empty.'
            if present
            else f'no "answer", "tests" or "rubric" (found: {", ".join(row)}).'
        )
    return BenchTask(id, filled[0] if filled else "custom", given)


def _checked(row: Mapping[str, Any], name: str, language: str) -> str:
    tests = _first(row, name).strip()
    if tests.startswith('["'):  # A list of tests, as a cell holds it.
        tests = _first({name: json.loads(tests)}, name)
    try:
        if tests:
            language_named(language).check(tests)
    except ValueError as error:
        raise ValueError(f'"{name}": {error}') from None
    return tests


def _passages(context: Any) -> dict[str, str]:
    """HotpotQA's passages, in its own form or Hugging Face's, or a plain text."""
    if isinstance(context, dict) and "sentences" in context:
        context = list(zip(context["title"], context["sentences"], strict=True))
    if isinstance(context, list) and all(not isinstance(each, str) and len(each) == 2 for each in context):
        return {title: "".join(sentences) for title, sentences in context}
    return {"Context": _first({"context": context}, "context")}


def _completion(row: Mapping[str, Any], id: str, prompt: str, language: str) -> BenchTask:
    """HumanEval, HumanEval+, MultiPL-E and LeetcodeHard: a signature to complete, and hidden tests."""
    if "test" not in row and "tests" not in row:
        raise ValueError(f'no "test" (found: {", ".join(row)}).')
    # HumanEval+ publishes the test of task 32 with its arguments swapped, so that nothing can pass it.
    tests = _first(row, "test", "tests").replace(
        "_poly(*candidate(*inp), inp)", "abs(_poly(*inp, candidate(*inp)))"
    )
    if language == "rust":
        tests = tests.removeprefix("}")  # It closes the function that the prompt opens.
    elif "def check(" in tests and not re.search(r"(?m)^(?:test_)?check\(", tests):
        if not _first(row, "entry_point"):
            raise ValueError('"entry_point" is missing or empty.')
        tests += f"\ncheck({row['entry_point']})\n"
    data = {"tests": visible} if (visible := _checked(row, "visible_tests", language)) else {}
    return BenchTask(id, language_named(language).name, as_task({"prompt": prompt, "data": data}), tests)


def _mbpp(row: Mapping[str, Any], id: str, prompt: str) -> BenchTask:
    """The tests call the reference by name, so the actor gets its signatures, and no more of it."""
    if not (code := _first(row, "code")):
        raise ValueError('"code" is missing or empty.')
    tests = "\n".join(_first(row, name) for name in ("test_imports", "test_setup_code", "test_list"))
    shown, wanted = [], False
    for signature in signatures(code):
        if not signature.startswith(" "):
            wanted = bool(re.search(rf"\b{re.split(r'[ (]', signature)[1]}\s*\(", tests))
        shown += [signature] if wanted else []
    # Some tests use a module that only the reference imports.
    used = [name for name in re.findall(r"(?m)^import (\w+)\s*$", code) if f"{name}." in tests]
    tests = "".join(f"import {name}\n" for name in used) + tests if _first(row, "test_list") else ""
    return BenchTask(id, "python", as_task("\n".join([prompt, "", *shown])), tests)
