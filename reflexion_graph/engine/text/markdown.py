"""Find the fenced code blocks in Markdown, as CommonMark defines them and as models really write them."""

import re
import textwrap
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MAX_REPAIRS = 20  # Each repair parses the rest of the text again.
MAX_ENDS_TRIED = 10

# Where CommonMark sees no fence: after a sentence on the same line, or indented by four spaces.
_MISPLACED_OPENER = re.compile(r"(?:^[ \t]{4,}+|(?<=[:.\uff1a]) ?)(?=`{3,}+[\w+#-]*+[ \t]*+$)")


@dataclass(frozen=True)
class Block:
    """A fenced block. `language` is in lower case, and `lead` is the text since the previous block."""

    language: str
    code: str
    lead: str


@cache
def parser() -> "MarkdownIt":
    """A parser of blocks and tables. HTML is off, so that a tag such as `<answer>` hides no fence."""
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")


def code_blocks(
    text: str, languages: Collection[str] | None = None, is_whole: Callable[[str], bool] | None = None
) -> list[Block]:
    """Find the fenced blocks of a text, in order.

    Args:
        text: Markdown, such as a model's reply.
        languages: Keep only the blocks with one of these tags, or with none. By default all are kept.
        is_whole: Whether some code is complete, for example because it parses. A block that is not
            ends at another fence if that makes it so, as when a string in it holds three backticks.
    """
    lines = re.split(r"\r\n?|\n", text)
    blocks: list[Block] = []
    for repairs in range(MAX_REPAIRS + 1):
        may_repair, read_to = repairs < MAX_REPAIRS, 0
        for token in parser().parse("\n".join(lines) + "\n"):
            start, end = token.map or (0, 0)
            if token.type in ("inline", "code_block") and may_repair:
                if repaired := _with_opener_repaired(lines, start, end):
                    lines = repaired[read_to:]
                    break
            elif token.type == "fence":
                language = re.split(r"[^\w+#-]", token.info.strip(" \t{."))[0].lower()
                wanted = not language or languages is None or language in languages
                code, stop = token.content.rstrip(), end
                if may_repair:
                    code, stop = _best_end(token, lines, is_whole if wanted else None)
                if wanted:
                    blocks.append(Block(language, code, "\n".join(lines[read_to:start]).strip()))
                if stop != end:
                    lines = lines[stop:]
                    break
                read_to = end
        else:
            break
    return blocks


def _with_opener_repaired(lines: list[str], start: int, end: int) -> list[str] | None:
    """The lines, with the first misplaced fence between `start` and `end` moved to a line of its own."""
    for at in range(start, end):
        line = lines[at]
        if opener := _MISPLACED_OPENER.search(line):
            fence = line[opener.end() :]
            if opener.start():
                return [*lines[:at], line[: opener.start()], fence, *lines[at + 1 :]]
            return [*lines[:at], fence, *(each.removeprefix(opener[0]) for each in lines[at + 1 :])]
    return None


def _best_end(fence: "Token", lines: list[str], is_whole: Callable[[str], bool] | None) -> tuple[str, int]:
    """A block's code, and the line after it. CommonMark's end stands unless another is clearly meant."""
    start, end = fence.map or (0, 0)
    code = fence.content.rstrip()
    is_closed = fence.content.count("\n") == end - start - 2
    if is_closed and (is_whole is None or is_whole(code)):
        return code, end
    ends = list(_possible_ends(lines, start, fence.markup))
    if is_whole:
        ends_by_preference = sorted(ends, key=lambda each: each[1] < end)
        if whole := next((each for each in ends_by_preference if is_whole(each[0])), None):
            return whole
    if is_closed or not ends or (is_whole and code and is_whole(code)):
        return code, end
    return ends[0]


def _possible_ends(lines: list[str], start: int, fence: str) -> Iterator[tuple[str, int]]:
    """The code up to each line that ends in the fence, and the line after that one."""
    indent, tried = " " * lines[start].index(fence), 0
    for at in range(start + 1, len(lines)):
        if lines[at].rstrip().endswith(fence):
            code = "\n".join([*lines[start + 1 : at], lines[at].rstrip().rstrip(fence[0])]).rstrip()
            yield (textwrap.dedent(code) if indent else code), at + 1
            tried += 1
            if tried == MAX_ENDS_TRIED:
                return
