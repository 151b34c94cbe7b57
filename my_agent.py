"""Your agent. Change the prompt, the actor and the evaluator, then run `make dev`."""

import os
from typing import Any

from langchain_core.messages import BaseMessage

from reflexion_graph import Brief, Evaluation, Submission, create_reflexion_agent

PROMPT = "You write slogans. Reply with one slogan and nothing else."
MAX_WORDS = 6


def actor(brief: Brief) -> BaseMessage:
    """Attempt the task. `brief.messages` has the prompt, the task and what earlier trials taught."""
    return brief.model.invoke(brief.messages)


def evaluator(submission: Submission) -> Evaluation:
    """Check the attempt. The more exact the feedback, the better the reflection."""
    words = len(submission.answer.split())
    feedback = f"It has {words} words, and the limit is {MAX_WORDS}."
    return Evaluation(passed=words <= MAX_WORDS, feedback=feedback, basis="a word count")


def build(model: Any) -> Any:
    # Passed this way, the prompt can also be edited in Studio.
    return create_reflexion_agent(model, actor=actor, evaluator=evaluator, prompts={"actor": PROMPT})


graph = build(os.environ.get("REFLEXION_MODEL") or "local")
