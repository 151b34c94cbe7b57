"""Run a GGUF file with llama.cpp, in a child process that only this process can use.

llama.cpp takes over Ctrl-C and aborts on some errors, so it does not belong in the user's process.
It listens on a Unix socket in a private folder, and requires a random key that is passed through a pipe.
"""

import asyncio
import atexit
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import psutil
from langchain_core.exceptions import ContextOverflowError

SLOTS = 4  # Requests served at once. Further ones wait.
CONTEXT_TOKENS = 8192
# The slots share memory for two requests of the full length. Memory for four would take us over 4 GB.
FULL_REQUESTS = 2
POLL_SECONDS = 0.05


def context_tokens() -> int:
    """How many tokens a request and its reply may have together."""
    setting = os.environ.get("REFLEXION_LOCAL_CONTEXT") or str(CONTEXT_TOKENS)
    if not setting.isdecimal() or int(setting) < 256:
        raise ValueError(f"REFLEXION_LOCAL_CONTEXT must be a number of tokens from 256, not {setting!r}.")
    return int(setting)


def _threads() -> int:
    """One for each core that we may use. llama.cpp's threads spin, so too many are very slow."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    if setting.isdecimal() and int(setting) > 0:
        return int(setting)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # A container's quota, if it has one.
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        allowed = min(allowed, max(1, quota // period))
    return min(allowed, max(4, psutil.cpu_count(logical=False) or allowed))


def _template(weights: Path) -> str:
    """Our chat template in place of SmolLM3's. An empty one makes llama.cpp use the file's own."""
    with weights.open("rb") as file:
        header = file.read(16 << 20)
    is_smollm3 = b"smollm3.block_count" in header and b"xml_tools" in header
    return Path(__file__).with_name("smollm3.jinja").read_text(encoding="utf-8") if is_smollm3 else ""


class LlamaCpp:
    """A loaded model. Requests and chunks are in OpenAI's chat format."""

    def __init__(self, weights: Path) -> None:
        self.weights, self._key = weights, secrets.token_urlsafe(32)
        self._context = context_tokens()
        self._queue: dict[object, int] = {}  # The tokens of each running or waiting request, oldest first.
        settings = {
            "weights": str(weights),
            "template": _template(weights),
            "key": self._key,
            "slots": SLOTS,
            "context": self._context,
            "memory": self._context * FULL_REQUESTS,
            "threads": _threads(),
        }
        with tempfile.TemporaryFile() as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("server.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", **os.environ},  # Huge pages load faster.
                process_group=0,  # Ctrl-C cancels a request and leaves the model loaded.
            )
            atexit.register(self.close)
            assert self.process.stdin and self.process.stdout
            self.process.stdin.write(json.dumps(settings).encode() + b"\n")
            self.process.stdin.flush()
            try:
                line = self.process.stdout.readline()
            except KeyboardInterrupt:
                self.process.stdin.close()
                raise
            if not line:
                log.seek(0)
                cause = " ".join(log.read(400).decode(errors="replace").split())
                raise ValueError(
                    f"llama.cpp cannot load {weights} (exit status {self.process.wait()}). {cause}\n"
                    "Check that the file is whole and fits in memory, or choose another model."
                )
        self.address: dict[str, str] = json.loads(line)
        with self._client(httpx.Client, httpx.HTTPTransport) as client:
            abilities = client.get("/props").raise_for_status().json()["chat_template_caps"]
        self.has_tools: bool = abilities["supports_tools"]

    def is_alive(self) -> bool:
        return self.process.poll() is None

    def close(self) -> None:
        """Stop the child process."""
        with suppress(subprocess.TimeoutExpired, ValueError):  # ValueError: it is closed already.
            self.process.communicate(timeout=2)

    def stream(self, request: dict[str, Any]) -> Iterator[dict[str, Any]]:
        with self._queued(request) as has_room, self._client(httpx.Client, httpx.HTTPTransport) as client:
            while not has_room():
                time.sleep(POLL_SECONDS)
            with client.stream("POST", "/v1/chat/completions", json=request) as response:
                yield from filter(None, map(_read, response.iter_lines()))

    async def astream(self, request: dict[str, Any]) -> AsyncIterator[dict[str, Any]]:
        with self._queued(request) as has_room:
            while not has_room():
                await asyncio.sleep(POLL_SECONDS)
            async with (
                self._client(httpx.AsyncClient, httpx.AsyncHTTPTransport) as client,
                client.stream("POST", "/v1/chat/completions", json=request) as response,
            ):
                async for line in response.aiter_lines():
                    if chunk := _read(line):
                        yield chunk

    def _client(self, client: Any, transport: Any) -> Any:
        # A client for each request: closing it cancels the request, and it is tied to no event loop.
        return client(
            base_url=self.address.get("url", "http://localhost"),
            transport=transport(uds=self.address.get("socket"), verify=False),  # There is no TLS to verify.
            headers={"Authorization": f"Bearer {self._key}"},
            timeout=None,
            trust_env=False,
        )

    @contextmanager
    def _queued(self, request: dict[str, Any]) -> Iterator[Callable[[], bool]]:
        """Queue a request. If the shared memory ran out, llama.cpp would fail every running request."""
        ticket = object()

        def has_room() -> bool:
            queue = self._queue.copy()  # Other threads change it.
            ahead = list(queue.values())[: list(queue).index(ticket)]
            return sum(ahead) + queue[ticket] <= self._context * FULL_REQUESTS

        # A token is at least a byte, and the chat template adds a few hundred at most.
        most_tokens = len(json.dumps(request)) + 256 + request["max_tokens"]
        self._queue[ticket] = min(most_tokens, self._context)
        try:
            yield has_room
        except httpx.TransportError as error:
            raise RuntimeError(
                "The embedded model's process stopped, perhaps for lack of memory. "
                "The next request starts it again."
            ) from error
        finally:
            del self._queue[ticket]


def _read(line: str) -> dict[str, Any] | None:
    """The chunk in a line of the response. An error comes as an event or as the whole body."""
    data = line.removeprefix("data: ")
    if not data.startswith("{"):
        return None
    chunk: dict[str, Any] = json.loads(data)
    error = chunk.get("error")
    if not error:
        return chunk
    if error.get("type") == "exceed_context_size_error":
        raise ContextOverflowError(
            f"The request has {error['n_prompt_tokens']} tokens, and the embedded model takes "
            f"{error['n_ctx']}. Shorten it, or raise REFLEXION_LOCAL_CONTEXT."
        )
    raise RuntimeError(f"The embedded model failed: {error['message']}")
