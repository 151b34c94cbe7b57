"""Compare an answer with a reference: `compare` picks the kind, and each kind has a module."""

from enum import Enum


class Match(Enum):
    """The value of a failure names the prompt that is its feedback."""

    RIGHT = "right"
    WRONG = "wrong_answer"
    WORDY = "wordy_answer"  # The right value is there, among other words.
    SEVERAL = "several_answers"  # Given whether or not one of them is right, so that listing gains nothing.
    NO_CHOICE = "no_choice"
    UNCLEAR_DATE = "unclear_date"
    TOO_COMPLEX = "complex_formula"


class Undecidable(ValueError):
    """The answer may be right or wrong, and the message says why that cannot be told."""
