"""A fake LangSmith on loopback, for the real SDK to talk to. A subclass adds an endpoint with `@route`."""

import json
import re
from dataclasses import dataclass
from email.parser import BytesParser
from urllib.parse import parse_qs, urlsplit
from uuid import uuid4

from servers import Server, wait_until


def route(method, pattern):
    """Have a method answer these requests. It returns JSON, bytes, or a pair of those and a status."""

    def mark(function):
        function.route = method, re.compile(pattern)
        return function

    return mark


@dataclass
class Request:
    method: str
    path: str
    query: dict  # Each name has a list of values.
    content: bytes
    kind: str | None

    @property
    def json(self):
        return json.loads(self.content)

    @property
    def path_parts(self):
        return self.path.strip("/").split("/")

    @property
    def form(self):
        """The name, the content and the type of each part of a multipart body."""
        form = BytesParser().parsebytes(f"Content-Type: {self.kind}\r\n\r\n".encode() + self.content)
        for part in form.get_payload():
            name = part.get_param("name", header="content-disposition")
            yield name, part.get_payload(decode=True), part.get_content_type()

    def page_of(self, items):
        offset, limit = int(self.query.get("offset", [0])[0]), int(self.query.get("limit", [100])[0])
        return items[offset : offset + limit]


def made(**fields):
    return {"id": str(uuid4()), "created_at": "2026-01-01T00:00:00Z", **fields}


class LangSmith(Server):
    """`refuse` takes a request, and returns the status of an error to answer with, if any."""

    def __init__(self):
        super().__init__()
        self.runs, self.feedback, self.projects, self.datasets, self.examples = {}, [], [], [], []
        self.files, self.requests = {}, []
        self.refuse = lambda request: None
        self.project = made(name="default", tenant_id=str(uuid4()), reference_dataset_id=None)
        self.environment = {"LANGSMITH_ENDPOINT": self.address, "LANGSMITH_API_KEY": "stand-in-key"}
        self._routes = {
            name: each.route
            for kind in reversed(type(self).__mro__)
            for name, each in vars(kind).items()
            if hasattr(each, "route")
        }

    @property
    def received(self):
        return b"".join(request.content for request in self.requests)

    def feedback_under(self, key, count):
        """Wait for this much feedback with the key."""

        def found():
            return [each for each in self.feedback if each["key"] == key]

        wait_until(lambda: len(found()) >= count, 20)
        assert len(found()) == count
        return found()

    def add_dataset(self, name, *examples):
        """An example may have `attachments`: each name with its type and its bytes."""
        self.datasets.append(dataset := made(name=name))
        for example in examples:
            self._add_example(dataset["id"], **example)
        return dataset

    def _add_example(self, dataset, attachments=None, **fields):
        example = made(**fields, dataset_id=dataset, attachment_urls={})
        for name, (kind, content) in (attachments or {}).items():
            self.files[path := f"/files/{uuid4()}"] = content
            about = {"presigned_url": self.address + path, "mime_type": kind}
            example["attachment_urls"][f"attachment.{name}"] = about
        self.examples.append(example)

    def answer(self, handler, path, content):
        query = parse_qs(urlsplit(handler.path).query)
        request = Request(handler.command, path, query, content, handler.headers["Content-Type"])
        self.requests.append(request)
        if status := self.refuse(request):
            return handler.send({}, status)
        for name, (method, pattern) in reversed(self._routes.items()):
            if method == request.method and pattern.fullmatch(path):
                result = getattr(self, name)(request)
                value, status = result if isinstance(result, tuple) else (result, 200)
                return handler.send({} if value is None else value, status)
        return handler.send({"detail": f"This fake has no {request.method} {path}."}, 404)

    @route("GET", "/info")
    def info(self, request):
        return {"instance_flags": {"dataset_examples_multipart_enabled": True}}

    @route("GET", "/sessions")
    def list_projects(self, request):
        traced = {self.project["name"], *(run.get("session_name") for run in list(self.runs.values()))}
        (name,) = request.query.get("name", [self.project["name"]])
        found = [each for each in self.projects if each["name"] == name]
        return found or [self.project] * (name in traced)

    @route("POST", "/sessions")
    def create_project(self, request):
        if any(each["name"] == request.json["name"] for each in self.projects):
            return {}, 409
        self.projects.append(self.project | {key: value for key, value in request.json.items() if value})
        return self.projects[-1]

    @route("GET", "/datasets")
    def list_datasets(self, request):
        return [each for each in self.datasets if [each["name"]] == request.query["name"]]

    @route("POST", "/datasets")
    def create_dataset(self, request):
        self.datasets.append(made(**request.json))
        return self.datasets[-1]

    @route("GET", "/examples")
    def list_examples(self, request):
        found = [each for each in self.examples if [each["dataset_id"]] == request.query["dataset"]]
        hidden = {} if "attachment_urls" in request.query.get("select", []) else {"attachment_urls": None}
        return [each | hidden for each in request.page_of(found)]

    @route("POST", "/v1/platform/datasets/[^/]+/examples")
    def create_examples(self, request):
        examples = {}
        for name, content, kind in request.form:
            id, *field = name.split(".", 2)
            example = examples.setdefault(id, {"id": id, "attachments": {}})
            if len(field) == 2:
                example["attachments"][field[1]] = kind, content
            else:
                example.update({field[0]: json.loads(content)} if field else json.loads(content))
        for example in examples.values():
            splits = {"dataset_split": [example.pop("split", "base")]}
            example["metadata"] = example.get("metadata", {}) | splits
            self._add_example(request.path_parts[3], **example)
        return {"count": len(examples), "example_ids": list(examples)}

    @route("GET", "/files/.+")
    def read_file(self, request):
        return self.files.get(request.path, ({}, 404))

    @route("POST", "/runs")
    def create_run(self, request):
        if request.json["id"] in self.runs:
            return {}, 409
        self.runs[request.json["id"]] = request.json
        return {}

    @route("POST", "/runs/multipart")
    def ingest_runs(self, request):
        for name, content, _ in request.form:
            _, run_id, *field = name.split(".")
            value = json.loads(content)
            self.runs.setdefault(run_id, {}).update({field[0]: value} if field else value)

    @route("POST", "/feedback")
    def create_feedback(self, request):
        if any(each["id"] == request.json["id"] for each in self.feedback):
            return {}, 409
        self.feedback.append(request.json)
        return {}
