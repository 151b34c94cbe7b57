"""A recorded run: a task or a conversation, what the agent did, and what is known about the outcome."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from reflexion_graph.engine.messages.steps import steps_as_messages
from reflexion_graph.engine.records import Assignment
from reflexion_graph.engine.storage.feedback import Feedback
from reflexion_graph.engine.storage.log import RAISED
from reflexion_graph.experiments.datasets.messages import messages_in
from reflexion_graph.experiments.datasets.task import media_of
from reflexion_graph.roles import Attempt, Task, Trial, Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordedRun:
    """One run. A source fills in what it knows.

    A reflector may read `messages`, `task`, `instructions`, `attempt`, `trials` and `feedback`. It may read
    `right_answer` only in a run that is learnt from, and never `withheld` or `metadata`.

    Args:
        id: No other run of the source has the same.
        number: Its place in the source, from 1.
        task: What the agent was last asked, with all that came before it.
        attempt: Its final answer to that, with the steps, details and evidence. Empty if there was none.
        instructions: The agent's system prompt.
        conversation: The source's own messages, if it holds any. Read `messages`.
        sent: What the user got in place of the answer, with `on_failure`.
        verdict: Whether the evaluator passed the final answer.
        feedback: What a person or the real outcome said. It outranks the verdict.
        reference: The right answer that the run was given or that its row holds. Read `right_answer`.
        status: How the loop ended, or "error" for a crash. `None` if no loop of ours ran.
        reason: What ended the run, if an error, a provider or another middleware did.
        trials: Every attempt with its evaluation. Only our log has them.
        usage: What the run cost.
        time: When it ended, in ISO 8601 and UTC, so that times can be compared as text.
        thread: The conversation that it is a turn of.
        group: Its `group` column, or else its thread. A group counts once as evidence.
        split: What its `split` column says.
        playbook: The hash of the actor's playbook.
        playbook_name: What the user calls that playbook.
        assignment: Only if the playbook was assigned at random: among which, and with what shares.
        examples: The ids of the examples that the actor was shown.
        trace_id: The id of its trace in LangSmith.
        metadata: That of the run's config.
        withheld: A sheet's other columns. Only an evaluator under audit gets them.
        media_left_out: How many images and files the task had that the source does not hold.
        lacks: The fields of a `Submission` that the source does not hold.
        from_production: Whether it may be a real user's text.
    """

    id: str
    number: int
    task: Task
    attempt: Attempt = field(default_factory=Attempt)
    instructions: str = ""
    conversation: Sequence[BaseMessage] = ()
    sent: str | None = None

    verdict: bool | None = None
    feedback: Feedback | None = None
    reference: Any = None
    status: str | None = None
    reason: str | None = None
    trials: Sequence[Trial] = ()
    usage: Usage | None = None

    time: str | None = None
    thread: str | None = None
    group: str | None = None
    split: str | None = None
    playbook: str | None = None
    playbook_name: str | None = None
    assignment: Assignment | None = None
    examples: Sequence[str] = ()
    trace_id: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)

    withheld: Mapping[str, Any] = field(default_factory=dict)
    media_left_out: int = 0
    lacks: frozenset[str] = frozenset()
    from_production: bool = True

    @property
    def crashed(self) -> bool:
        return self.status == RAISED

    @property
    def label(self) -> bool | None:
        """Whether the feedback says that the answer was right."""
        return self.feedback.label(self.attempt.answer) if self.feedback else None

    @property
    def passed(self) -> bool | None:
        """The label, or else the verdict. `None` if nobody knows, as after a crash."""
        label = self.label
        return self.verdict if label is None else label

    @property
    def evaluator_feedback(self) -> str:
        """What the evaluator said of the final answer. Only our log has it."""
        return self.trials[self.trials[-1]["best"] - 1]["feedback"] if self.trials else ""

    @property
    def note(self) -> str:
        """The reason that came with the feedback."""
        return self.feedback.comment if self.feedback else ""

    @property
    def right_answer(self) -> Any:
        """The correction, or else the reference. It is never an answer of the agent's."""
        correction = self.feedback.correction if self.feedback else None
        return self.reference if correction is None else correction

    @property
    def messages(self) -> list[BaseMessage]:
        """The whole conversation, with its system prompt and its tool calls. A file's are one to one."""
        if self.conversation:
            return list(self.conversation)
        whole: Any = self.task.get("content", self.task)
        earlier = messages_in(whole["history"]) or []
        has_system = any(each.type == "system" and each.text == self.instructions for each in earlier)
        system = [SystemMessage(self.instructions)] if self.instructions and not has_system else []
        reply = [AIMessage(self.attempt.answer)] if self.attempt.answer else []
        return [
            *system,
            *earlier,
            HumanMessage(whole["prompt"]),
            *steps_as_messages(self.attempt.steps),
            *reply,
        ]

    # The next three let `split_rows` and `related_groups` take runs. They treat each answer as a row.

    @property
    def prompt(self) -> str:
        return self.task["prompt"]

    @property
    def material(self) -> str:
        """What tells runs with the same prompt apart."""
        if not self.prompt:  # A file of labels and verdicts alone does not show what was judged.
            return self.id
        attempt = self.attempt
        judged = [attempt.answer, attempt.evidence, attempt.steps, attempt.details, media_of(self.task)]
        return json.dumps(
            [self.task["history"], self.task["data"], *judged, attempt.state], ensure_ascii=False, default=str
        )

    @property
    def answer_key(self) -> str | None:
        if not (self.prompt and self.attempt.answer):
            return None
        judged = [self.attempt.answer, self.label, self.right_answer, media_of(self.task)]
        return json.dumps(judged, default=str)
