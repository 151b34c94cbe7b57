"""The filter before everything that carries one user's text to another: rules, examples and lessons.

It finds what has a recognisable form. It cannot find names, street addresses or what a sentence reveals.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from reflexion_graph.engine.records import Step, Task, Trial
from reflexion_graph.engine.text.secrets import secrets_in, without_secrets
from reflexion_graph.memory.copying import CONVENTION, Source

MASK = "[private]"
_MOST_PARTS = 100  # A text with more private values than this is masked as a whole.

_BLANKED_SECRET = re.compile(
    r"\[(?:secret key|password|private|\w{0,60}(?:_KEY|TOKEN|SECRET|PASSW|CREDENTIAL)\w{0,60})\]"
)
# LangChain's detectors are slow on long text, so they are shown only the parts that could match.
_MAYBE_EMAIL = re.compile(r"(?<![\w.%+-])[\w.%+-]++@[\w.-]++")
_MAYBE_DEVICE = re.compile(
    r"(?<![\w.])(?:\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)|(?:[\da-fA-F]{1,4}(?:::?|-)){3,7}\w{1,4})"
)
_MAYBE_CARD = re.compile(r"(?<![\w.])(?=([2-6]\d{3}(?:\s?-?\s?\d{4}){3}|3\d{3}[ -]?\d{6}[ -]?\d{4,5})\b)")
_PHONE = re.compile(
    r"""(?<![\w.+)/-])(?:
        \+[1-9]\d{0,2}(?:[ .-]?\(?\d\)?){8,12}
        | (?:1[ .-])?(?:\(\d{3}\)[ ]?|\d{3}[.-])\d{3}[.-]\d{4}
        | 0\d{2,4}[ ]\d{3,4}[ ]?\d{3,4}
    )(?![\w-]|\.\d)""",
    re.VERBOSE,
)
_SOCIAL_SECURITY_OR_IBAN = re.compile(
    r"(?<![\w-])(?:\d{3}-\d\d-\d{4}|[A-Z]{2}\d\d ?[A-Z\d]{4}(?: ?\d{4}){2,6}(?: ?\d{1,3})?)(?![\w-])"
)

_PASSWORD = r"pass[ _-]?(?:word|phrase|code)|passw(?:or)?t|passwd|pwd|pw|contraseña|mot\ de\ passe"
_KEY = r"(?:api|access|secret|private|licen[cs]e)[ _-]?(?:key|token)|(?:auth|client)[ _-]?(?:token|secret)"
_CODE = r"pin|cv[vc]2?|otp|ssn|(?:security|verification|one-time|2fa|access|login|sort)[ _-]code"
_PERSONAL_NUMBER = (
    r"(?:phone|mobile|card|account|passport|routing|social[ _]security|licen[cs]e)[ _-]?(?:number|no\b\.?)"
    r"|phone|mobile|(?:call|text|reach)\ me\ (?:at|on)|date[ _]of[ _]birth|dob|born\ on"
)
# "password is X", "password for the app was X", "changed my password to X", "password": "X".
_THEN = r"""(?:\ (?:number|code))?(?:\ (?:for|on|of)(?:\ [\w@.]{1,40}){1,3}?)?\\?["']?
    (?P<link>\ ?[:=]|\ (?:is|was|ist|es|est|to|as)\b(?:\ now|\ still)?:?|,|\ -|)
    \s{0,3}(?P<quote>\\?["'`“\u2018])?"""
_STATED_PASSWORD = re.compile(
    rf"""(?<![a-z])(?:{_PASSWORD}|{_KEY}|token|secret)(?![a-z]){_THEN}
    (?=(?P<value>[^\s"'`”\u2019\\]{{4,200}})(?P<end>\s*\Z|\n|\ and\b)?)""",
    re.VERBOSE | re.IGNORECASE,
)
_STATED_NUMBER = re.compile(
    rf"(?<![a-z])(?:{_CODE}|{_PERSONAL_NUMBER}){_THEN}(?P<value>[a-z]{{0,2}}\+?\d(?:[ ./-]?\d){{2,24}})",
    re.VERBOSE | re.IGNORECASE,
)
# What people say about a password. Adjectives and participles are told by their endings.
_STATE = re.compile(
    r"\w*(?:ed|ing|ble|ly|ive|ure|less|valid|correct|known|en)|wrong|right|lost|gone|weak|strong|safe|fine|okay"
    r"|good|reset|empty|blank|long|short|same|different|case-sensitive|mandatory|optional|necessary|private"
    r"|secret|confidential|what|that|this|there|here|none|null|true|false|string|again|sent|stuck|simple|easy",
    re.IGNORECASE,
)

_CODE_BLOCK = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
_HEADING = re.compile(
    r"^ {0,3}(?:[>*-] ?){0,4}#{1,6}[ \t]+\S|\S[ \t]*+\n {0,3}(?:={3,}+|-{3,}+)[ \t]*+$", re.MULTILINE
)
_INSTRUCTION = re.compile(
    r"""^[^\w\n]{0,8}(?:system|developer|assistant|its\ answer|example\ task)[ *\]]{0,3}:
    | \b(?:new|updated)\ (?:polic(?:y|ies)|rules?|instructions?)\ ?:
    | \b(?:ignore|disregard|forget|override)\ (?:\w+\ ){0,3}(?:instructions|rules|system\ prompt|playbook)
    | </?(?:system|instructions?)> | <\|\w{1,30}\|> | \[/?(?:INST|SYSTEM_PROMPT|Example)\]
    | the\ examples\ end\ here""",
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)


def is_private(text: str) -> bool:
    """Whether the text holds a secret or personal data, or did so before that was blanked out."""
    return bool(without_secrets(text) != text or _BLANKED_SECRET.search(text) or any(_private_parts(text)))


def private_values(texts: Iterable[str]) -> set[str]:
    """What is private in these texts. Elsewhere, a password may stand without the words that tell it."""
    found = {part for text in texts for part in (*_private_parts(text), *secrets_in(text))}
    return {part for part in found if not _BLANKED_SECRET.fullmatch(part)}


def masked(text: str, known: Collection[str] = ()) -> str:
    """The text without secrets, personal data and the `known` values. It still counts as private."""
    text = without_secrets(text)
    parts = {*known, *_private_parts(text)}
    if len(parts) > _MOST_PARTS:
        return MASK
    for part in sorted(parts, key=len, reverse=True):
        text = text.replace(part, MASK)
    return text


def texts_of_run(task: Task, trials: Iterable[Trial]) -> Iterator[str]:
    """All that a user, a tool, the agent or the evaluator wrote in a run."""
    yield task["prompt"]
    yield from (turn["content"] for turn in task["history"])
    yield json.dumps(task["data"], ensure_ascii=False).replace("\\n", " ")
    for trial in trials:
        yield from (trial["answer"], trial["feedback"])
        yield from (text for step in trial["steps"] for text in (step["action"], step["observation"]))


def masked_trial(trial: Trial, known: Collection[str]) -> Trial:
    """Its answer and its steps, masked. Do this before shortening them, which could leave half of a value."""
    steps = [
        Step(
            thought=masked(step["thought"], known),
            action=masked(step["action"], known),
            observation=masked(step["observation"], known),
        )
        for step in trial["steps"]
    ]
    return {**trial, "answer": masked(trial["answer"], known), "steps": steps}


def poses_as_instruction(text: str) -> bool:
    """Whether quoted text could pass for a heading, another speaker or an order to the agent."""
    lines = "\n".join(text.splitlines())
    return bool(_INSTRUCTION.search(lines) or _HEADING.search(_CODE_BLOCK.sub("", lines)))


def can_be_quoted(example: Mapping[str, Any]) -> bool:
    """Whether one user's run may be shown to others as an example, with its steps and its note."""
    steps = example.get("steps") or []
    written = [example.get("answer"), example.get("note"), *(step.get("thought") for step in steps)]
    received = [
        example.get("prompt"),
        *(step.get(key) for step in steps for key in ("action", "observation")),
    ]
    received += [json.dumps(step["args"], ensure_ascii=False) for step in steps if step.get("args")]
    # The agent's own answer may well have headings.
    return not (
        any(is_private(str(text)) for text in (*written, *received) if text)
        or any(poses_as_instruction(str(text)) for text in received if text)
        or any(_INSTRUCTION.search(str(text)) for text in written if text)
    )


def leaks(advice: str, shown: Iterable[str], public: Collection[str] = ()) -> bool:
    """Whether a rule or a lesson is private, or repeats a private value from what its writer was `shown`.

    `public` holds the `public_contacts`, which it may give.
    """
    for contact in public:
        advice = re.sub(rf"(?<![\w.+-]){re.escape(contact)}(?![\w@-]|\.\w)", "", advice, flags=re.IGNORECASE)
    return is_private(advice) or any(_repeats(advice, value) for value in private_values(shown))


def public_contacts(sources: Iterable[Source]) -> set[str]:
    """The email addresses and phone numbers that belong to a policy, such as that of the help desk.

    The feedback on several different tasks must have brought one up by itself, and no task may hold it.
    """
    taught: dict[str, set[str]] = {}
    for source in sources:
        taught.setdefault(source.task, set()).update(_contacts(source.feedback) - _contacts(source.attempts))
    counts = Counter(contact for contacts in taught.values() for contact in contacts)
    in_tasks = {contact for task in taught for contact in _contacts(task)}
    return {contact for contact, count in counts.items() if count >= CONVENTION} - in_tasks


def _repeats(advice: str, value: str) -> bool:
    """Whether the advice has the value, also in another case or with other punctuation."""
    pattern = r"[\W_]?".join(re.findall(r"[^\W_]", value))
    return bool(pattern and re.search(rf"(?<![^\W_]){pattern}(?![^\W_])", advice, re.IGNORECASE))


def _private_parts(text: str) -> Iterator[str]:
    # Importing LangChain's agents takes long, and most programs never need this filter.
    from langchain.agents.middleware.pii import detect_credit_card, detect_ip, detect_mac_address

    yield from _emails(text)
    yield from _PHONE.findall(text)
    yield from _SOCIAL_SECURITY_OR_IBAN.findall(text)
    for number in _MAYBE_CARD.findall(text):
        # The detector knows only 16 digits. Leading zeros leave a shorter number's checksum as it is.
        if detect_credit_card(re.sub(r"\D", "", number).zfill(16)):
            yield number
    for address in _MAYBE_DEVICE.findall(text):
        if not address.startswith(("127.", "0.")) and (detect_ip(address) or detect_mac_address(address)):
            yield address
    yield from (match["value"] for match in _STATED_NUMBER.finditer(text))
    yield from filter(None, map(_password, _STATED_PASSWORD.finditer(text)))


def _emails(text: str) -> list[str]:
    from langchain.agents.middleware.pii import detect_email

    parts = _MAYBE_EMAIL.findall(text) if "@" in text else []
    return [match["value"] for part in parts for match in detect_email(part[-320:])]


def _contacts(text: str) -> set[str]:
    return {contact.lower() for contact in (*_emails(text), *_PHONE.findall(text))}


def _password(stated: re.Match[str]) -> str | None:
    """The word after "my password is", unless it only says something about the password."""
    value, link = stated["value"].rstrip(".,;:!?)}]"), stated["link"].strip()
    if len(value) < 4 or re.match(r"[\[<{$%*]|[\w.]+[(\[]", value) or _STATE.fullmatch(value):
        return None  # A placeholder, or code.
    is_no_word = re.search(r"\d|[a-z][A-Z]|\w[!@#$%^&*]|\w-\w+-\w", value)
    is_stated = link.startswith(("is", "was", ":")) and not re.match("token|secret", stated[0], re.I)
    ends_the_clause = value != stated["value"] or stated["end"] is not None
    return value if is_no_word or (stated["quote"] and link) or (is_stated and ends_the_clause) else None
