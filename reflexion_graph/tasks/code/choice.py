"""Choose, in any language, which of a reply's code blocks make up the solution."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from reflexion_graph.engine.text.markdown import Block

_ASIDE = re.compile(
    r"\b(?:alternat\w+|another (?:\w+ )?(?:way|approach|option|version|solution|implementation)|variant|"
    r"(?:could|can|might) also|if you(?:'d)? (?:prefer|want|need|like|rather)|equivalently|one-liner|"
    r"for comparison|common (?:mistake|pitfall)|(?:do not|don't) (?:do|write) this|would be wrong|"
    r"(?:option|approach|method) (?:[2-9]|[bc]))\b|^\W*or\b",
    re.I | re.MULTILINE,
)
_CORRECTION = re.compile(
    r"\b(?:corrected|correction|fixed (?:code|version)|oops|wait|actually|final (?:\w+ )?"
    r"(?:answer|code|solution|version)|(?:complete|full) (?:code|solution))\b",
    re.I,
)
# What a model writes in place of the code that it leaves out.
_OMISSION = re.compile(
    r"^[ \t]*+(?:(?:#|//|/\*)[ \t]*+)?(?:\.\.\.|…)|(?:#|//|/\*)[ \t(]*+(?:the )?"
    r"(?:rest of|same as (?:above|before)|unchanged)|\b(?:todo|unimplemented)!\(",
    re.I | re.MULTILINE,
)


@dataclass(frozen=True)
class Candidate:
    """A block: its code, the text that introduces it, and the functions and types that it defines."""

    code: str
    lead: str
    names: frozenset[str]
    is_whole: bool


def has_omissions(code: str) -> bool:
    """Whether the code has a placeholder such as `...` or `# rest of the code`."""
    return bool(_OMISSION.search(code))


def without_broken_repeat(blocks: list[Block], reply: str) -> list[Block]:
    """Drop the last block if the reply ends inside it, and so far it only repeats an earlier one."""
    if len(blocks) < 2 or not reply.replace("\r\n", "\n").rstrip().endswith(blocks[-1].code):
        return blocks
    *earlier, last = blocks
    is_repeat = any(block.code.startswith(last.code.rstrip("`~\n")) for block in earlier)
    return earlier if is_repeat else blocks


def solution_among(candidates: Sequence[Candidate], wanted: str = "") -> list[Candidate]:
    """Drop the blocks that would spoil a solution which the reply has already given.

    A later definition of a name is taken for a correction, unless it is incomplete or the reply
    offers it as an alternative. `wanted` is the function that the task asks for, if it names one.
    """
    kept, defined, is_aside = [], set[str](), False
    for candidate in candidates:
        lead = candidate.lead[-400:]
        if not defined or _CORRECTION.search(lead):
            is_aside = False
        elif _ASIDE.search(lead):  # It lasts over the following blocks, until a correction.
            is_aside = True
        redefines = not defined.isdisjoint(candidate.names)
        if (redefines and not candidate.is_whole) or (is_aside and (redefines or wanted in defined)):
            continue
        kept.append(candidate)
        if candidate.is_whole:
            defined |= candidate.names
    return kept
