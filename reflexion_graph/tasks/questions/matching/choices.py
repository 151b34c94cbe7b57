"""One of a few options: a letter, yes or no, true or false."""

import re

from reflexion_graph.tasks.questions.matching import Match

_OPPOSITES = {"yes": "no", "no": "yes", "true": "false", "false": "true"}
_NAMED = r"(?:[Oo]ption|[Cc]hoice|[Ll]etter) "
# At the start: "(B)", "B) Paris", "B is right" and "B Paris", but not "A dog", "I think" or "C++".
_LEADING = re.compile(
    rf"(?:{_NAMED})?(?:[(\[]([A-Za-z])[)\]]"
    r"|([A-Za-z])(?=$|[).:,\n](?!\w)|[,/][A-Z]\b| [-(/&]| (?:is|or|and)\b)"
    r"|([B-HJ]) (?=[A-Z]\w|\d))"
)
# In a sentence: "(B)", "option B", "it is B", "or B".
_ANYWHERE = re.compile(
    rf"\(([A-Z])\)|{_NAMED}([A-Z])\b"
    r"|\b(?:is|be|choose|pick|with):? ([A-Z])(?=$|[).,](?!\w)| or\b)|\bor ([A-Z])\b"
)
# After a leading letter. An option's own text may hold capitals, as in "(D) I and II".
_ANOTHER = re.compile(
    r"\A\)?\.? ?(?:[,/&\n]|and\b)[ ,]*+(?:and )?\(?[A-Z](?:$|[^\w' -]| (?:or|and)\b)"  # ", C"
    r"|(?:\A\)? |\n|[,;] |\A(?! Both).* and )\(?[A-Z]\)|\n[A-Z]\. "  # "(C) Lyon"
    r"|\b(?:[Oo]r|[Mm]aybe|[Pp]erhaps|possibly|be|it's|it is) (?:option )?\(?[A-Z](?:$|[^\w' -])"
    r"|\bor [A-Z]\b|\b[A-Z]\)? (?:is|could|may) also"
)
_OPTION = re.compile(r"\(([A-J])\) ?([^\s.,/&=].*)", re.DOTALL)
_SECOND_LABEL = re.compile(r"\([A-J]\)|\A(?:and|or)\b")


def read_choice(reference: str) -> str | None:
    """The option that a reference such as `B`, `(b)` or `Yes` names, in lower case."""
    match = re.fullmatch(r"\(?([a-z]|yes|no|true|false)\)?\.?", reference.lower())
    return match[1] if match else None


def read_option(reference: str) -> tuple[str, str] | None:
    """The letter and the text of a reference that has both, as in `(B)42`."""
    option = _OPTION.fullmatch(reference.strip())
    return (option[1], option[2]) if option and not _SECOND_LABEL.search(option[2]) else None


def compare_choice(answer: str, reference: str) -> Match:
    """Compare an answer with a letter, a yes or no, or a true or false, as `read_choice` returns it."""
    answer = answer.strip("\"'“”*_ .。")
    if reference in _OPPOSITES:
        return _compare_yes_or_no(answer.lower(), reference)
    if leading := _LEADING.match(answer):
        rest = answer[leading.end() :]
        if re.match(r"\)? is (?:not|wrong|incorrect)", rest):
            return Match.NO_CHOICE
        if _ANOTHER.search(rest):
            return Match.SEVERAL
        letters = {"".join(leading.groups("")).lower()}
    elif re.search(r"\b(?:not|neither|except|incorrect|wrong|eliminate|rule out)\b|n't", answer, re.I):
        return Match.NO_CHOICE
    else:
        letters = {"".join(groups).lower() for groups in _ANYWHERE.findall(answer)}
    if len(letters) != 1:
        return Match.SEVERAL if letters else Match.NO_CHOICE
    return Match.RIGHT if reference in letters else Match.WRONG


def _compare_yes_or_no(answer: str, reference: str) -> Match:
    # "No one knows" and "there is no doubt" say neither.
    said = set(re.findall(r"\b(yes|no|true|false)(?=$|[^\w -]| -| (?:or|and)\b)", answer))
    if {reference, _OPPOSITES[reference]} <= said:
        return Match.SEVERAL
    if reference not in said or re.search(rf"(?:not|n't) {reference}\b", answer):
        return Match.WRONG
    stated = re.match(rf"{reference}(?:$|[^\w ?]| -)", answer) or re.search(rf"\bis {reference}\.?$", answer)
    return Match.RIGHT if stated else Match.WORDY
