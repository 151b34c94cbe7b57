"""The stages: a diagnosis of each failed run, a short list of causes, a cause for each run, and their words.

Runs are grouped by what the agent did, and each group is then described from why that was wrong. A small
model that is given both at once sorts the runs by the details in their explanations.

Each request starts with its fixed part, which a provider's cache can serve, and asks for a short reply.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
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
    ROUNDS,
    TRIES,
    Failure,
    diagnosis_request,
)
from reflexion_graph.experiments.diagnosis.likeness import are_explained_alike
from reflexion_graph.experiments.diagnosis.replies import (
    MOST_CAUSES,
    Diagnosis,
    is_echo,
    read_causes,
    read_choice,
    read_diagnosis,
    read_sentence,
    read_similar,
)
from reflexion_graph.experiments.report.causes import MOST_WORDINGS, Cause
from reflexion_graph.experiments.report.transcripts import room_for
from reflexion_graph.experiments.runner.experiment import Experiment
from reflexion_graph.experiments.runner.fingerprint import digest, fingerprint
from reflexion_graph.experiments.runner.pool import Pool
from reflexion_graph.prompts import DEFAULTS, fill

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

REMEMBERED_AS = "diagnosis"  # How the names of its calls start in an experiment's folder.
_OTHER = ""  # In place of the name of a cause.


@dataclass(frozen=True)
class Diagnoses:
    """What a model made of some failures, by their ids. Each is in one cause, in `other` or in `unread`."""

    by_id: dict[str, Diagnosis]
    causes: list[Cause[str]]  # The largest comes first.
    other: list[str]  # The model found that they fit none of the causes.
    unread: list[str]  # The model gave no readable reply on them.


async def diagnose(
    experiment: Experiment,
    model: BaseChatModel,
    failures: Sequence[Failure],
    prompts: Mapping[str, str] | None = None,
) -> Diagnoses:
    """Every call is remembered in the experiment's folder. Raises `OutOfBudget` at the end of its budget."""
    asker = _Asker(experiment, model, {**DEFAULTS, **(prompts or {})})
    # Runs that are alike cost one request.
    runs = {each.id: Failure("", tuple(each.entries), each.feedback) for each in failures}
    diagnosed = await asker.each("Reading failed runs", runs.values(), asker.diagnosis)
    by_id = {name: diagnosed[run] for name, run in runs.items() if run in diagnosed}

    chosen = await _group(asker, [each.mistake for each in by_id.values()])
    choices = {name: chosen[each.mistake] for name, each in by_id.items() if each.mistake in chosen}

    names = [name for name, _ in Counter(choices.values()).most_common() if name != _OTHER]
    groups = {name: [by_id[run] for run in choices if choices[run] == name] for name in names}
    worded = await _worded(asker, groups)

    ids, causes = list(runs), []
    for text in dict.fromkeys(worded.values()):
        places = [at for at, each in enumerate(ids) if worded.get(choices.get(each, _OTHER)) == text]
        own = [ids[at] for at in places]
        wordings = Counter(by_id[each].reason for each in own).most_common(MOST_WORDINGS)
        causes.append(Cause(text, own, places, len(ids), wordings, is_named=True))
    return Diagnoses(
        by_id=by_id,
        causes=sorted(causes, key=lambda cause: -cause.count),
        other=[each for each, name in choices.items() if name == _OTHER],
        unread=[each for each in ids if each not in choices],
    )


async def _group(asker: "_Asker", mistakes: list[str]) -> dict[str, str]:
    """The cause of each mistake that got a readable choice.

    A long list of causes overlaps, which splits the common ones. So the model is asked for a few
    broad ones, and then for more among the mistakes that fit none of those. A reply that cannot be read
    often names a cause that the list lacks, so its run is among them.
    """
    chosen: dict[str, str] = {}
    for _ in range(ROUNDS):
        room = MOST_CAUSES - len({*chosen.values()} - {_OTHER})
        if not (mistakes and room):
            break
        if not (names := (await asker.causes(mistakes))[:room]):
            break
        chosen |= await asker.each("Grouping by cause", mistakes, partial(asker.choice, names))
        left = [each for each in mistakes if chosen.get(each, _OTHER) == _OTHER]
        mistakes = left if len(left) > 1 else []
    return chosen


async def _worded(asker: "_Asker", groups: Mapping[str, Sequence[Diagnosis]]) -> dict[str, str]:
    """Each group's cause in words. One that repeats an earlier group's cause gets that group's words.

    A model may propose a cause twice, as "declined" and "refused". The words of the explanations and the
    model must agree on that, since each alone joins different causes.
    """
    worded: dict[str, str] = {}
    distinct: dict[str, Sequence[Diagnosis]] = {}
    for name, group in groups.items():
        text = await asker.description(group) or name
        for earlier, its_group in distinct.items():
            if are_explained_alike(its_group, group) and await asker.are_similar(earlier, text):
                text = earlier
                break
        worded[name] = text
        distinct.setdefault(text, group)
    return worded


class _Asker:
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

    async def choice(self, names: Sequence[str], mistake: str) -> str | None:
        choices = [*names, self.prompts["causes_other"]]
        instructions = fill(self.prompts["causes_assign"], causes=bullets(choices))
        request = fill(self.prompts["causes_assign_request"], mistake=mistake)
        number = await self._answer(
            lambda room: [SystemMessage(instructions), HumanMessage(request)],
            partial(read_choice, choices=choices),
        )
        return None if number is None else [*names, _OTHER][number - 1]

    async def are_similar(self, one: str, other: str) -> bool:
        request = fill(self.prompts["causes_compare_request"], one=one, other=other)
        messages = [SystemMessage(self.prompts["causes_compare"]), HumanMessage(request)]
        return bool(await self._answer(lambda room: messages, read_similar))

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
            name = f"{REMEMBERED_AS} {digest([self.identity, [each.text for each in messages]])}"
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
