"""Read the rules in a reflector's reply."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from reflexion_graph.engine.text.words import words

MOST_RULES_IN_A_REPLY = 3

_BULLET = re.compile(r"\s*(?:[-*\u2022]|\d+[.)])\s+")
_NAMES_A_RULE = re.compile(r"\brules?\b", re.IGNORECASE)
_LEAD_IN = re.compile(
    r"""(?:^|(?<=[.!?])\s)[\s*_#>]*
    (?:(?:so|the|a|my|here\ is|here's|new|proposed|suggested|revised|final|playbook),?\ ){0,3}
    rule(?:\ \d+|\ is)?[\s*_]*:(?:[*_]{2})?\s*""",
    re.IGNORECASE | re.VERBOSE,
)
_DIAGNOSIS = re.compile(
    r"[\s*_#>]*(?:the )?(?:common |root )?"
    r"(?:diagnosis|analysis|cause|reason|mistake|problem|explanation|why)s?[\s*_]*:",
    re.IGNORECASE,
)
_ABOUT_THE_ATTEMPTS = re.compile(
    r"""\W*(?:(?:the|these|those|all|both|each)\ (?:of\ )?(?:the\ |these\ )?(?:common\ |main\ |root\ )?
    (?:writer|user|customer|assistant|agent|model|attempt|mistake|failure|reason|cause|problem|issue)s?
    |it|they|this\ (?:is|was|rule|prevents|happened)|these\ (?:are|were))\b""",
    re.IGNORECASE | re.VERBOSE,
)
_DEMAND = re.compile(
    r"\b(?:must|should|shall|needs? to|ha(?:s|ve) to)\b(?! have \w+(?:ed|en)\b)"
    r"|[.;:,] +(?:so |then )?(?:always|never|do not|don't|instead)\b",
    re.IGNORECASE,
)


class _Passage(NamedTuple):
    """A paragraph or an item of a list, as one line."""

    text: str
    is_item: bool
    is_announced: bool  # By a lead-in, a heading or an introduction that calls it a rule.


def rules_in(reply: str) -> list[str]:
    """What the reply calls a rule, else the items of its list, else its first paragraph that is a demand.

    A reply that only describes is returned too, so that the caller can ask again.
    """
    passages = [each for each in _passages(reply) if words(each.text)]
    if passages and passages[0].text.lstrip("*").startswith("NONE"):
        return []
    demands = [each for each in passages if says_what_to_do(each.text)]
    wanted = (
        [each for each in passages if each.is_announced]
        or [each for each in demands if each.is_item]
        or (demands or passages)[:1]
    )
    return [each.text for each in wanted[:MOST_RULES_IN_A_REPLY] if not each.text.startswith("NONE")]


def says_what_to_do(text: str) -> bool:
    """Whether it is more than an account of the tasks or of what went wrong. Only English is told apart."""
    is_an_account = _DIAGNOSIS.match(text) or _ABOUT_THE_ATTEMPTS.match(text)
    return not is_an_account or bool(_DEMAND.search(text))


def _passages(reply: str) -> Iterator[_Passage]:
    announced = in_a_list = False
    for text, is_item in _blocks(reply):
        if lead_in := _LEAD_IN.search(text):
            text, announced, in_a_list = text[lead_in.end() :], True, False
        elif text.startswith("#") or text.rstrip("*_ ").endswith(":"):
            text, announced, in_a_list = "", bool(_NAMES_A_RULE.search(text)), False
        if text:
            yield _Passage(text, is_item, announced and (is_item or not in_a_list))
            in_a_list = is_item
            announced = announced and is_item and not lead_in


def _blocks(reply: str) -> Iterator[tuple[str, bool]]:
    """Each heading, paragraph and item, and whether it is an item."""
    blocks: list[tuple[list[str], bool]] = [([], False)]
    for line in reply.splitlines():
        is_introduction = line.rstrip("*_ ").endswith(":") and _NAMES_A_RULE.search(line)
        if bullet := _BULLET.match(line):
            blocks.append(([line[bullet.end() :]], True))
        elif not line.strip() or line.lstrip().startswith("```"):
            blocks.append(([], False))
        elif line.lstrip().startswith("#") or is_introduction:
            blocks += [([line], False), ([], False)]
        elif _LEAD_IN.match(line) or _DIAGNOSIS.match(line):
            blocks.append(([line], False))
        else:
            blocks[-1][0].append(line)
    return ((" ".join(" ".join(lines).split()), is_item) for lines, is_item in blocks if lines)
