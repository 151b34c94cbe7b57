"""Through the real clients, against fake servers that enforce each provider's rules for a conversation.

Claude's rules are from Anthropic's page on preserved thinking. The others imitate the errors with which
Mistral, OpenAI and Gemini refuse a conversation.
"""

import base64
import json
from hashlib import sha256
from itertools import pairwise

import pytest
from agents import THREAD
from clients import FakeModel
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from reflexion_graph import Lessons, ReflexionMiddleware
from reflexion_graph.testing import ScriptedModel

CALL = object()


def look_up() -> str:
    """Look it up."""
    return "Found."


class Strict(FakeModel):
    """Gives the lines of `script`, each with thinking, and refuses a request that breaks a rule."""

    def __init__(self, kind, script):
        super().__init__(kind)
        self.script, self.refused = list(script), []

    def answer(self, handler, path, content):
        self.bodies.append(body := json.loads(content))
        if problem := next(self.problems(body), None):
            self.refused.append(problem)
            return self.error(400, problem)(handler)
        return handler.send(self.reply(body, self.script.pop(0), f"call{len(self.bodies):05}"))


class Claude(Strict):
    """A signature covers the system prompt, the tools, the messages before it and the thinking before it."""

    def signature_in(self, block):
        return block.get("signature") or block.get("reasoningContent", {}).get("reasoningText", {}).get(
            "signature"
        )

    def blocks(self, content):
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    def prefix(self, body, end):
        messages = [
            [each["role"], [block for block in self.blocks(each["content"]) if not self.signature_in(block)]]
            for each in body["messages"][:end]
        ]
        tools = body.get("tools") or body.get("toolConfig")
        return sha256(json.dumps([body.get("system"), tools, messages]).encode()).hexdigest()[:12]

    def signatures(self, body):
        for at, message in enumerate(body["messages"]):
            yield from (
                (at, each) for each in map(self.signature_in, self.blocks(message["content"])) if each
            )

    def problems(self, body):
        if body["messages"][-1]["role"] != "user":
            yield "The conversation must end with a user message."
        signatures = list(self.signatures(body))
        if any(signature.split()[0] != self.prefix(body, at) for at, signature in signatures):
            yield "The block is bound to a different conversation."
        if any(later.split()[2] != earlier.split()[1] for (_, earlier), (_, later) in pairwise(signatures)):
            yield "A thinking block between others was left out."

    def reply(self, body, line, call_id):
        before = [signature.split()[1] for _, signature in self.signatures(body)] or ["first"]
        signature = f"{self.prefix(body, None)} {call_id} {before[-1]}"
        if self.kind == "bedrock":
            thinking = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": signature}}}
            said = (
                {"toolUse": {"toolUseId": call_id, "name": "look_up", "input": {}}}
                if line is CALL
                else {"text": line}
            )
            return self.body(output={"message": {"role": "assistant", "content": [thinking, said]}})
        call = {"type": "tool_use", "id": call_id, "name": "look_up", "input": {}}
        said = call if line is CALL else {"type": "text", "text": line}
        return self.body(content=[{"type": "thinking", "thinking": "Hm.", "signature": signature}, said])


class Mistral(Strict):
    def problems(self, body):
        for first, second in pairwise(body["messages"]):
            if (first["role"], second["role"]) == ("tool", "user"):
                yield "Unexpected role 'user' after role 'tool'"
            if first.get("tool_calls") and second["role"] != "tool":
                yield "Not the same number of function calls and responses"
            if second["role"] == "assistant" and not (second.get("content") or second.get("tool_calls")):
                yield "Assistant message must have either content or tool_calls, but not none."
        if body["messages"][-1]["role"] == "assistant":
            yield "Expected last role User or Tool"

    def reply(self, body, line, call_id):
        call = {"id": call_id, "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
        said = {"content": "", "tool_calls": [call]} if line is CALL else {"content": line}
        return self.body(
            choices=[{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **said}}]
        )


class Responses(Strict):
    def problems(self, body):
        items = body["input"]
        for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
            if item.get("type") == "function_call" and before.get("type") != "reasoning":
                yield "A function call was provided without its required 'reasoning' item."
            if item.get("type") == "function_call" and after.get("call_id") != item["call_id"]:
                yield "No tool output found for function call."
            if item.get("type") == "reasoning" and after.get("type") not in ("function_call", "message"):
                yield "A reasoning item was provided without its required following item."

    def reply(self, body, line, call_id):
        call = {
            "type": "function_call",
            "id": f"fc_{call_id}",
            "call_id": call_id,
            "name": "look_up",
            "arguments": "{}",
        }
        said = call if line is CALL else {**self.body(line)["output"][0], "id": f"msg_{call_id}"}
        reasoning = {"type": "reasoning", "id": f"rs_{call_id}", "summary": []}
        return self.body(id=f"resp_{call_id}", output=[reasoning, said])


class Gemini(Strict):
    def problems(self, body):
        for first, second in pairwise([*body["contents"], {"parts": []}]):
            calls = [part for part in first["parts"] if "functionCall" in part]
            if calls and not calls[0].get("thoughtSignature"):
                yield "Function call is missing a thought_signature."
            if len(calls) != sum("functionResponse" in part for part in second["parts"]):
                yield "The number of function responses must equal that of the calls."

    def reply(self, body, line, call_id):
        said = {"functionCall": {"name": "look_up", "args": {}}} if line is CALL else {"text": line}
        parts = [
            {"text": "Hm.", "thought": True},
            {**said, "thoughtSignature": base64.b64encode(call_id.encode()).decode()},
        ]
        return self.body(candidates=[{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}])


SERVERS = {
    "anthropic": Claude,
    "bedrock": Claude,
    "openai": Mistral,
    "responses": Responses,
    "gemini": Gemini,
}

# The replies of each turn, which are their own scores, and the answer that the turn leaves.
TURNS = [
    ([CALL, "0.1", CALL, CALL, "0.2", "1"], "1"),
    (["0.1", CALL, "0.7", CALL, "0.2"], "0.7"),
    ([CALL, "1"], "1"),
    (["0.7", CALL, "0.1", "0.2"], "0.7"),
    (["1"], "1"),
]


def converse(server, model, settings_of_turn=lambda number: {}):
    kept = {"checkpointer": InMemorySaver(), "store": InMemoryStore()}
    for number, (replies, answer) in enumerate(TURNS):
        server.script = list(replies)
        reflector = ScriptedModel(lambda request: f"When you look it up, read all {len(request)} lines.")
        ours = ReflexionMiddleware(
            lambda s: float(s.answer), reflector_model=reflector, **settings_of_turn(number)
        )
        agent = create_agent(model, [look_up], system_prompt="Be brief.", middleware=[ours], **kept)
        result = agent.invoke({"messages": "Look it up."}, THREAD)
        assert (result["messages"][-1].text, server.script) == (answer, [])
    return result


@pytest.mark.parametrize("kind", SERVERS)
def test_a_thread_goes_on_after_any_retries(kind):
    moves = [["reflect"], ["retry", "revise"], ["reflect"], ["revise", "retry"], ["reflect"]]
    with SERVERS[kind](kind, []) as server:
        server.name = "mistral-large-latest" if kind == "openai" else server.name
        converse(server, server.model(), lambda number: {"schedule": moves[number]})
    assert server.refused == []


@pytest.mark.parametrize("version", ["v0", "v1"])
def test_claude_keeps_the_thinking_that_is_still_valid_as_lessons_and_playbooks_change(tmp_path, version):
    for name in "ab":
        (tmp_path / name).write_text(f"Rule {name}.")
    lessons = Lessons("all", withhold=0)
    with Claude("anthropic", []) as server:
        model = server.model(output_version=version)
        result = converse(
            server,
            model,
            lambda n: {"playbook": tmp_path / "aabaa"[n], "lessons": n in (0, 1, 3) and lessons},
        )
    assert server.refused == []
    assert any("When you look it up" in json.dumps(body["messages"][-1]) for body in server.bodies[6:7])
    in_a_tool_loop_of_a_retry = server.bodies[3]
    assert len(list(server.signatures(in_a_tool_loop_of_a_retry))) == 2
    assert "Hm." in str(result["messages"][-1].content)


def test_a_server_that_refuses_the_order_under_another_name_gets_it_mended():
    with Mistral("openai", [CALL, "0.1", CALL, "1"]) as server:
        ours = ReflexionMiddleware(lambda s: float(s.answer), schedule=["revise"])
        result = create_agent(server.model(), [look_up], middleware=[ours]).invoke(
            {"messages": "Look it up."}
        )
    assert (result["reflexion"]["status"], len(server.refused)) == ("passed", 1)
