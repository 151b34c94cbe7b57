"""Your agent. Change the prompt, the actor and the evaluator, then run `make dev`."""

import os
from typing import Any

from langchain_core.messages import BaseMessage

from reflexion_graph import Brief, Evaluation, Submission, create_reflexion_agent

PROMPT = "You write slogans. Reply with one slogan and nothing else."
MOST_WORDS = 6


def actor(brief: Brief) -> BaseMessage:
    """Attempt the task, with what earlier trials taught."""
    request = [brief.task["prompt"]]
    if brief.previous:
        request.append(f"Your last attempt: {brief.previous['answer']}\n{brief.previous['feedback']}")
    request += [f"Remember: {reflection}" for reflection in brief.reflections]
    if brief.repeated:
        request.append("You are repeating yourself. Try something different.")
    return brief.model.invoke([("system", brief.prompts["actor"]), ("human", "\n\n".join(request))])


def evaluator(submission: Submission) -> Evaluation:
    """Check the attempt. The more exact the feedback, the better the reflection."""
    words = len(submission.answer.split())
    feedback = f"It has {words} words, and the limit is {MOST_WORDS}."
    return Evaluation(passed=words <= MOST_WORDS, feedback=feedback, basis="a word count")


def build(model: Any) -> Any:
    # Passed this way, the prompt can also be edited in Studio.
    return create_reflexion_agent(model, actor=actor, evaluator=evaluator, prompts={"actor": PROMPT})


graph = build(os.environ.get("REFLEXION_MODEL") or "local")
