"""What each step does. Start by editing the evaluator, and the prompts in `prompts/`."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from reflexion_graph import Brief, Evaluation, Review, Submission

MAX_WORDS = 6


def actor(brief: Brief) -> BaseMessage:
    """Attempt the task. `brief.messages` has the prompt, the task and what earlier trials taught."""
    return brief.model.invoke(brief.messages)


def evaluator(submission: Submission) -> Evaluation:
    """Check the attempt. The more exact the feedback, the better the reflection."""
    words = len(submission.answer.split())
    feedback = f"It has {words} words, and the limit is {MAX_WORDS}."
    return Evaluation(passed=words <= MAX_WORDS, feedback=feedback, basis="a word count")


def reflector(review: Review) -> BaseMessage:
    """Write down what went wrong. The actor reads it in the next trial."""
    trial = review.trial
    failure = f"Task: {review.task['prompt']}\nAttempt: {trial['answer']}\nFeedback: {trial['feedback']}"
    return review.model.invoke([("system", review.prompts["reflector"]), ("user", failure)])


def listen(state: Any) -> dict[str, Any]:
    """In a chat, the user's last message is the task."""
    if not awaits_reply(state):
        return {}
    *history, question = state["messages"]
    return {"task": {"prompt": question.content, "history": history}}


def reply(state: Any) -> dict[str, Any]:
    """In a chat, the best answer is the reply."""
    if not awaits_reply(state):
        return {}
    return {"messages": [AIMessage(state["answer"] or "", response_metadata={"status": state["status"]})]}


def awaits_reply(state: Any) -> bool:
    return bool(state["messages"]) and state["messages"][-1].type == "human"
