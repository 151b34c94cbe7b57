"""The text of users' documents: Markdown, plain text, HTML, PDF and JSON Lines."""

import io
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from html.parser import HTMLParser
from pathlib import Path

from reflexion_graph.runtime.extras import require
from reflexion_graph.text import decode, read_bytes, storable

MAX_FILE_BYTES, MAX_CHARACTERS, MAX_DOCUMENTS = 100_000_000, 300_000_000, 200_000

_HTML, _JSON_LINES = (".html", ".htm", ".xhtml"), (".jsonl", ".ndjson")
_KINDS = (".md", ".markdown", ".mdx", ".txt", ".text", ".rst", ".pdf", *_HTML, *_JSON_LINES)


def read_documents(paths: Iterable[str | os.PathLike[str]]) -> tuple[dict[str, str], list[str]]:
    """Each document's text by its name, and a line for each file or row that was skipped."""
    documents: dict[str, str] = {}
    skipped: list[str] = []
    size = 0
    for name, path in _files(paths, skipped):
        try:
            for source, text in _documents(path, name, skipped):
                unique = f"{source} ({len(documents) + 1})" if source in documents else source
                documents[unique], size = storable(text), size + len(text)
                if len(documents) > MAX_DOCUMENTS:
                    break
        except (ValueError, ModuleNotFoundError) as error:
            skipped.append(str(error) if str(error).startswith(str(path)) else f"{path}: {error}")
        if size > MAX_CHARACTERS or len(documents) > MAX_DOCUMENTS:
            raise ValueError(f"The limit is {MAX_DOCUMENTS:,} documents and {MAX_CHARACTERS:,} characters.")
    if not documents:
        raise ValueError(" ".join(["No document could be read.", *skipped[:5]]))
    return documents, skipped


def _files(paths: Iterable[str | os.PathLike[str]], skipped: list[str]) -> Iterator[tuple[str, Path]]:
    seen = set()
    for given in map(Path, paths):
        if not given.exists():
            raise ValueError(f"{given}: No such file or directory.")
        for path in sorted(given.rglob("*")) if given.is_dir() else [given]:
            inner = path.relative_to(given).parts
            if path.is_dir() or path.resolve() in seen or any(part.startswith(".") for part in inner):
                continue
            seen.add(path.resolve())
            if inner and not (path.suffix.lower() in _KINDS and path.is_file()):
                skipped.append(f"{path}: not a Markdown, text, HTML, PDF or JSON Lines file.")
            else:
                yield storable("/".join([given.resolve().name, *inner])), path


def _documents(path: Path, name: str, skipped: list[str]) -> Iterator[tuple[str, str]]:
    content, kind = read_bytes(path, MAX_FILE_BYTES), path.suffix.lower()
    text = _pdf_text(content) if kind == ".pdf" else decode(content, path)
    if kind in _HTML:
        parser = _VisibleText()
        parser.feed(text)
        parser.close()
        text = re.sub(r"\s*\n\s*", "\n\n", "".join(parser.pieces))
    if not text.strip():
        raise ValueError("holds no text." + " A scanned PDF needs OCR first." * (kind == ".pdf"))
    if kind not in _JSON_LINES:
        yield name, text
        return
    for number, line in enumerate(text.split("\n"), 1):
        try:
            row = json.loads(line) if line.strip() else None
        except (ValueError, RecursionError):
            skipped.append(f"{path}, line {number}: not valid JSON.")
            continue
        fields = (
            {key.strip().lower(): value for key, value in row.items()} if isinstance(row, dict) else {"": row}
        )
        title = fields.get("title") or fields.get("name") or fields.get("id") or f"line {number}"
        if body := "\n\n".join(_strings(list(fields.values()))):
            yield f"{name}: {title}", body


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
    elif value is not None:
        yield str(value)


def _pdf_text(content: bytes) -> str:
    require("pdf", "Reading a PDF", "pypdf")
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        return "\n\n".join(page.extract_text() for page in PdfReader(io.BytesIO(content)).pages)
    except Exception as error:
        raise ValueError(f"not a readable PDF ({error}).") from None


class _VisibleText(HTMLParser):
    HIDDEN = ("script", "style", "template")
    INLINE = ("a", "abbr", "b", "code", "em", "i", "mark", "small", "span", "strong", "sub", "sup", "u")

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.hidden = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.hidden = self.hidden or tag in self.HIDDEN
        self.pieces.append("" if tag in self.INLINE else " " if tag in ("td", "th") else "\n")

    def handle_endtag(self, tag: str) -> None:
        self.handle_starttag(tag, [])
        self.hidden = self.hidden and tag not in self.HIDDEN

    def handle_data(self, data: str) -> None:
        if not self.hidden:
            self.pieces.append(re.sub(r"\s+", " ", data))
