"""Read the documents in users' files and folders, and say which were skipped."""

import io
import json
import logging
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from reflexion_graph.engine.extras import require
from reflexion_graph.engine.text import decode, read_bytes, storable

MAX_FILE_BYTES, MAX_CHARACTERS, MAX_DOCUMENTS = 100_000_000, 300_000_000, 200_000
MAX_UNPACKED_BYTES = 100_000_000

_HTML, _JSON_LINES = (".html", ".htm", ".xhtml"), (".jsonl", ".ndjson")
_KINDS = (".md", ".markdown", ".mdx", ".txt", ".text", ".rst", ".pdf", ".docx", *_HTML, *_JSON_LINES)
_HTML_BLOCKS = (
    "address,article,aside,blockquote,br,button,caption,dd,details,div,dt,figcaption,footer,h1,h2,h3,h4,h5,h6,"
    "header,hr,li,main,nav,option,p,pre,section,summary,table,title,tr"
)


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
    binary = {".pdf": _pdf_text, ".docx": _docx_text}
    text = binary[kind](content) if kind in binary else decode(content, path)
    if kind in _HTML:
        text = _html_text(text)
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


def _html_text(html: str) -> str:
    """What a browser shows, with a blank line between blocks."""
    require("documents", "Reading HTML", "selectolax")
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(" ".join(html.split()))
    page.strip_tags(["script", "style", "template"])
    for selector, separator in ((_HTML_BLOCKS, "\n"), ("td,th", " ")):
        for node in page.css(selector):
            node.insert_before(separator)
            node.insert_after(separator)
    lines = page.root.text().split("\n") if page.root else []
    return "\n\n".join(" ".join(line.split()) for line in lines if line.strip())


def _pdf_text(content: bytes) -> str:
    require("pdf", "Reading a PDF", "pypdf")
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        return "\n\n".join(page.extract_text() for page in PdfReader(io.BytesIO(content)).pages)
    except Exception as error:
        raise ValueError(f"not a readable PDF ({error}).") from None


def _docx_text(content: bytes) -> str:
    """The body with its tables, the headers and footers, and the footnotes and endnotes."""
    require("documents", "Reading a Word file", "docx2txt")
    from docx2txt.docx2txt import process, xml2text

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            parts = [part for part in archive.infolist() if not part.filename.startswith("word/media/")]
            if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES:,} bytes")
            notes = [part for part in parts if re.fullmatch(r"word/(foot|end)notes\.xml", part.filename)]
            return "".join([process(io.BytesIO(content)), *(xml2text(archive.read(part)) for part in notes)])
    except Exception as error:
        raise ValueError(
            f"not a readable Word file ({error}). Save it as .docx, without a password."
        ) from None
