"""The values in a JSON, JSON Lines or YAML file."""

import io
import json
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import IO, Any

MAX_BYTES = 200_000_000

_NOT_BLANK = re.compile(r"[^\s\ufeff]")
# YAML's own rules would turn the answers `no`, `02134`, `1:30` and `1.10` into False, 1116, 90 and 1.1.
_NOT_TEXT_IN_YAML = {
    "null": "null|~|",
    "bool": "true|false",
    "int": r"0|-?[1-9]\d*",
    "float": r"-?(?:0|[1-9]\d*)\.\d*[1-9]",
    "merge": "<<",
}


def json_values(file: IO[bytes], path: Path, limit: int | None = MAX_BYTES) -> Iterator[tuple[int, Any]]:
    """Each value with the number of its line. While each is on a line of its own, only that one is held."""
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    with io.TextIOWrapper(file, encoding, errors="surrogateescape") as lines:
        for number in count(1):
            if not (line := lines.readline(MAX_BYTES)):
                return
            _check_text(line, path, number)
            if limit and file.tell() > limit:
                raise ValueError(f"{path}: larger than the limit of {limit:,} bytes.")
            try:
                if line.strip():
                    yield number, json.loads(line)
            except (ValueError, RecursionError):
                # The empty lines make the parser's line numbers those of the file.
                yield from _values_over_lines("\n" * (number - 1) + line + lines.read(MAX_BYTES), path)


def _values_over_lines(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    _check_text(text, path, 1)
    decoder = json.JSONDecoder()
    start, end, line = 0, 0, 1
    while found := _NOT_BLANK.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = f"one value may have {MAX_BYTES:,} characters" if len(text) > MAX_BYTES else error
            opening = text[start : start + 40].partition("\n")[0]
            raise ValueError(f"{path}, line {line}: not JSON ({cause}). It starts: {opening!r}.") from None
        yield line, value


def _check_text(text: str, path: Path, first_line: int) -> None:
    if undecoded := re.search("[\udc80-\udcff]", text):
        line = first_line + text.count("\n", 0, undecoded.start())
        raise ValueError(f"{path}, line {line}: not UTF-8. Save the file as UTF-8.")


def yaml_values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Each document with its number."""
    import yaml

    class Loader(yaml.SafeLoader):
        yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    for tag, pattern in _NOT_TEXT_IN_YAML.items():
        Loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{pattern})$"), None)
    try:
        yield from enumerate(filter(None, yaml.load_all(text, Loader)), 1)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path}: not YAML ({' '.join(str(error).split())}).") from None
