"""What ten times each input costs, and how soon an input past its limit is refused. No model is involved."""

import argparse
import gc
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import openpyxl
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.fake_models import words
from reflexion_graph import create_reflexion_agent, create_search_agent, rubric
from reflexion_graph.engine.text.actions import read_move
from reflexion_graph.evaluators.verdicts import read_verdicts
from reflexion_graph.experiments.datasets.tasks import read_tasks
from reflexion_graph.memory.lessons.exchange import imported
from reflexion_graph.tasks.code.language import RunOptions
from reflexion_graph.tasks.code.python import PYTHON
from reflexion_graph.tasks.code.rust import RUST
from reflexion_graph.tasks.fix.edits import apply_edits, diff
from reflexion_graph.tasks.fix.replies import read_edits
from reflexion_graph.tasks.questions.documents import library_of

Work: TypeAlias = Callable[[], object]

ROUNDS = 3


@dataclass(frozen=True)
class Input:
    """A kind of input. `prepare` takes a size and an unused path, and returns the work to time."""

    name: str
    size: int
    prepare: Callable[[int, Path], Work]
    is_limit: bool = False  # Whether `size` is the most that is accepted.
    clock: Callable[[], float] = time.process_time


def lines(form: str, count: int) -> str:
    return "".join(form.format(n=number) + "\n" for number in range(count))


def saved(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def failing_run(task: object, factory: Any = create_reflexion_agent, **settings: Any) -> Work:
    def work() -> None:
        agent = factory(
            actor=lambda brief: f"attempt {brief.trial}",
            evaluator=lambda _: False,
            checkpointer=InMemorySaver(),
            **settings,
        )
        agent.invoke({"task": task}, {"configurable": {"thread_id": "1"}})

    return work


def tests(count: int, _: Path) -> Work:
    return partial(PYTHON.run, "f = abs", lines("assert f({n}) == {n}", count), RunOptions(60))


def python_blocks(count: int, _: Path) -> Work:
    return partial(PYTHON.extract, lines("```python\ndef f{n}():\n    return 1\n```", count), "Write f.")


def documents(count: int, _: Path) -> Work:
    return partial(library_of, {f"d{number}": words(200, number) for number in range(count)})


def html_paragraphs(count: int, path: Path) -> Work:
    return partial(library_of, saved(path / "a.html", lines("<p>Paragraph <b>{n}</b>.</p>", count)))


def csv_tasks(count: int, path: Path) -> Work:
    return partial(read_tasks, saved(path, "question,answer\n" + lines("Question {n}?,{n}", count)))


def json_tasks(count: int, path: Path) -> Work:
    line = json.dumps({"question": "Why?", "answer": 1}) + "\n"
    return partial(read_tasks, saved(path, line * count))


def xlsx_tasks(count: int, path: Path) -> Work:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(("question", "answer"))
    for number in range(count):
        sheet.append((f"Question {number}?", number))
    book.save(path)
    return partial(read_tasks, path)


def lessons(count: int, path: Path) -> Work:
    return partial(imported, saved(path, lines("- Check case {n} before you answer.", count)), {})


def edit(count: int, _: Path) -> Work:
    files = {"a.py": lines("value_{n} = {n}", count)}
    reply = f"<<<<<<< SEARCH\nvalue_{count // 2} = {count // 2}\n=======\nvalue = 0\n>>>>>>> REPLACE"
    return lambda: diff(files, apply_edits(files, read_edits(reply)))


INPUTS = [
    Input("Characters of a prompt", 1_000_000, lambda n, _: failing_run("x" * n), is_limit=True),
    Input("Turns of a history", 10_000, lambda n, _: failing_run({"prompt": "x", "history": ["Hello."] * n})),
    Input("Trials", 1_000, lambda n, _: failing_run("x", max_trials=n), is_limit=True),
    Input("Nodes of a search", 1_000, lambda n, _: failing_run("x", create_search_agent, max_trials=n), True),
    Input("Criteria", 100, lambda n, _: partial(rubric, lines("Includes 'word{n}'", n)), is_limit=True),
    Input(
        "Examples in a specification", 10_000, lambda n, _: partial(PYTHON.examples, lines("f({n}) == 1", n))
    ),
    Input("Tests", 10_000, tests, clock=time.perf_counter),  # They run in another process.
    Input("Python blocks in a reply", 1_000, python_blocks),
    Input(
        "Rust functions in a reply",
        10_000,
        lambda n, _: partial(RUST.extract, lines("fn f{n}() {{}}", n), ""),
    ),
    Input("Blank lines in a verdict", 100_000, lambda n, _: partial(read_verdicts, "\n" * n + "PASS", ["x"])),
    Input("Unclosed actions in a reply", 100_000, lambda n, _: partial(read_move, "Search[" * n, ["Search"])),
    Input("Documents of 200 words", 10_000, documents),
    Input("Paragraphs of an HTML file", 20_000, html_paragraphs),
    Input("Tasks in CSV", 100_000, csv_tasks, is_limit=True),
    Input("Tasks in JSON Lines", 100_000, json_tasks, is_limit=True),
    Input("Tasks in xlsx", 20_000, xlsx_tasks),
    Input("Lessons in a file", 10_000, lessons),
    Input("Lines of a file to fix", 20_000, edit),
]


def seconds(work: Work, clock: Callable[[], float]) -> float:
    gc.collect()
    start = clock()
    work()
    return clock() - start


def seconds_to_refuse(work: Work, clock: Callable[[], float]) -> float:
    def refused() -> None:
        try:
            work()
        except ValueError:
            return
        raise SystemExit("An input past its limit was accepted.")

    return seconds(refused, clock)


def row(kind: Input, size: int, rounds: int) -> str:
    with TemporaryDirectory() as folder:
        small, large = (
            kind.prepare(size // 10, Path(folder, "small")),
            kind.prepare(size, Path(folder, "large")),
        )
        times = [(seconds(small, kind.clock), seconds(large, kind.clock)) for _ in range(rounds)]
        best_small, best_large = min(each for each, _ in times), min(each for _, each in times)
        rejection = ""
        if kind.is_limit and size == kind.size:
            too_large = kind.prepare(2 * size, Path(folder, "too large"))
            rejection = f"{seconds_to_refuse(too_large, kind.clock) / best_large:.2f}"
    return f"| {kind.name} | {size:,} | {best_large / best_small:.1f} | {rejection} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="", help="only the inputs with this in their name")
    parser.add_argument("--size", type=int, help="one size for every input, to try the script")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="the best of how many")
    arguments = parser.parse_args()
    print("| Input | Size | Time, against a tenth of it | Refusing twice it, against taking it |")
    print("|---|---|---|---|")
    for kind in INPUTS:
        if arguments.name in kind.name:
            print(row(kind, arguments.size or kind.size, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
