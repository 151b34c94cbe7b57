"""The stages: a diagnosis of each failed run, a short list of causes, a cause for each run, and their words.

Runs are grouped by what the agent did, and each group is then described from why that was wrong. A small
model that is given both at once sorts the runs by the details in their explanations.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from langchain_core.language_models import BaseChatModel

from reflexion_graph.experiments.diagnosis.asker import OTHER, Asker
from reflexion_graph.experiments.diagnosis.failures import ROUNDS, Failure
from reflexion_graph.experiments.diagnosis.replies import MOST_CAUSES, SENTENCE_LIMIT, Diagnosis
from reflexion_graph.experiments.diagnosis.word_groups import LARGEST, Wordings, word_groups
from reflexion_graph.experiments.report.causes import MOST_WORDINGS, Cause
from reflexion_graph.experiments.report.formatting import gist
from reflexion_graph.experiments.runner.experiment import Experiment
from reflexion_graph.prompts import DEFAULTS

CHECKED = 120  # The runs whose feedback is compared. Each pair of them costs time.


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
    asker = Asker(experiment, model, {**DEFAULTS, **(prompts or {})})
    # Runs that are alike cost one request.
    runs = {each.id: Failure("", tuple(each.entries), each.feedback) for each in failures}
    diagnosed = await asker.each("Reading failed runs", runs.values(), asker.diagnosis)
    by_id = {name: diagnosed[run] for name, run in runs.items() if run in diagnosed}

    chosen = await _group(asker, [each.mistake for each in by_id.values()])
    chosen = await _checked(asker, chosen, [(runs[name], each) for name, each in by_id.items()])
    chosen = await _worded(asker, chosen, list(by_id.values()))
    choices = {name: chosen[each.mistake] for name, each in by_id.items() if each.mistake in chosen}

    ids, causes = list(runs), []
    for text in _commonest(choices.values()):
        places = [at for at, each in enumerate(ids) if choices.get(each) == text]
        own = [ids[at] for at in places]
        wordings = Counter(by_id[each].reason for each in own).most_common(MOST_WORDINGS)
        causes.append(Cause(text, own, places, len(ids), wordings, is_named=True))
    return Diagnoses(
        by_id=by_id,
        causes=causes,
        other=[each for each, name in choices.items() if name == OTHER],
        unread=[each for each in ids if each not in choices],
    )


async def _group(asker: Asker, mistakes: list[str]) -> dict[str, str]:
    """The cause of each mistake that got a readable choice.

    A long list of causes overlaps, which splits the common ones. So the model is asked for a few
    broad ones, and then for more among the mistakes that fit none of those. A reply that cannot be read
    often names a cause that the list lacks, so its run is among them.
    """
    chosen: dict[str, str] = {}
    for _ in range(ROUNDS):
        room = MOST_CAUSES - len({*chosen.values()} - {OTHER})
        if not (mistakes and room):
            break
        if not (names := (await asker.causes(mistakes))[:room]):
            break
        choice = partial(asker.choice, dict.fromkeys(names, ()))
        chosen |= await asker.each("Grouping by cause", mistakes, choice)
        left = [each for each in mistakes if chosen.get(each, OTHER) == OTHER]
        mistakes = left if len(left) > 1 else []
    return chosen


async def _checked(
    asker: Asker, chosen: dict[str, str], runs: Sequence[tuple[Failure, Diagnosis]]
) -> dict[str, str]:
    """These causes of the mistakes, or others that fit the feedback better.

    A small model proposes causes badly, but can describe a group that it is shown. So if groups by words
    fit better, it describes those and chooses among them. A mistake that fits none keeps its cause.
    """
    if len(sample := runs[:CHECKED]) <= LARGEST:
        return chosen
    wordings = Wordings([gist(failure.feedback, SENTENCE_LIMIT) for failure, _ in sample])

    def error(causes: Mapping[str, str]) -> float:
        own = [causes.get(each.mistake, OTHER) for _, each in sample]
        names = set(own) - {OTHER}
        return wordings.error(tuple(at for at, each in enumerate(own) if each == name) for name in names)

    groups = word_groups([_what_was_done(*each) for each in sample], wordings)[:MOST_CAUSES]
    if len(groups) < 2 or wordings.error(groups) >= error(chosen):
        return chosen
    examples: dict[str, list[str]] = {}
    for group in groups:
        diagnoses = [sample[at][1] for at in group]
        if name := await asker.description(diagnoses):
            examples.setdefault(name, []).extend(each.mistake for each in diagnoses)
    if len(examples) < 2:
        return chosen
    mistakes = [each.mistake for _, each in runs]
    again = await asker.each("Grouping again", mistakes, partial(asker.choice, examples))
    changed = chosen | {mistake: name for mistake, name in again.items() if name != OTHER}
    kept = _commonest(changed.get(each, OTHER) for each in mistakes)[:MOST_CAUSES]
    return min(chosen, {each: name if name in kept else OTHER for each, name in changed.items()}, key=error)


async def _worded(asker: Asker, chosen: dict[str, str], diagnoses: Sequence[Diagnosis]) -> dict[str, str]:
    """The same choices, with each cause described from its runs."""
    worded = {OTHER: OTHER}
    for name in _commonest(chosen.values()):
        group = [each for each in diagnoses if chosen.get(each.mistake) == name]
        worded[name] = await asker.description(group) or name
    return {mistake: worded[name] for mistake, name in chosen.items()}


def _what_was_done(failure: Failure, diagnosis: Diagnosis) -> str:
    """The mistake and its step. The explanation is left out, since it repeats the feedback."""
    step = failure.entries[diagnosis.step - 1]
    return f"{diagnosis.mistake} {gist(f'{step.calls} {step.text}', SENTENCE_LIMIT)}"


def _commonest(causes: Iterable[str]) -> list[str]:
    return [name for name, _ in Counter(causes).most_common() if name != OTHER]
