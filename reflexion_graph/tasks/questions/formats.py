"""The text of HTML, PDF and Word files."""

import io
import logging
import re
import zipfile

from reflexion_graph.engine.extras import require

MAX_UNPACKED_BYTES = 100_000_000

_BLOCKS = (
    "address,article,aside,blockquote,br,button,caption,dd,details,div,dt,figcaption,footer,h1,h2,h3,h4,h5,h6,"
    "header,hr,li,main,nav,option,p,pre,section,summary,table,title,tr"
)


def html_text(html: str) -> str:
    """What a browser shows, with a blank line between blocks."""
    require("documents", "Reading HTML", "selectolax")
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(" ".join(html.split()))
    page.strip_tags(["script", "style", "template"])
    for selector, separator in ((_BLOCKS, "\n"), ("td,th", " ")):
        for node in page.css(selector):
            node.insert_before(separator)
            node.insert_after(separator)
    lines = page.root.text().split("\n") if page.root else []
    return "\n\n".join(" ".join(line.split()) for line in lines if line.strip())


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
