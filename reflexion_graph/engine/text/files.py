"""Read and write users' files."""

import gzip
import io
import os
import shutil
import zlib
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast
from uuid import uuid4

MAX_CHARACTERS = 1_000_000

# What editors and spreadsheets save. Each rare encoding that chardet may also choose makes it misread
# more short files, and UTF-7 and HZ would claim plain ASCII.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32", "utf-32-be", "utf-32-le"),
    *("cp874", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258"),
    *("big5hkscs", "cp932", "cp949", "euc_jis_2004", "gb18030", "iso2022_jp_2"),
    *("cp850", "iso8859-2", "koi8-r", "koi8-u", "mac-roman"),
)


def encoding_of(content: bytes) -> str | None:
    """The encoding that an editor or a spreadsheet saved this in, or `None` if it is not text."""
    import chardet

    whole = max(len(content), 1)  # The first letter that is not ASCII may come late.
    found = chardet.detect(content, max_bytes=whole, include_encodings=_ENCODINGS, no_match_encoding=None)
    return found["encoding"]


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


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """Open a user's file, which may be gzipped. What goes wrong in reading it raises `ValueError`."""
    try:
        with path.open("rb") as file:
            source = file if file.seekable() else io.BufferedReader(io.BytesIO(file.read()))  # A pipe.
            is_gzipped = source.peek(2).startswith(b"\x1f\x8b")
            yield cast(IO[bytes], gzip.GzipFile(fileobj=source)) if is_gzipped else source
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path}: a damaged gzip file ({error}).") from None
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path}: not a text file. Save it as UTF-8.") from None


def decode(content: bytes, path: Path) -> str:
    """Decode a user's file, with its line endings as `\\n`."""
    try:
        if encoding := encoding_of(content):
            return _with_newlines(content.decode(encoding))
    except UnicodeDecodeError:
        pass
    raise ValueError(f"{path}: not a text file. Save it as UTF-8.")


def read_text(path: Path, limit: int = MAX_CHARACTERS) -> str:
    return decode(read_bytes(path, limit), path)


def read_utf8(path: Path, limit: int = MAX_CHARACTERS) -> str:
    """Read a file in one of our own formats. Its encoding is never guessed, since a model obeys the text.

    A byte-order mark is followed, including that of the UTF-16 which PowerShell's `>` writes.
    """
    content = read_bytes(path, limit)
    try:
        text = content.decode("utf-16" if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: not UTF-8. Save the file as UTF-8.") from None
    if "\0" in text:
        raise ValueError(f"{path}: not a text file. Save it as UTF-8.")
    return _with_newlines(text)


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def write_atomically(contents: Mapping[Path, bytes], *, private: bool = True) -> None:
    """Replace files as `replacing` does. None changes until all the new contents are on disk."""
    with ExitStack() as stack:
        for path, content in contents.items():
            draft = stack.enter_context(replacing(path, private=private))
            draft.write_bytes(content)
            _flush_to_disk(draft)


@contextmanager
def replacing(path: Path, draft: Path | None = None, *, private: bool = True) -> Iterator[Path]:
    """Yield a draft to write, which becomes the file at `path` if the block ends without an error.

    An existing file keeps its mode, owner, extended attributes and links. Where a rename would lose
    a hard link or the owner, the finished draft is copied into the file, which is then not atomic.

    Args:
        path: The file to create or replace.
        draft: A fixed name for a large draft, so that the next try overwrites what a killed process left.
        private: Create a new file for its owner only. Otherwise the umask decides, as for source code.
    """
    path = path.resolve()
    draft = draft or path.with_name(f".{uuid4().hex}.tmp")
    try:
        draft.touch(0o600 if private or path.exists() else 0o666)
        yield draft
        _flush_to_disk(draft)
        if not path.exists():
            draft.replace(path)
        elif _can_take_the_place(draft, path) or not os.access(path, os.W_OK):
            shutil.copystat(path, draft)
            os.utime(draft)  # Build tools must see that the file has changed.
            draft.replace(path)
        else:
            with draft.open("rb") as new, path.open("r+b") as old:
                shutil.copyfileobj(new, old)
                old.truncate()
            _flush_to_disk(path)
    finally:
        draft.unlink(missing_ok=True)


def _can_take_the_place(draft: Path, path: Path) -> bool:
    """Give the draft the file's owner, and say whether renaming it would then lose nothing."""
    old, new = path.stat(), draft.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        try:
            os.chown(draft, old.st_uid, old.st_gid)
        except OSError:
            return False
    return old.st_nlink == 1


def _flush_to_disk(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
