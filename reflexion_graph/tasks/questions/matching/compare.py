"""Compare a reply's final answer with a reference, as the kind of thing that the reference is."""

import re

from reflexion_graph.tasks.questions.final_answer import final_answer, without_explanation
from reflexion_graph.tasks.questions.matching import Match
from reflexion_graph.tasks.questions.matching.choices import compare_choice, read_choice, read_option
from reflexion_graph.tasks.questions.matching.dates import compare_date, read_date
from reflexion_graph.tasks.questions.matching.formulas import compare_formula, is_formula
from reflexion_graph.tasks.questions.matching.numbers import compare_number, read_quantity
from reflexion_graph.tasks.questions.matching.objects import gives_json, read_json
from reflexion_graph.tasks.questions.matching.texts import compare_text, plain

LONGEST_VALUE = 1_000  # Characters. A longer reference is a text.


def kind_of(reference: str) -> str:
    """One of `choice`, `date`, `number`, `formula`, `object` and `text`."""
    if isinstance(read_json(reference), dict):
        return "object"
    option = read_option(reference)
    value = plain(option[1] if option else reference)
    if len(value) > LONGEST_VALUE:
        return "text"
    readers = {"choice": read_choice, "date": read_date, "number": read_quantity, "formula": is_formula}
    return next((kind for kind, read in readers.items() if read(value)), "text")


def compare(reply: str, reference: str) -> Match:
    """How the reply's final answer compares with the reference.

    Rather than guess, it raises `Undecidable`, or `ModuleNotFoundError` for a formula without the extra.
    """
    if reply.strip() == reference.strip():
        return Match.RIGHT
    expected = read_json(reference)
    if expected is not None and gives_json(reply, expected):
        return Match.RIGHT
    if isinstance(expected, dict):  # A list may still be an interval, or be given in words.
        return Match.WRONG
    if option := read_option(reference):
        return _compare_option(reply, *option)
    answer = final_answer(reply)
    claim, kind = without_explanation(answer), kind_of(reference)
    if kind == "text":
        # The reference may itself have several sentences, or words such as "because" and "the answer is".
        right = any(compare_text(each, reference) is Match.RIGHT for each in {reply, answer, claim})
        return Match.RIGHT if right else compare_text(answer, reference)
    if len(claim) > LONGEST_VALUE:
        return Match.TOO_COMPLEX

    ours, theirs = plain(claim), plain(reference)
    if ours.removesuffix(".") == theirs:
        return Match.RIGHT
    if choice := read_choice(theirs):
        return compare_choice(ours, choice)
    if date := read_date(theirs):
        return compare_date(ours, date)
    if quantity := read_quantity(theirs):
        ours = plain(_emphasised(claim))
        return compare_number(ours, quantity) or compare_formula(ours, str(quantity.value))
    return compare_formula(ours, theirs)


def _compare_option(reply: str, letter: str, text: str) -> Match:
    """For `(B)42`, a reply that names a letter is judged by it, and any other by the option's text."""
    if compare_text(final_answer(reply), text) is Match.RIGHT:  # The text may look like a letter.
        return Match.RIGHT
    by_letter = compare(reply, letter)
    return compare(reply, text) if by_letter is Match.NO_CHOICE else by_letter


def _emphasised(sentence: str) -> str:
    """`64 squares` from `Its 8 rows have **64** squares`. A sentence that hedges stays whole."""
    bold = re.search(r"(?:^|[a-z=]:? )\*\*([^*]++)\*\*(?![,/^]? ?(?:and )?\d)((?: [a-z]++){0,3})", sentence)
    hedges = re.search(r"\b(?:or|not|than|least|most|over|under|maybe|also|whether)\b|n't|[\n?]", sentence)
    if bold and re.search(r"\d", bold[1]) and sentence.count("**") == 2 and not hedges:
        return bold[1] + bold[2]
    return sentence
