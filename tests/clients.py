"""Each provider's real LangChain client, with a dummy key, and a fake server for it on loopback."""

import json
import os
import socket
import ssl
import struct
import zlib
from functools import cache

from servers import Handler, Server

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

MODELS = {
    "openai": "gpt-4o",
    "responses": "gpt-4o",
    "anthropic": "claude-sonnet-4-6",
    "gemini": "gemini-2.5-flash",
    "bedrock": "us.anthropic.claude-sonnet-4-6",
    "ollama": "llama3.2",
}


# Loading the certificates for each client would take most of the tests' time. This trusts none.
NO_CERTIFICATES = {"verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}


@cache
def aws_session():
    import boto3

    return boto3.Session("dummy", "dummy", region_name="us-east-1")


class KeepAlive(Handler):
    """Keeps connections open, as providers do. A client then holds on to them between requests."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def send_header(self, name, value):
        if name != "Connection":
            super().send_header(name, value)


class FakeModel(Server):
    """A reply is a text, the keyword arguments of `body`, or a function of the handler. The last repeats."""

    def __init__(self, kind):
        super().__init__()
        self.RequestHandlerClass = KeepAlive
        self.kind, self.name, self.replies, self.bodies = kind, MODELS[kind], ["42"], []

    def answer(self, handler, path, content):
        self.bodies.append(json.loads(content))
        reply = self.replies[min(len(self.bodies), len(self.replies)) - 1]
        if callable(reply):
            return reply(handler)
        return handler.send(self.body(**({"text": reply} if isinstance(reply, str) else reply)))

    def hang(self, handler):
        self.hanging = True
        self.closing.wait(30)
        self.hanging = False

    def body(self, text="42", finish=None, usage=None, **more):
        said = {"role": "assistant", "content": text}
        match self.kind:
            case "openai":
                usage = usage or {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
                choice = {"index": 0, "finish_reason": finish or "stop", "message": said}
                body = {"id": "1", "object": "chat.completion", "choices": [choice], "usage": usage}
            case "responses":
                usage = usage or {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
                block = {"type": "output_text", "text": text, "annotations": []}
                output = {**said, "type": "message", "id": "msg_1", "content": [more.pop("block", block)]}
                body = {"id": "resp_1", "object": "response", "output": [output], "usage": usage}
                body |= {"status": "incomplete" if finish else "completed"}
                body |= {"incomplete_details": finish and {"reason": finish}}
            case "anthropic":
                body = {**said, "id": "1", "type": "message", "content": [{"type": "text", "text": text}]}
                body |= {"stop_reason": finish or "end_turn"}
                body |= {"usage": usage or {"input_tokens": 10, "output_tokens": 2}}
            case "gemini":
                content = {"role": "model", "parts": [{"text": text}]}
                body = {"candidates": [{"content": content, "finishReason": finish or "STOP"}]}
                body |= {"usageMetadata": usage or {"promptTokenCount": 10, "candidatesTokenCount": 2}}
                body |= {"modelVersion": self.name}
            case "bedrock":
                body = {"output": {"message": {**said, "content": [{"text": text}]}}}
                body |= {"stopReason": finish or "end_turn", "metrics": {"latencyMs": 1}}
                body |= {"usage": usage or {"inputTokens": 10, "outputTokens": 2, "totalTokens": 12}}
            case "ollama":
                body = {"message": said, "done": True, "done_reason": finish or "stop"}
                body |= {"prompt_eval_count": 10, "eval_count": 2}
        return {"model": self.name, **body, **more}

    def stream(self, *, whole):
        """The reply "42" as a stream of Anthropic, Gemini or Bedrock, with or without its end."""
        match self.kind:
            case "anthropic":
                start = [
                    {"type": "message_start", "message": self.body() | {"content": [], "stop_reason": None}},
                    {
                        "type": "content_block_start",
                        "index": 0,
                        "content_block": {"type": "text", "text": ""},
                    },
                    {
                        "type": "content_block_delta",
                        "index": 0,
                        "delta": {"type": "text_delta", "text": "42"},
                    },
                ]
                usage = self.body()["usage"]
                end = [{"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}]
            case "gemini":
                candidate = {"content": {"role": "model", "parts": [{"text": "42"}]}}
                start = [self.body(usage={"promptTokenCount": 10}, candidates=[candidate])]
                end = [self.body("")]
            case "bedrock":
                start = [
                    ("messageStart", {"role": "assistant"}),
                    ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "42"}}),
                ]
                end = [("messageStop", {"stopReason": "end_turn"}), ("metadata", self.body())]
        send = aws_events if self.kind == "bedrock" else events
        return send(*start, *end) if whole else send(*start)

    def error(self, status, message="it went wrong", code=None):
        """A reply with an error in this provider's own form."""
        body = {
            "anthropic": {"type": "error", "error": {"type": code or "error", "message": message}},
            "gemini": {"error": {"code": status, "message": message, "status": code}},
            "bedrock": {"message": message},
            "ollama": {"error": message},
        }.get(self.kind, {"error": {"message": message, "type": code, "code": code}})
        return lambda handler: handler.send(body, status, {"x-amzn-ErrorType": code or "Unknown"})

    def model(self, **options):
        """The provider's client, without retries."""
        shared = {"model": self.name, "base_url": self.address, **options}
        match self.kind:
            case "openai" | "responses":
                from langchain_openai import ChatOpenAI

                responses = self.kind == "responses"
                return ChatOpenAI(api_key="dummy", max_retries=0, use_responses_api=responses, **shared)
            case "anthropic":
                from langchain_anthropic import ChatAnthropic

                return ChatAnthropic(api_key="dummy", max_retries=0, max_tokens=100, **shared)
            case "gemini":
                from langchain_google_genai import ChatGoogleGenerativeAI

                return ChatGoogleGenerativeAI(
                    api_key="dummy", max_retries=1, client_args=dict(NO_CERTIFICATES), **shared
                )
            case "bedrock":
                from botocore.config import Config
                from langchain_aws import ChatBedrockConverse

                place = {"endpoint_url": self.address, "config": Config(retries={"max_attempts": 0})}
                client, control = (
                    aws_session().client(each, **place) for each in ("bedrock-runtime", "bedrock")
                )
                return ChatBedrockConverse(client=client, bedrock_client=control, **shared)
            case "ollama":
                from langchain_ollama import ChatOllama

                return ChatOllama(client_kwargs=dict(NO_CERTIFICATES), **shared)


def drop_connection(handler):
    handler.connection.shutdown(socket.SHUT_RDWR)
    handler.close_connection = True


def events(*values):
    """A reply that streams these values as server-sent events. Anthropic's are named after their type."""
    lines = [
        (f"event: {each['type']}\n" if "type" in each else "") + f"data: {json.dumps(each)}\n\n"
        for each in values
    ]
    return lambda handler: handler.send("".join(lines).encode(), kind="text/event-stream")


def aws_events(*values):
    """A reply that streams these pairs of a name and a value, in AWS's binary framing."""

    def checked(data):
        return data + struct.pack(">I", zlib.crc32(data))

    def frame(name, value):
        pairs = {b":message-type": b"event", b":event-type": name.encode()}.items()
        headers = b"".join(
            bytes([len(key)]) + key + struct.pack(">BH", 7, len(text)) + text for key, text in pairs
        )
        content = headers + json.dumps(value).encode()
        return checked(checked(struct.pack(">II", len(content) + 16, len(headers))) + content)

    frames = b"".join(frame(*each) for each in values)
    return lambda handler: handler.send(frames, kind="application/vnd.amazon.eventstream")


def chunk(text="", finish=None, **more):
    """One chunk of a stream of Chat Completions."""
    choice = {"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": finish}
    return {"id": "1", "object": "chat.completion.chunk", "model": "gpt-4o", "choices": [choice], **more}
