"""The text of HTML, PDF and Word files."""

import io
import logging
import re
import zipfile

from reflexion_graph.runtime.extras import require

MAX_UNPACKED_BYTES = 100_000_000

_INLINE = ("a", "abbr", "b", "code", "em", "i", "mark", "small", "span", "strong", "sub", "sup", "u")
_BREAKS = {None: "", "td": " ", "th": " "} | dict.fromkeys(_INLINE, "")


def html_text(html: str) -> str:
    """What a browser shows, with a blank line between blocks. `get_text` would run blocks together."""
    from bs4 import BeautifulSoup, NavigableString

    pieces = []
    for node in BeautifulSoup(f"<body>{html}", "html.parser").descendants:
        pieces += [_BREAKS.get(getattr(each, "name", None), "\n") for each in (node.previous_sibling, node)]
        if type(node) is NavigableString:  # Scripts, styles and comments are subclasses.
            pieces.append(re.sub(r"\s+", " ", node))
    return "\n\n".join(filter(None, (" ".join(line.split()) for line in "".join(pieces).split("\n"))))


def pdf_text(content: bytes) -> str:
    require("pdf", "Reading a PDF", "pypdf")
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        return "\n\n".join(page.extract_text() for page in PdfReader(io.BytesIO(content)).pages)
    except Exception as error:
        raise ValueError(f"not a readable PDF ({error}).") from None


def docx_text(content: bytes) -> str:
    """The body with its tables, the headers and footers, and the footnotes and endnotes."""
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
