"""The requests of a diagnosis. Each starts with its fixed part, which a provider's cache can serve."""

from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from reflexion_graph.engine.messages.layout import bullets
from reflexion_graph.engine.models.errors import error_kind
from reflexion_graph.engine.models.meter import ends_the_request
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.engine.text import clip
from reflexion_graph.experiments.diagnosis.failures import (
    DESCRIBED_FROM,
    EXAMPLES,
    TRIES,
    Failure,
    diagnosis_request,
)
from reflexion_graph.experiments.diagnosis.replies import (
    Diagnosis,
    is_echo,
    read_causes,
    read_choice,
    read_diagnosis,
    read_sentence,
)
from reflexion_graph.experiments.report.transcripts import room_for
from reflexion_graph.experiments.runner.experiment import Experiment
from reflexion_graph.experiments.runner.fingerprint import digest, fingerprint
from reflexion_graph.experiments.runner.pool import Pool
from reflexion_graph.prompts import fill

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

OTHER = ""  # In place of the name of a cause.


class Asker:
    def __init__(self, experiment: Experiment, model: BaseChatModel, prompts: Mapping[str, str]) -> None:
        self.experiment, self.model, self.prompts = experiment, model, prompts
        self.identity = [fingerprint(model), getattr(model, "openai_api_base", None)]

    async def each(
        self, stage: str, items: Iterable[K], work: Callable[[K], Awaitable[T | None]]
    ) -> dict[K, T]:
        """The result for each different item that has one."""
        found: dict[K, T] = {}

        async def keep(item: K) -> None:
            if (result := await work(item)) is not None:
                found[item] = result

        pool = Pool(self.experiment.execution.concurrency, self.experiment.execution.progress)
        if error := await pool.each(stage, list(dict.fromkeys(items)), keep):
            raise error
        return found

    async def diagnosis(self, failure: Failure) -> Diagnosis | None:
        steps = [place for place, entry in enumerate(failure.entries, 1) if entry.role == "agent"]
        if not steps:
            return None

        def read(reply: str) -> Diagnosis | None:
            if (found := read_diagnosis(reply, steps)) is None:
                return None
            shown = [failure.entries[found.step - 1].text, self.prompts["diagnose_no_feedback"]]
            return None if is_echo(found.mistake, shown) else found

        return await self._answer(partial(diagnosis_request, failure, self.prompts), read)

    async def causes(self, mistakes: Sequence[str]) -> list[str]:
        def request(room: int) -> list[BaseMessage]:
            # The commonest come first, in case not all of them fit.
            listed = bullets(mistake for mistake, _ in Counter(mistakes).most_common()) + "\n"
            fitting = listed[:room].rpartition("\n")[0]
            return [HumanMessage(fill(self.prompts["causes_propose"], mistakes=fitting))]

        return await self._answer(request, read_causes) or []

    async def choice(self, causes: Mapping[str, Sequence[str]], mistake: str) -> str | None:
        """The name of its cause, or `OTHER`. Each of the `causes` may have mistakes to show as examples."""
        choices = [*causes, self.prompts["causes_other"]]
        instructions = SystemMessage(fill(self.prompts["causes_assign"], causes=bullets(choices)))

        def asking(about: str) -> HumanMessage:
            return HumanMessage(fill(self.prompts["causes_assign_request"], mistake=about))

        def request(room: int) -> list[BaseMessage]:
            messages: list[BaseMessage] = [instructions]
            for example, name in _in_turn(causes):
                if sum(len(each.text) for each in messages) < room // 2:
                    messages += [asking(example), AIMessage(name)]
            return [*messages, asking(mistake)]

        number = await self._answer(request, partial(read_choice, choices=choices))
        return None if number is None else [*causes, OTHER][number - 1]

    async def description(self, diagnoses: Sequence[Diagnosis]) -> str:
        """What these have in common. It is empty if they say no more than their cause was proposed from."""
        explained = Counter(each.reason for each in diagnoses if each.why)
        if len(explained) < 2:
            return next(iter(explained), "")
        shown = bullets(reason for reason, _ in explained.most_common(DESCRIBED_FROM))
        request = HumanMessage(fill(self.prompts["causes_describe"], diagnoses=shown))
        return await self._answer(lambda room: [request], read_sentence) or ""

    async def _answer(
        self, request: Callable[[int], list[BaseMessage]], read: Callable[[str], T | None]
    ) -> T | None:
        """What `read` finds in the reply. `request` is given the characters that there is room for."""
        room = room_for(self.model)
        messages = request(room)
        for _ in range(TRIES):
            name = f"diagnosis {digest([self.identity, [each.text for each in messages]])}"
            reply = await self.experiment.remember(name, partial(self._reply, messages))
            if reply is None:
                messages = request(room // 3)  # Some scripts take a token or more for each character.
            elif (found := read(reply)) is not None:
                return found
            else:
                again = HumanMessage(self.prompts["diagnose_again"])
                messages = [*messages, AIMessage(clip(reply, room // 16) or "..."), again]
        return None

    async def _reply(self, messages: Sequence[BaseMessage]) -> str | None:
        """The reply's whole lines. It is empty after a refusal, and `None` if the request is too long."""
        try:
            reply = await ask(self.model, messages)
        except Exception as error:
            if not ends_the_request(error):
                raise
            return None if error_kind(error) == "overflow" else ""
        return reply["text"].rpartition("\n")[0] if reply["problem"] else reply["text"]


def _in_turn(causes: Mapping[str, Sequence[str]]) -> list[tuple[str, str]]:
    """The commonest mistakes with their causes: the first of each cause, then the second, and so on."""
    examples = (
        [(mistake, name) for mistake, _ in Counter(mistakes).most_common(EXAMPLES)]
        for name, mistakes in causes.items()
    )
    return [each for turn in zip_longest(*examples) for each in turn if each]
