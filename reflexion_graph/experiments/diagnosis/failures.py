"""What a model is shown of a failed run, and how much a diagnosis of some runs can take."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from reflexion_graph.engine.messages.layout import paragraphs
from reflexion_graph.engine.text import clip, without_secrets
from reflexion_graph.experiments.diagnosis.replies import MOST_CAUSES, SENTENCE_LIMIT
from reflexion_graph.experiments.diagnosis.word_groups import LARGEST
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.report.formatting import as_text
from reflexion_graph.experiments.report.transcripts import Entry, entries_of_messages, transcript
from reflexion_graph.experiments.runner.estimate import CHARACTERS_A_TOKEN
from reflexion_graph.prompts import DEFAULTS, fill

TRIES = 2  # For each request, if the reply cannot be read or the request is too long.
ROUNDS = 2  # Of proposing causes and choosing among them.
DESCRIBED_FROM = 8  # The diagnoses from which a cause is put into words.
EXAMPLES = 4  # Of each cause, when the runs are grouped again.


class Failure(NamedTuple):
    """A failed run. The model reads its `entries` and its `feedback`, and nothing else."""

    id: str
    entries: Sequence[Entry]
    feedback: str


def failure_of(run: RecordedRun, prompts: Mapping[str, str] | None = None) -> Failure:
    """The conversation and the feedback on it, without the reference, the metadata or any other column."""
    said = [run.evaluator_feedback if run.verdict is False else "", run.note]
    if run.feedback and run.feedback.correction is not None:
        prompts = {**DEFAULTS, **(prompts or {})}
        said.append(fill(prompts["diagnose_correction"], correction=as_text(run.feedback.correction)))
    return Failure(run.id, entries_of_messages(run.messages), paragraphs(*said))


def diagnosis_request(failure: Failure, prompts: Mapping[str, str], room: int) -> list[BaseMessage]:
    feedback = clip(without_secrets(failure.feedback).strip(), room // 8) or prompts["diagnose_no_feedback"]
    # It is the same for every run, so that their system prompts are cut alike.
    limit = max(room - room // 8 - len(prompts["diagnose"]) - len(prompts["diagnose_request"]), room // 4)
    request = fill(
        prompts["diagnose_request"], transcript=transcript(failure.entries, limit), feedback=feedback
    )
    return [SystemMessage(prompts["diagnose"]), HumanMessage(request)]


def most_calls(failures: int) -> int:
    causes = min(failures // 2, MOST_CAUSES)  # Those of several runs, which are described.
    again = causes + failures if failures > LARGEST else 0  # Fewer are one group by their words.
    return TRIES * (failures + ROUNDS * (failures + 1) + again + causes) if failures else 0


def token_range(
    failures: Sequence[Failure], prompts: Mapping[str, str], room: int, longest_reply: int
) -> list[dict[str, int]]:
    """The tokens if each reply is one word, and if each is long and has to be asked for again."""
    requests = (diagnosis_request(each, {**DEFAULTS, **prompts}, room) for each in failures)
    least = sum(len(message.text) for request in requests for message in request) // CHARACTERS_A_TOKEN
    # In each round, a diagnosis is read once for the list of causes, and once beside that list. It may
    # be read again, with its explanation, to describe its cause. Grouping again may fill half of a request.
    sentences = (ROUNDS * (MOST_CAUSES + 3) + 2) * SENTENCE_LIMIT
    again = min(2 * EXAMPLES * MOST_CAUSES * SENTENCE_LIMIT, room // 2) + (MOST_CAUSES + 3) * SENTENCE_LIMIT
    grouping = len(failures) * (sentences + again) // CHARACTERS_A_TOKEN
    written = most_calls(len(failures)) * longest_reply
    return [
        {"input_tokens": least, "output_tokens": len(failures)},
        {"input_tokens": TRIES * (least + grouping) + written // TRIES, "output_tokens": written},
    ]
