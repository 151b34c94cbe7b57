"""What ten times each input costs, and how soon an input past its limit is refused. No model is involved."""

import gc
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import openpyxl
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.stand_ins import words
from reflexion_graph import create_reflexion_agent, create_search_agent, rubric
from reflexion_graph.evaluators.verdicts import read_verdicts
from reflexion_graph.experiments.datasets.tasks import read_tasks
from reflexion_graph.lessons.exchange import imported
from reflexion_graph.tasks.code.languages import PYTHON, RUST, RunOptions
from reflexion_graph.tasks.fix.edits import apply_edits, diff
from reflexion_graph.tasks.fix.replies import read_edits
from reflexion_graph.tasks.questions.documents import library_of
from reflexion_graph.text.actions import read_move

Work = Callable[[], object]


def lines(form: str, count: int) -> str:
    return "".join(form.format(n=n) + "\n" for n in range(count))


def saved(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def run(task: object, create: Any = create_reflexion_agent, **settings: Any) -> Work:
    parts = {"actor": lambda brief: f"attempt {brief.trial}", "evaluator": lambda _: False}
    return lambda: create(**parts | settings, checkpointer=InMemorySaver()).invoke(
        {"task": task}, {"configurable": {"thread_id": "1"}}
    )


def sheet(count: int, path: Path) -> Work:
    book = openpyxl.Workbook(write_only=True)
    page = book.create_sheet()
    for row in [("question", "answer"), *((f"Question {n}?", n) for n in range(count))]:
        page.append(row)
    book.save(path)
    return partial(read_tasks, path)


def edit(count: int) -> Work:
    files = {"a.py": lines("value_{n} = {n}", count)}
    reply = f"<<<<<<< SEARCH\nvalue_{count // 2} = {count // 2}\n=======\nvalue = 0\n>>>>>>> REPLACE"
    return lambda: diff(files, apply_edits(files, read_edits(reply)))


# What is counted: the larger size, whether twice that is past the limit, and the work for a size and a path.
INPUTS: dict[str, tuple[int, bool, Callable[[int, Path], Work]]] = {
    "Characters of a prompt": (1_000_000, True, lambda n, _: run("x" * n)),
    "Turns of a history": (10_000, False, lambda n, _: run({"prompt": "x", "history": ["Hello."] * n})),
    "Trials": (1_000, True, lambda n, _: run("x", max_trials=n)),
    "Nodes of a search": (1_000, True, lambda n, _: run("x", create_search_agent, max_trials=n)),
    "Criteria": (100, True, lambda n, _: partial(rubric, lines("Includes 'word{n}'", n))),
    "Examples in a specification": (
        10_000,
        False,
        lambda n, _: partial(PYTHON.examples, lines("f({n}) == 1", n)),
    ),
    "Tests": (
        10_000,
        False,
        lambda n, _: partial(PYTHON.run, "f = abs", lines("assert f({n}) == {n}", n), RunOptions(60)),
    ),
    "Python blocks in a reply": (
        1_000,
        False,
        lambda n, _: partial(
            PYTHON.extract, lines("```python\ndef f{n}():\n    return 1\n```", n), "Write f."
        ),
    ),
    "Rust functions in a reply": (
        10_000,
        False,
        lambda n, _: partial(RUST.extract, lines("fn f{n}() {{}}", n), ""),
    ),
    "Blank lines in a verdict": (
        100_000,
        False,
        lambda n, _: partial(read_verdicts, "\n" * n + "PASS", ["x"]),
    ),
    "Unclosed actions in a reply": (
        100_000,
        False,
        lambda n, _: partial(read_move, "Search[" * n, ["Search"]),
    ),
    "Documents of 200 words": (
        10_000,
        False,
        lambda n, _: partial(library_of, {f"d{at}": words(200, at) for at in range(n)}),
    ),
    "Paragraphs of an HTML file": (
        20_000,
        False,
        lambda n, path: partial(library_of, saved(path / "a.html", lines("<p>Paragraph <b>{n}</b>.</p>", n))),
    ),
    "Tasks in CSV": (
        100_000,
        True,
        lambda n, path: partial(read_tasks, saved(path, "question,answer\n" + lines("Question {n}?,{n}", n))),
    ),
    "Tasks in JSON Lines": (
        100_000,
        True,
        lambda n, path: partial(
            read_tasks, saved(path, f"{json.dumps({'question': 'Why?', 'answer': 1})}\n" * n)
        ),
    ),
    "Tasks in xlsx": (20_000, False, sheet),
    "Lessons in a file": (
        10_000,
        False,
        lambda n, path: partial(imported, saved(path, lines("- Check case {n} before you answer.", n)), {}),
    ),
    "Lines of a file to fix": (20_000, False, lambda n, _: edit(n)),
}


def seconds(work: Work) -> float:
    gc.collect()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def refusal_seconds(work: Work) -> float:
    start = time.perf_counter()
    try:
        work()
    except ValueError:
        return time.perf_counter() - start
    raise AssertionError("An input past its limit was accepted.")


def main(chosen: str = "") -> None:
    print("| Input | Size | Time, against a tenth of it | Refusing twice it, against taking it |")
    print("|---|---|---|---|")
    for name, (size, at_limit, prepare) in INPUTS.items():
        if chosen not in name:
            continue
        with TemporaryDirectory() as folder:
            works = [prepare(n, Path(folder, str(n))) for n in (size // 10, size)]
            rounds = [[seconds(work) for work in works] for _ in range(3)]
            small, large = map(min, zip(*rounds, strict=True))
            refusal = refusal_seconds(prepare(2 * size, Path(folder, "past"))) if at_limit else None
        refused = "" if refusal is None else f"{refusal / large:.2f}"
        print(f"| {name} | {size:,} | {large / small:.1f} | {refused} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
