"""Read the documents in users' files and folders, and say which were skipped."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from reflexion_graph.engine.text import decode, read_bytes, storable
from reflexion_graph.tasks.questions.formats import docx_text, html_text, pdf_text

MAX_FILE_BYTES, MAX_CHARACTERS, MAX_DOCUMENTS = 100_000_000, 300_000_000, 200_000

_HTML, _JSON_LINES = (".html", ".htm", ".xhtml"), (".jsonl", ".ndjson")
_BINARY = {".pdf": pdf_text, ".docx": docx_text}
_KINDS = (".md", ".markdown", ".mdx", ".txt", ".text", ".rst", *_BINARY, *_HTML, *_JSON_LINES)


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
    """Each file once, with the name that it has as a source."""
    seen = set()
    for given in map(Path, paths):
        if not os.path.exists(given):  # noqa: PTH110 (`Path.exists` raises if a whole text is given as a path)
            raise ValueError(f"{given!s:.300}: No such file or directory.")
        for path in sorted(given.rglob("*")) if given.is_dir() else [given]:
            inner, real = path.relative_to(given).parts, os.path.realpath(path)
            if any(part.startswith(".") for part in inner) or real in seen:
                continue
            if os.path.isdir(path):  # noqa: PTH112 (`Path.is_dir` raises without permission)
                if path.is_symlink() or not os.access(path, os.R_OK):
                    skipped.append(
                        f"{path}: a linked or unreadable folder. Name a linked one itself to read it."
                    )
                continue
            seen.add(real)
            if inner and not (path.suffix.lower() in _KINDS and path.is_file()):
                skipped.append(f"{path}: not a Markdown, text, HTML, PDF, Word (.docx) or JSON Lines file.")
            else:
                yield storable("/".join([given.resolve().name, *inner])), path


def _documents(path: Path, name: str, skipped: list[str]) -> Iterator[tuple[str, str]]:
    """The name and text of a file's document. In JSON Lines, each line is one."""
    content, kind = read_bytes(path, MAX_FILE_BYTES), path.suffix.lower()
    text = _BINARY[kind](content) if kind in _BINARY else decode(content, path)
    if kind in _HTML:
        text = html_text(text)
    if not text.strip():
        raise ValueError(
            "holds no text. A scanned PDF needs OCR first." if kind == ".pdf" else "holds no text."
        )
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
