"""Snapshots of whole requests, kept as text so that a change shows as a readable diff.

After a deliberate change to a prompt, `UPDATE_SNAPSHOTS=1 pytest tests/golden tests/evaluators` writes them again.
"""

import json
import os
from pathlib import Path

from langchain_core.messages import convert_to_openai_messages
from pydantic import Field

from reflexion_graph.testing import ScriptedModel

FOLDER = Path(__file__).parent / "requests"


class RecordingModel(ScriptedModel):
    """Keeps each request in `bodies`, in the form in which an OpenAI-compatible server would get it."""

    bodies: list = Field(default_factory=list)

    def _reply(self, messages):
        self.bodies.append({"messages": convert_to_openai_messages(messages)})
        return super()._reply(messages)


def as_text(bodies):
    lines = []
    for number, body in enumerate(bodies, 1):
        lines.append(f"======== request {number} ========")
        for message in body["messages"]:
            others = {key: value for key, value in message.items() if key not in ("role", "content")}
            lines.append(f"-------- {message['role']} --------")
            content = message["content"]
            lines.append(content if isinstance(content, str) else json.dumps(content, indent=2))
            if others:
                lines.append(json.dumps(others, sort_keys=True))
        for key in ("tools", "response_format"):
            if key in body:
                lines += [f"-------- {key} --------", json.dumps(body[key], indent=2)]
    return "\n".join(lines) + "\n"


def assert_matches_snapshot(name, bodies):
    assert bodies, "no request was made"
    path = FOLDER / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(as_text(bodies), "utf-8")
    assert as_text(bodies) == path.read_text("utf-8")
