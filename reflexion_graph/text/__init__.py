"""Text at the edges: read from and written to users' files, bounded for prompts, cleared of keys."""

import codecs
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from uuid import uuid4

MAX_CHARACTERS = 1_000_000

_SURROGATES = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SECRET_NAME = re.compile(r"KEYS?(?:_|$)|TOKEN(?:_|$)|SECRET|PASSW|CREDENTIAL|^REFLEXION_DATABASE$", re.I)


def clip(text: str, limit: int) -> str:
    """Keep the head and the tail of a long text, and mark the cut."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half} characters cut ...]\n{text[-half:]}"


def storable(text: str) -> str:
    """Replace lone Unicode surrogates, which no checkpointer or terminal can encode."""
    return text if text.isascii() else _SURROGATES.sub("\ufffd", text)


def encoding_of(content: bytes) -> str | None:
    """The encoding that an editor or a spreadsheet saved this in, or `None` if it is not text."""
    import chardet

    return chardet.detect(content, max_bytes=max(len(content), 1))["encoding"]


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a user's file, or raise `ValueError` with its name and what is wrong."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}.") from None
    if len(content) > limit:
        raise ValueError(f"{path}: larger than the limit of {limit:,} bytes.")
    return content


def decode(content: bytes, path: Path) -> str:
    """Decode a user's file, with its line endings as `\\n`."""
    try:
        if encoding := encoding_of(content):
            return content.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        pass
    raise ValueError(f"{path}: not a text file. Save it as UTF-8.")


def read_text(path: Path, limit: int = MAX_CHARACTERS) -> str:
    return decode(read_bytes(path, limit), path)


def write_atomically(contents: Mapping[Path, bytes]) -> None:
    """Replace files, keeping their modes. None changes until all the new contents are on disk."""
    drafts = {path.resolve(): path.resolve().with_name(f".{uuid4().hex}.tmp") for path in contents}
    try:
        for (path, draft), content in zip(drafts.items(), contents.values(), strict=True):
            with draft.open("xb") as file:
                if path.exists():
                    shutil.copymode(path, draft)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def is_secret(name: str) -> bool:
    """Whether an environment variable of this name is likely to hold a key."""
    return bool(_SECRET_NAME.search(name))


def without_secrets(text: str) -> str:
    """Blank out the environment's keys, and passwords in URLs. Providers repeat them in errors."""
    for name, value in os.environ.items():
        if len(value) >= 8 and is_secret(name):
            text = text.replace(value, f"[{name}]")
    return re.sub(r"(://[^/:@\s]*:)[^/\s]+@", r"\1[password]@", text)


def printable(text: str) -> str:
    """Make control characters visible, so that no text can steer a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], storable(text).replace("\r\n", "\n"))
