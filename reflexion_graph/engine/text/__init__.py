"""Reading, searching and showing plain text, with no knowledge of models or of the loop."""

from reflexion_graph.engine.text.files import (
    MAX_CHARACTERS,
    decode,
    encoding_of,
    read_bytes,
    read_text,
    read_utf8,
    write_atomically,
)
from reflexion_graph.engine.text.money import dollars
from reflexion_graph.engine.text.secrets import is_secret, without_secrets
from reflexion_graph.engine.text.strings import clip, printable, storable

__all__ = [
    "MAX_CHARACTERS",
    "clip",
    "decode",
    "dollars",
    "encoding_of",
    "is_secret",
    "printable",
    "read_bytes",
    "read_text",
    "read_utf8",
    "storable",
    "without_secrets",
    "write_atomically",
]
