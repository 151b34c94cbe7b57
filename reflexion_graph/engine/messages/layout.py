"""Lay a request out.

Every role's request starts with the same text: the system prompt, the conversation, the task and its
material. What differs between roles and trials comes last, so that a provider's cache serves the rest.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from reflexion_graph.engine.messages.conversation import Body, alternating, joined, media, text_of, turns
from reflexion_graph.engine.messages.examples import can_be_turns, example_block, example_turns
from reflexion_graph.engine.messages.inputs import ActorInput, RoleInput
from reflexion_graph.engine.records import Step, Trial
from reflexion_graph.engine.text import clip
from reflexion_graph.prompts import DEFAULTS, render

ANSWER_LIMIT = 16_000
TRAJECTORY_LIMIT = 8_000
OBSERVATION_LIMIT = 1_500
SHORT_TASK = 500

_Input = TypeVar("_Input", bound=ActorInput)

# In the `response_metadata` of the task's message: how many of its last characters other requests lack.
VARYING = "varying_characters"
# In that of a system message: it ends with a playbook, which the requests of other tasks share too.
ENDS_WITH_PLAYBOOK = "ends_with_playbook"


def paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def numbered(items: Iterable[str]) -> str:
    return "\n".join(f"{number}. {item}" for number, item in enumerate(items, 1))


def trajectory(steps: Sequence[Step]) -> str:
    """The steps as text. A long one loses its middle, never its start or its end."""
    lines = [
        f"{label}: {clip(str(text), OBSERVATION_LIMIT)}" for step in steps for label, text in _parts(step)
    ]
    return clip("\n".join(lines), TRAJECTORY_LIMIT)


def _parts(step: Step) -> list[tuple[str, object]]:
    """The labels and texts that a model is shown of a step."""
    keys = ("thought", "action", "observation")
    return [(key.capitalize(), step.get(key)) for key in keys if step.get(key)]


def attempt_text(trial: Trial) -> str:
    return paragraphs(trajectory(trial["steps"]), clip(trial["answer"], ANSWER_LIMIT))


def advice(brief: ActorInput, *, examples_are_turns: bool = False) -> str:
    """What earlier tasks taught: the lessons, and the examples unless they have another place."""
    lessons = render(brief, "lessons", lessons=bullets(brief.lessons)) if brief.lessons else ""
    return paragraphs(lessons, "" if examples_are_turns else example_block(brief, brief.examples))


def standing_advice(brief: ActorInput, *, examples_are_turns: bool) -> str:
    """What the system prompt ends with. It is the same for every task, so that a provider can cache it."""
    return paragraphs(brief.playbook, render(brief, "examples_are_turns") if examples_are_turns else "")


def experience(brief: ActorInput) -> str:
    """What earlier trials taught. Empty in a first trial, and after `retry` or `escalate`."""
    shown = []
    if previous := brief.previous:
        prompt = "feedback" if brief.move == "rethink" else "previous"
        shown.append(render(brief, prompt, attempt=attempt_text(previous), feedback=previous["feedback"]))
    if previous and brief.move != "rethink":
        earlier = [each for each in brief.rejected_answers if each != previous["answer"].strip()]
        shown.append(render(brief, "rejected", answers=bullets(earlier)) if earlier else "")
    if brief.reflections:
        shown.append(render(brief, "reflections", reflections=bullets(brief.reflections)))
    return paragraphs(*shown, render(brief, "repeated" if brief.repeated else "retry")) if shown else ""


def without_failed_steps(brief: _Input) -> _Input:
    """A reflection stands for the steps that it is about. Shown both, a small model takes them again."""
    if brief.previous and brief.previous["reflection"]:
        return replace(brief, previous={**brief.previous, "steps": []})
    return brief


def task_reminder(brief: ActorInput, task: str) -> str:
    """A short task, to repeat at each step. Otherwise a small model follows whatever it saw last."""
    return render(brief, "task_reminder", task=task) if 0 < len(task) <= SHORT_TASK else ""


def reply_format(brief: ActorInput) -> str:
    schema = brief.response_schema
    return render(brief, "response_format", schema=json.dumps(schema, ensure_ascii=False)) if schema else ""


def task_body(request: RoleInput) -> Body:
    return request.task["content"]["prompt"] if "content" in request.task else request.task["prompt"]


def actor_messages(brief: ActorInput, instructions: str = "", material: str = "") -> list[BaseMessage]:
    """An actor's request: the shared start with the task's `material`, its `instructions`, and experience."""
    as_turns = can_be_turns(brief) and not instructions
    examples = example_turns(brief, brief.examples) if as_turns else []
    learnt = advice(brief, examples_are_turns=as_turns)
    own = paragraphs(learnt, instructions, reply_format(brief), experience(brief))
    start = [
        ("system", render(brief, "actor")),
        *examples,
        *turns(brief),
        ("user", joined(task_body(brief), material)),
    ]
    return _request(brief, start, own, standing_advice(brief, examples_are_turns=as_turns))


def reviewer_messages(
    request: RoleInput, instructions: str, *material: str, evidence: str = "", playbook: str = ""
) -> list[BaseMessage]:
    """The request of a role that looks at the task without solving it: a judge, a reflector.

    `instructions` names the role's prompt. `evidence` is the material that the actor was given.
    `playbook` is the text of the role's own playbook, not of the actor's.
    """
    earlier, task = turns(request), task_body(request)
    if (worded := render(request, "task")) != request.task["prompt"]:
        task = joined(worded, media(task))
    # Neither an app's system prompt nor a replaced `actor` prompt may instruct a reviewer.
    if earlier and (_is_replaced(request, "history") or any(role == "system" for role, _ in earlier)):
        said = "\n".join(f"{role}: {text_of(body)}" for role, body in earlier)
        quoted = render(request, "history", history=said)
        earlier = [("user", joined(quoted, *(media(body) for _, body in earlier)))]
    system, own = DEFAULTS["actor"], render(request, instructions)
    if _is_replaced(request, instructions):  # A user's own prompt is written to be a system prompt.
        system, own = own, ""
    if request.shared_instructions:
        quoted = render(request, "agent_instructions", instructions=request.shared_instructions)
        earlier = [("user", quoted), *earlier]
    start = [("system", system), *earlier, ("user", joined(task, evidence))]
    return _request(request, start, paragraphs(own, *material), playbook)


def _is_replaced(request: RoleInput, name: str) -> bool:
    return request.prompts.get(name, DEFAULTS[name]) != DEFAULTS[name]


def _request(request: RoleInput, start: list[tuple[str, Body]], own: str, playbook: str) -> list[BaseMessage]:
    messages = alternating(request, [*start, ("system", playbook), ("user", own)])
    if playbook:
        messages[0].response_metadata[ENDS_WITH_PLAYBOOK] = True
    messages[-1].response_metadata[VARYING] = len(own)
    return messages


def step_messages(steps: Sequence[Step], limit: int = OBSERVATION_LIMIT) -> list[BaseMessage]:
    """Steps as a conversation, in the form in which the model is asked to write them."""
    messages: list[BaseMessage] = []
    for step in steps:
        said = [f"{label}: {text}" for label, text in _parts(step) if label != "Observation"]
        observation = clip(step["observation"], limit)
        messages += [AIMessage("\n".join(said) or "Thought:"), HumanMessage(f"Observation: {observation}")]
    return messages


def cued(messages: Sequence[BaseMessage], *cues: str) -> list[BaseMessage]:
    """Add reminders to the last message only. Small models lose the form of a reply without them."""
    last = HumanMessage(joined(messages[-1].content, *cues))
    if (varying := messages[-1].response_metadata.get(VARYING)) is not None:
        last.response_metadata[VARYING] = varying + len(last.text) - len(messages[-1].text)
    return [*messages[:-1], last]
