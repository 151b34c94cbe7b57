"""Replace the examples of an earlier round whose tasks now have another right answer."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.learn.candidates import Candidate, Correction
from reflexion_graph.experiments.learn.earlier import listed_examples, users_examples
from reflexion_graph.memory.playbook import Playbook
from reflexion_graph.prompts import fill
from reflexion_graph.roles import Example


@dataclass(frozen=True)
class Corrections:
    """An example that the user may have written or edited gives way only to a person's later correction.

    Args:
        start: The playbook's text, in its parts.
        own: The playbook, with its file of examples.
        tasks: All the rows that may be learnt from.
        text_of: Gives all that the actor is shown of a task.
        by_a_person: The ids of the tasks whose answers are corrections of a run.
    """

    start: Candidate
    own: Playbook
    tasks: Iterable[BenchTask]
    text_of: Callable[[BenchTask], str]
    by_a_person: Collection[str]

    @property
    def task_ids(self) -> set[str]:
        return {task.id for task in (*self._in_the_text.values(), *self._in_the_file.values())}

    @property
    def kept(self) -> list[str]:
        """The ids of the user's examples that disagree with a row."""
        return [name for name in self._disagreeing if name not in self._in_the_file]

    def applied(self, may_quote: Callable[[Example, BenchTask], bool]) -> Candidate:
        """An example whose new answer may not be quoted is left out, since it is known to be wrong."""
        made = []

        def corrected(task: BenchTask, old: Example) -> Example | None:
            new = Example(id=old["id"], prompt=old["prompt"], answer=task.answer_text or "")
            is_allowed = may_quote(new, task)
            made.append(
                Correction(task.id, old["prompt"], old["answer"], new["answer"] if is_allowed else None)
            )
            return new if is_allowed else None

        texts = []
        for text in self.start.earlier_examples:
            if (task := self._in_the_text.get(text)) is None:
                texts.append(text)
            elif new := corrected(task, self._as_example(text)):
                texts.append(
                    fill(self.start.prompts["playbook_example"], task=new["prompt"], answer=new["answer"])
                )
        retrieval = None
        if self._in_the_file and self.own.examples:
            rows = [
                corrected(self._in_the_file[row["id"]], row) if row["id"] in self._in_the_file else row
                for row in listed_examples(self.own)
            ]
            left, search = [row for row in rows if row], self.own.examples.searched_with
            retrieval = (
                Playbook(examples=left, count=self.own.count, embeddings=search) if left else Playbook()
            )
        return replace(
            self.start, earlier_examples=tuple(texts), retrieval=retrieval, corrections=tuple(made)
        )

    @cached_property
    def _in_the_text(self) -> dict[str, BenchTask]:
        return dict(self._contradicted(self._as_example(text) for text in self.start.earlier_examples))

    @cached_property
    def _disagreeing(self) -> dict[str, BenchTask]:
        return dict(self._contradicted(listed_examples(self.own)))

    @cached_property
    def _in_the_file(self) -> dict[str, BenchTask]:
        users = {each["id"] for each in users_examples(self.own)}
        found = self._disagreeing.items()
        return {name: task for name, task in found if name not in users or task.id in self.by_a_person}

    @cached_property
    def _by_prompt(self) -> dict[str, list[BenchTask]]:
        found: dict[str, list[BenchTask]] = {}
        for task in self.tasks:
            if task.answer_text:
                found.setdefault(_plain(self.text_of(task)), []).append(task)
        return found

    def _contradicted(self, examples: Iterable[Example]) -> Iterator[tuple[str, BenchTask]]:
        """Each example's id with the task that says otherwise, unless another row of that task agrees."""
        for example in examples:
            tasks = self._by_prompt.get(_plain(example["prompt"]), [])
            if tasks and not any(_agrees(example["answer"], task) for task in tasks):
                yield example["id"], tasks[0]

    def _as_example(self, text: str) -> Example:
        """One of the playbook's text, which serves as its id."""
        start, _, rest = self.start.prompts["playbook_example"].partition("{task}")
        prompt, _, answer = text.removeprefix(start).partition(rest.partition("{")[0] or "\n")
        return Example(id=text, prompt=prompt, answer=answer)


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _agrees(answer: str, task: BenchTask) -> bool:
    """An example's answer may follow the steps that led to it."""
    given = {_plain(answer), _plain(answer.rpartition("\n\n")[2])}
    alternatives = task.answer if isinstance(task.answer, list) else []
    return any(_plain(str(each)) in given for each in (task.answer_text, *alternatives))
