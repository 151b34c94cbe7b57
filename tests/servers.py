"""Servers on loopback: a fake model provider, Postgres and `langgraph dev`."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import httpx


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
        try:
            if len(body) < length:
                raise ConnectionError("The client was killed while it was sending.")
            self.server.answer(self, urlsplit(self.path).path, body)
        except ConnectionError:
            self.close_connection = True

    do_GET = do_POST = do_PATCH = answer

    def send(self, value, status=200, headers=None, kind="application/json"):
        content = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Connection", "close")
        for name, text in {"Content-Type": kind, "Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, str(text))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Provider(Server):
    """An OpenAI-compatible server that, like many, refuses `tools` and `response_format`.

    `replies` is a list, or a function of the request's text. A reply is a text, or a function that
    takes the handler and answers by itself.
    """

    def __init__(self):
        super().__init__()
        self.url = f"{self.address}/v1"
        self.flags = ["--base-url", self.url, "--model", "stand-in"]
        self.replies, self.requests, self.bodies = [], [], []

    def hang(self, handler):
        self.closing.wait(120)

    def answer(self, handler, path, content):
        if path.endswith("/models"):
            return handler.send({"object": "list", "data": [{"id": "stand-in", "object": "model"}]})
        body = json.loads(content)
        if "tools" in body or "response_format" in body:
            return failure(400, "plain text only")(handler)
        request = "\n\n".join(str(message["content"]) for message in body["messages"])
        self.requests.append(request)
        self.bodies.append(body)
        if callable(self.replies):
            reply = self.replies(request)
        else:
            reply = self.replies.pop(0) if self.replies else failure(400, "the script has ended")
        if callable(reply):
            return reply(handler)
        read, written = len(request.split()), len(reply.split())
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        choice = {"index": 0, "finish_reason": "stop"}
        whole, message = (
            {"id": uuid4().hex, "model": body["model"], "usage": usage},
            {"role": "assistant", "content": reply},
        )
        if not body.get("stream"):
            return handler.send({**whole, "choices": [{**choice, "message": message}]})
        chunk = json.dumps({**whole, "choices": [{**choice, "delta": message}]})
        return handler.send(f"data: {chunk}\n\ndata: [DONE]\n\n".encode(), kind="text/event-stream")


def failure(status, message="it went wrong", headers=None, code=None):
    error = {"error": {"message": message, "code": code}}
    return lambda handler: handler.send(error, status, headers or {"retry-after-ms": 1})


def postgres_programs():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(each).resolve().parent for each in found if each), None)


@contextmanager
def postgres(programs=None):
    """A Postgres of our own, and its URL."""
    programs, port = programs or postgres_programs(), free_port()
    # It refuses to run as root.
    options = {
        "user": "nobody" if os.geteuid() == 0 else None,
        "cwd": "/",
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
    }
    with tempfile.TemporaryDirectory() as folder:
        if options["user"]:
            shutil.chown(folder, options["user"])
        subprocess.run(
            [programs / "initdb", folder, "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync"],
            check=True,
            **options,
        )
        with subprocess.Popen(
            [programs / "postgres", "-D", folder, "-k", folder, "-h", "127.0.0.1", "-p", str(port), "-F"],
            **options,
        ) as server:
            try:
                wait_until(
                    lambda: (
                        subprocess.run(
                            [programs / "pg_isready", "-q", "-h", folder, "-p", str(port)]
                        ).returncode
                        == 0
                    )
                )
                yield f"postgresql://test:pa55word@127.0.0.1:{port}/postgres"
            finally:
                server.send_signal(signal.SIGINT)


def browser():
    """A headless Chromium that can reach no host."""
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "disable-background-networking", "disable-component-update"):
        options.add_argument(flag)
    options.add_argument("host-resolver-rules=MAP * ~NOTFOUND")
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


@contextmanager
def langgraph_dev(folder, **variables):
    """Serve the project in `folder`, and give its address. What the server prints is in `folder/output`."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [Path(sys.executable).with_name("langgraph"), "dev", "--no-browser", "--no-reload"]
    offline = {
        "LANGGRAPH_CLI_NO_ANALYTICS": "1",
        "LANGGRAPH_NO_VERSION_CHECK": "true",
        "LANGSMITH_TRACING": "false",
    }
    with (folder / "output").open("w") as output:
        server = subprocess.Popen(
            [*command, "--port", str(port)],
            cwd=folder,
            env=os.environ | offline | variables,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def is_up():
        assert server.poll() is None, (folder / "output").read_text()
        try:
            return httpx.get(f"{url}/ok").is_success
        except httpx.TransportError:
            return False

    try:
        wait_until(is_up, 120)
        yield url
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
