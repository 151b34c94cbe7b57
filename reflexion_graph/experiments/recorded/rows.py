"""The rows of a sheet of labels, or of a file of conversations, as recorded runs."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from reflexion_graph.engine.tables import Columns, Row, at_row, numbered_rows, read_rows
from reflexion_graph.engine.tables.cells import is_filled
from reflexion_graph.engine.tables.names import every_name, names_of
from reflexion_graph.experiments.datasets.messages import messages_in
from reflexion_graph.experiments.recorded.cells import FIELDS, as_run, is_score
from reflexion_graph.experiments.recorded.run import RecordedRun

_OUTCOMES = ("label", "score", "correction")


class RunRows:
    """A file, or rows from Python. `given` is `--columns`, such as `messages=traj,score=reward`."""

    def __init__(
        self,
        source: str | os.PathLike[str] | Iterable[Mapping[str, Any]],
        name: str,
        given: str | Mapping[str, str] | None,
        say: Callable[[str], object],
    ) -> None:
        self._source = Path(source) if isinstance(source, str | os.PathLike) else list(source)
        self._name, self._say = name, say
        self._needs_prompts = False
        self.columns = Columns(given, names_of(*FIELDS), ("messages", "prompt", "answer", "label", "verdict"))

    def __iter__(self) -> Iterator[RecordedRun]:
        sources, ids = self.sources, set()
        for place, (number, cells) in enumerate(self._rows(), 1):
            with at_row(self._name, number):
                run = as_run(cells, sources, place, self.columns.given)
                if self._needs_prompts and not run.prompt and "content" not in run.task:
                    raise ValueError(f'"{sources.get("prompt") or sources["messages"]}" is empty.')
            # A file often numbers its questions, and has several answers to each.
            while run.id in ids:
                run = replace(run, id=f"{run.id} (row {number})")
            ids.add(run.id)
            yield run

    @cached_property
    def sources(self) -> dict[str, str]:
        """The column of each field that the file has."""
        if not self.names:
            raise ValueError(f"{self._name}: there are no answers in it.")
        try:
            sources = self._found()
        except ValueError as error:
            raise ValueError(f"{self._name}: {error}") from None
        for field in self.columns.given:
            if field not in sources:
                raise self.missing(field)
        if not sources.keys() & {"prompt", "messages", "verdict"}:
            raise self.missing("prompt" if "answer" in sources else "messages")
        if "verdict" in sources and sources["verdict"] in (sources.get("label"), sources.get("score")):
            raise ValueError(
                f'{self._name}: "{sources["verdict"]}" cannot be both the label and the verdict.'
            )
        if guessed := self.columns.guesses(sources):
            self._say(f"{self._name}: {'; '.join(guessed)}. To change that, pass --columns.")
        return sources

    @cached_property
    def names(self) -> dict[str, Any]:
        """Every column, with its first cell."""
        names: dict[str, Any] = {}
        for _, row in self._rows():
            names |= {key: row[key] for key in row if key not in names}
        return names

    def missing(self, field: str) -> ValueError:
        return ValueError(f"{self._name}: {self.columns.missing(self.names, field)}")

    def require_answers(self) -> None:
        """Raise, now or at its row, unless each run shows what was asked and what the agent answered."""
        sources, self._needs_prompts = self.sources, True
        if "messages" not in sources:
            for field in ("prompt", "answer"):
                if field not in sources:
                    raise self.missing(field)
        # In a task file, "answer" is the right one.
        rivals = [each for each in self._fitting("answer") if each not in sources.values()]
        if rivals and "answer" not in self.columns.given:
            raise ValueError(
                f'{self._name}: both "answer" and "{rivals[0]}" could be what is judged. '
                f"Choose with --columns answer=answer, or --columns answer={rivals[0]},reference=answer."
            )

    def has_outcomes(self) -> bool:
        """Whether the rows say how an agent's answers turned out, which those of a task file do not."""
        if self.columns.given.keys() & {*_OUTCOMES, "messages", "verdict"}:
            return True
        if not (self._fitting("answer") or "answer" in self.columns.given or self._has_replies()):
            return False
        if self._fitting("correction") or (self._fitting("label") and self._fitting("verdict")):
            return True
        for column in self._fitting("label", "score"):
            scores = [is_score(row[column]) for _, row in self._rows() if is_filled(row.get(column))]
            if sum(scores) > len(scores) / 2:
                return True
        return False

    def _fitting(self, *fields: str) -> list[str]:
        """The columns that may hold these fields. Unlike `sources`, it minds no rivals among them."""
        known = every_name(*names_of(*fields).values()).difference(self.columns.given.values())
        return [name for name in self.names if name in known]

    def _has_replies(self) -> bool:
        """Without a reply in it, a conversation with a label is one to classify."""
        columns = self._fitting("messages")
        cells = (row.get(column) for _, row in self._rows() for column in columns) if columns else ()
        return any(each.type == "ai" for cell in cells for each in messages_in(cell) or ())

    def _found(self) -> dict[str, str]:
        # Each column stands for itself, so that two which fit one field always count as different.
        sources = self.columns.find({column: column for column in self.names})
        guessed = sources.keys() - self.columns.given.keys()
        # Beside a label, a `score` is likely a judge's. Beside a prompt, a `transcript` is its material.
        if "score" in guessed and "label" in sources:
            del sources["score"]
        elif "label" in guessed and "score" in sources:
            del sources["label"]
        if "messages" in guessed and "prompt" in sources and sources["messages"] != "messages":
            del sources["messages"]
        return sources

    def _rows(self) -> Iterator[Row]:
        if isinstance(self._source, Path):
            return read_rows(self._source, self.columns, limit=None)
        return numbered_rows(self._source, self.columns)
