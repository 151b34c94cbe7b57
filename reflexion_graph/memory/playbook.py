"""A playbook: rules for every task, and examples of which each task gets the nearest few."""

import copy
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from difflib import get_close_matches
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeAlias

import yaml
from langchain_core.embeddings import Embeddings
from langchain_core.runnables import Runnable

from reflexion_graph.engine.event_loop import in_worker_thread
from reflexion_graph.engine.records import Example
from reflexion_graph.engine.text import read_utf8
from reflexion_graph.memory.examples.rows import examples_from, read_examples
from reflexion_graph.memory.examples.search import Examples, ListedExamples, RetrievedExamples, query_for

PLAYBOOK_LIMIT = 50_000  # Characters. The text is paid for in every request.
COUNT, MOST_EXAMPLES = 4, 50
FORMAT_VERSION = 1  # Of the front matter and its file of examples.

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)
_NAMES_EXAMPLES = re.compile(r"""^[\s{"']*examples["']?\s*:""", re.IGNORECASE | re.MULTILINE)
_SETTINGS = ("examples", "count", "embeddings", "format")

# Which examples the run under way must not be shown. In an experiment, those that would give its answer away.
hidden_examples: ContextVar[Callable[[Example], bool]] = ContextVar(
    "hidden_examples", default=lambda _: False
)


class Playbook:
    """What an actor or a judge has learnt: a text for every task, and examples for similar tasks.

        Playbook("Amounts are in cents.", examples=[{"prompt": "Two dollars", "answer": "200"}])

    Args:
        text: It is sent as it is, with every request.
        examples: The path of a JSON Lines file, a list of rows, or a LangChain retriever. A row has `prompt`
            and `answer`, and may have `id`, `steps` and `note`. Of a retriever's document, the text is the
            prompt, and the metadata has the rest.
        count: How many examples a task gets.
        embeddings: Search by meaning, and not by words: `"local"`, `"PROVIDER:MODEL"` or any `Embeddings`.
    """

    def __init__(
        self,
        text: str = "",
        *,
        examples: str | os.PathLike[str] | Iterable[Mapping[str, Any]] | Runnable[str, Any] | None = None,
        count: int = COUNT,
        embeddings: str | Embeddings | None = None,
    ) -> None:
        if not isinstance(text, str):
            raise TypeError(
                f"A playbook's text must be a string, not {text!r:.100}. For a file, pass playbook=PATH."
            )
        if len(text) > PLAYBOOK_LIMIT:
            raise ValueError(
                f"The playbook has {len(text):,} characters, and the limit is {PLAYBOOK_LIMIT:,}. "
                "Shorten it, since it is sent with every request."
            )
        if type(count) is not int or not 1 <= count <= MOST_EXAMPLES:
            raise ValueError(f"count must be a whole number from 1 to {MOST_EXAMPLES}, not {count!r}.")
        self.text, self.count = text, count
        self.examples = _examples(examples, embeddings)
        self.name: str | None = None  # Of the file that it was read from.
        self.path: Path | None = None

    @property
    def hash(self) -> str:
        """Tells one version from another in a log, whatever the files' line endings."""
        searched = f"\0{self.examples.identity} {self.count}" if self.examples else ""
        return sha256(f"{self.text}{searched}".encode()).hexdigest()[:16]

    def with_text(self, text: str) -> "Playbook":
        """Another text with the same examples, which are not indexed again."""
        changed = copy.copy(self)
        changed.text, changed.name, changed.path = text, None, None
        return changed

    def with_examples(self, examples: Examples) -> "Playbook":
        changed = copy.copy(self)
        changed.examples, changed.name, changed.path = examples, None, None
        return changed

    async def nearest(self, task: Mapping[str, Any]) -> list[Example]:
        """The task's examples, the nearest first."""
        query, is_hidden, wanted = query_for(task), hidden_examples.get(), self.count
        while self.examples and query.strip():
            found = await self.examples.nearest(query, wanted)
            shown = [each for each in found if not is_hidden(each)]
            if len(shown) >= self.count or len(found) < wanted:
                return shown[: self.count]
            wanted *= 4
        return []


PlaybookSource: TypeAlias = str | os.PathLike[str] | Playbook


def read_playbook(source: PlaybookSource | None) -> Playbook | None:
    """The playbook at a path. Raises `ValueError` if it, or its file of examples, cannot be used."""
    if source is None or isinstance(source, Playbook):
        return source
    if isinstance(source, Mapping):
        raise ValueError(
            "Shares of playbooks split an agent's live traffic, and here playbook= takes one path. "
            "To test several playbooks on tasks, give compare a list of them."
        )
    if not isinstance(source, str | os.PathLike) or "\n" in str(source):
        raise ValueError(f"playbook must be the path of a Markdown file, or a Playbook, not {source!r:.100}.")
    try:
        text = in_worker_thread(lambda: read_utf8(Path(source))).strip()
    except ValueError as error:
        raise ValueError(f"The playbook cannot be read. {error}") from None
    try:
        front = _FRONT_MATTER.match(text)
        if front is None or not _NAMES_EXAMPLES.search(front[1]):
            playbook = Playbook(text)
        else:
            playbook = Playbook(text[front.end() :].strip(), **_settings_in(front[1], Path(source).parent))
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    playbook.name, playbook.path = Path(source).name, Path(source)
    return playbook


def front_matter(examples: str, count: int, embeddings: object) -> str:
    """The start of a playbook's file that names these settings."""
    settings = {"examples": examples, "count": count, "embeddings": embeddings, "format": FORMAT_VERSION}
    given = {name: value for name, value in settings.items() if value}
    return f"---\n{yaml.safe_dump(given, sort_keys=False)}---\n"


def _settings_in(front: str, folder: Path) -> dict[str, Any]:
    """Other keys, such as a title, are the user's own."""
    try:
        given = {str(key).lower(): value for key, value in yaml.safe_load(front).items()}
    except (yaml.YAMLError, AttributeError):
        raise ValueError(
            "Its front matter is not YAML. Write lines such as `examples: examples.jsonl`."
        ) from None
    for key in given.keys() - set(_SETTINGS):
        if meant := get_close_matches(key, _SETTINGS, n=1, cutoff=0.8):
            raise ValueError(f"Its front matter has the key {key!r}. Did you mean {meant[0]!r}?")
    if given.get("format", FORMAT_VERSION) != FORMAT_VERSION:
        raise ValueError(
            f"It has format {given['format']!r}, from a newer reflexion-graph. Upgrade to open it."
        )
    name = given.get("examples")
    if not isinstance(name, str) or Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError(f"`examples` must name a file in the playbook's own folder, not {name!r:.100}.")
    return {
        "examples": folder / name,
        "count": given.get("count", COUNT),
        "embeddings": given.get("embeddings"),
    }


def _examples(given: Any, embeddings: Any) -> Examples | None:
    is_a_name = isinstance(embeddings, str) and (embeddings == "local" or ":" in embeddings)
    if not (embeddings is None or is_a_name or isinstance(embeddings, Embeddings)):
        raise ValueError(
            f'embeddings must be "local", "PROVIDER:MODEL" or Embeddings, not {embeddings!r:.100}.'
        )
    if given is None or isinstance(given, Runnable):
        if embeddings is not None:
            raise ValueError("embeddings needs a file or a list of examples. A retriever has its own search.")
        return None if given is None else RetrievedExamples(given)
    if isinstance(given, str | os.PathLike):
        return in_worker_thread(lambda: ListedExamples(read_examples(Path(given)), embeddings))
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise TypeError(f"examples must be a path, a list of rows or a retriever, not {given!r:.100}.")
    return ListedExamples(examples_from(given), embeddings)
