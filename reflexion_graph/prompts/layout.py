"""Lay a request out. What stays the same between trials comes first, so prefix caches hit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, convert_to_messages

from reflexion_graph.prompts import render
from reflexion_graph.text import clip

if TYPE_CHECKING:
    from reflexion_graph.roles import Brief, Request, Step, Trial

ANSWER_LIMIT = 16_000
TRAJECTORY_LIMIT = 8_000
OBSERVATION_LIMIT = 1_500


def paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def numbered(items: Iterable[str]) -> str:
    return "\n".join(f"{number}. {item}" for number, item in enumerate(items, 1))


def trajectory(steps: Sequence[Step]) -> str:
    """The steps as text. A long one loses its middle, never its start or its end."""
    lines = [
        f"{key.capitalize()}: {clip(str(text), OBSERVATION_LIMIT)}"
        for step in steps
        for key, text in step.items()
        if text
    ]
    return clip("\n".join(lines), TRAJECTORY_LIMIT)


def attempt_text(trial: Trial) -> str:
    return paragraphs(trajectory(trial["steps"]), clip(trial["answer"], ANSWER_LIMIT))


def advised_task(brief: Brief) -> str:
    """The task, after any advice from earlier tasks, so that the task has the last word."""
    advice = paragraphs(
        render(brief, "lessons", lessons=bullets(brief.lessons)) if brief.lessons else "", brief.example or ""
    )
    return paragraphs(advice, render(brief, "task")) if advice else brief.task["prompt"]


def experience(brief: Brief) -> str:
    """What earlier trials taught. Empty in a first trial."""
    previous, reflections = brief.previous, bullets(brief.reflections)
    return paragraphs(
        render(brief, "previous", attempt=attempt_text(previous), feedback=previous["feedback"])
        if previous
        else "",
        render(brief, "reflections", reflections=reflections) if reflections else "",
        render(brief, "repeated" if brief.repeated else "retry") if previous or reflections else "",
    )


def history(request: Request) -> list[BaseMessage]:
    return convert_to_messages([(turn["role"], turn["content"]) for turn in request.task["history"]])


def actor_messages(brief: Brief, instructions: str = "", material: str = "") -> list[BaseMessage]:
    """An actor's request: its `instructions`, the conversation, the task, its `material`, and experience."""
    return [
        SystemMessage(paragraphs(render(brief, "actor"), instructions)),
        *history(brief),
        HumanMessage(paragraphs(advised_task(brief), material, experience(brief))),
    ]


def reviewer_messages(request: Request, instructions: str, *material: str) -> list[BaseMessage]:
    """The request of a role that looks at the task without solving it: a judge, a reflector."""
    turns = "\n".join(f"{turn['role']}: {turn['content']}" for turn in request.task["history"])
    earlier = render(request, "history", history=clip(turns, ANSWER_LIMIT)) if turns else ""
    return [
        SystemMessage(render(request, instructions)),
        HumanMessage(paragraphs(earlier, render(request, "task"), *material)),
    ]


def step_messages(steps: Sequence[Step]) -> list[BaseMessage]:
    """Steps as a conversation, in the form in which the model is asked to write them."""
    messages: list[BaseMessage] = []
    for step in steps:
        said = [f"{key.capitalize()}: {text}" for key, text in step.items() if text and key != "observation"]
        observation = clip(step["observation"], OBSERVATION_LIMIT)
        messages += [AIMessage("\n".join(said) or "Thought:"), HumanMessage(f"Observation: {observation}")]
    return messages


def cued(messages: Sequence[BaseMessage], *cues: str) -> list[BaseMessage]:
    """Add reminders to the last message only. Small models lose the form of a reply without them."""
    return [*messages[:-1], HumanMessage(paragraphs(messages[-1].text, *cues))]
