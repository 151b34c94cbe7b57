"""What the middleware's tests share."""

from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from pydantic import Field

from reflexion_graph import Evaluation, ReflexionMiddleware
from reflexion_graph.testing import ScriptedModel

ASK = {"messages": "Six times seven?"}
THREAD = {"configurable": {"thread_id": "1"}}
REFLECTION = "I miscounted by one."


class Model(ScriptedModel):
    """Also keeps each request as its messages."""

    model: str = "small"
    sent: list = Field(default_factory=list)

    def _reply(self, messages):
        self.sent.append(messages)
        return super()._reply(messages)


def is_42(submission):
    return Evaluation("42" in submission.answer, feedback="That is not the product.")


def calls(name="send", **arguments):
    usage = {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20}
    return AIMessage(
        "", tool_calls=[{"name": name, "args": arguments, "id": uuid4().hex}], usage_metadata=usage
    )


def mailer():
    """A tool with a side effect, and the list of what it has sent."""
    sent = []

    @tool
    def send(text: str) -> str:
        """Send a mail."""
        sent.append(text)
        return f"Sent {text}"

    return send, sent


def reflecting(model, tools=(), evaluator=is_42, agent=None, **settings):
    return create_agent(model, tools, middleware=[ReflexionMiddleware(evaluator, **settings)], **agent or {})


def said(messages):
    return [(message.type, message.text) for message in messages]
