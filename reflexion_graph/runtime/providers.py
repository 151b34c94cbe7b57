"""What providers' errors mean."""

from typing import Literal

from langchain_core import exceptions

Fault = Literal["refusal", "overflow", "transient", "fatal"]


def fault_of(error: BaseException) -> Fault:
    """A refusal and an overflow are about one request, and asking again does not help."""
    if isinstance(error, exceptions.ContextOverflowError):
        return "overflow"
    if isinstance(error, exceptions.ModelRefusalError):
        return "refusal"
    return "transient" if getattr(error, "is_retryable", False) else "fatal"
