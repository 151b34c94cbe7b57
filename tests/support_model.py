"""A scripted model for the support agent, which keeps only the shop's rules that its request mentions."""

import json
import re
from uuid import uuid4

from servers import Provider

HELP = "help@example.com"
DAMAGE = re.compile(r"broken|cracked|crushed|damaged|pieces|smashed")
DELAY = re.compile(r"the money takes (\w+ days)")


def next_move(messages):
    """A text, or the name and the arguments of a tool to call."""
    request = "\n".join(str(message["content"]) for message in messages)
    question = next(message["content"] for message in messages if message["role"] == "user")
    results = " ".join(message["content"] for message in messages if message["role"] == "tool")
    order = {"order": int(re.search(r"\d{4}", question)[0])}
    if not results:
        return "look_up", order
    days = re.search(r"delivered (\d+) days", results)
    receipt = re.search(r"R-\d+", results)
    if days and not receipt and (DAMAGE.search(question) or int(days[1]) <= 30):
        return "refund", order
    if receipt:
        quoted = f", with receipt {receipt[0]}" if "Quote the receipt" in request else ""
        delay = DELAY.search(request)
        return f"It is refunded{quoted}." + (f" Allow {delay[1]}." if delay else "")
    reply = "Refunds end after 30 days." if days else f"It comes on {results.split()[-1]}"
    return f"{reply} Write to {HELP}." if HELP in request else reply


def reflect(request):
    """Writes the rule that the feedback teaches, and tells which old rule that replaces."""
    if "Which old rule" in request:
        outdated = re.search(r"(\d+)\. .*the money takes", request)
        return outdated[1] if outdated and len(DELAY.findall(request)) == 2 else "NONE"
    feedback = " ".join(re.findall(r"Feedback: (.*)", request))
    if delay := DELAY.search(feedback):
        return f"After a refund, say that the money takes {delay[1]}."
    return f"If nothing is refunded, give the address {HELP}." if HELP in feedback else "Quote the receipt."


class SupportProvider(Provider):
    """Plays the agent where a request has tools. Any other request gets `replies`."""

    def __init__(self):
        super().__init__()
        self.replies = reflect

    def answer(self, handler, path, content):
        body = json.loads(content or "{}")
        if "tools" not in body:
            return super().answer(handler, path, content)
        move = next_move(body["messages"])
        if isinstance(move, str):
            choice = {"finish_reason": "stop", "message": {"role": "assistant", "content": move}}
        else:
            function = {"name": move[0], "arguments": json.dumps(move[1])}
            call = {"id": uuid4().hex, "type": "function", "function": function}
            choice = {"finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [call]}}
        read = len(json.dumps(body["messages"]).split())
        usage = {"prompt_tokens": read, "completion_tokens": 10, "total_tokens": read + 10}
        reply = {
            "id": uuid4().hex,
            "model": body["model"],
            "usage": usage,
            "choices": [{"index": 0, **choice}],
        }
        return handler.send(reply)
