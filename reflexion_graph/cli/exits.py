"""How a command ends: its exit status, and one line for an error."""

import re

from reflexion_graph.engine.text import printable, without_secrets
from reflexion_graph.engine.user_code import is_raised_by_us, users_line

PASSED, NOT_PASSED, BAD_INPUT, ERROR, PAUSED, INTERRUPTED = 0, 1, 2, 3, 4, 130

# By the names of LangChain's error classes, which every provider's errors inherit.
_PROVIDER_ERRORS = {
    "ModelAuthenticationError": ("refused the key", "Set a valid one, such as OPENAI_API_KEY."),
    "ModelPermissionDeniedError": ("denied access", "Check that the key may use this model."),
    "ModelNotFoundError": ("does not know the model", "Check --model and --base-url."),
    "ModelRateLimitError": ("is limiting requests", "Wait, or check your quota."),
    "ContextOverflowError": ("found the prompt too long", "Shorten the task, or use a larger model."),
    "ModelTimeoutError": ("did not answer in time", "Check that it is working."),
    "ModelConnectionError": ("cannot be reached", "Check that it is running and that its address is right."),
    "IncompleteStreamError": ("broke off its reply", "Try again."),
    "ModelRefusalError": ("refused the request", "Reword the task."),
    "RemoteProtocolError": ("broke off its reply", "Try again."),
    "ModelError": ("answered with an error", "Check its status and the model's settings."),
    "JSONDecodeError": ("sent a reply that is not JSON", "Check that its address is right."),
    "NoCredit": ("says that the account has no credit", "Check its billing."),
}
# For the clients whose errors inherit none of those classes.
_BY_STATUS = {
    401: "ModelAuthenticationError",
    403: "ModelPermissionDeniedError",
    404: "ModelNotFoundError",
    429: "ModelRateLimitError",
}


def _provider_error(error: BaseException) -> tuple[str, str] | None:
    """What a provider did and what to do about it, or `None` for any other error."""
    from reflexion_graph.engine.models.errors import comes_from_a_model, error_kind, status_of

    if users_line(error) and not comes_from_a_model(error):  # Their code can parse JSON or call a server too.
        return None
    kind, status = error_kind(error), status_of(error)
    if kind in ("overflow", "refusal"):
        return _PROVIDER_ERRORS["ContextOverflowError" if kind == "overflow" else "ModelRefusalError"]
    if status in (402, 429) and kind == "fatal":
        return _PROVIDER_ERRORS["NoCredit"]
    kinds = [kind.__name__ for kind in type(error).__mro__]
    if type(error).__module__.startswith(("botocore", "ollama", "groq", "google")) and status:
        kinds += [_BY_STATUS.get(status, "ModelError")]
    elif isinstance(error, ValueError) and kind == "transient":  # An error in a reply with the status 200.
        kinds += ["ModelError"]
    return next((row for kind, row in _PROVIDER_ERRORS.items() if kind in kinds), None)


def status_for(error: BaseException) -> int:
    """The exit status for an error that ended a command."""
    return BAD_INPUT if isinstance(error, ValueError | ImportError) and not _provider_error(error) else ERROR


def explain(error: BaseException) -> str:
    """The cause and the next step, on one line, without any key."""
    cause = " ".join(printable(without_secrets(str(error))).split())
    if known := _provider_error(error):
        problem, step = known
        url = getattr(getattr(error, "request", None), "url", "")
        address = re.match(r"(\w+://)(?:[^/@]*@)?([^/]*)", str(url))  # Without a password or a path.
        where = f" at {address[1]}{address[2]}" if address else ""
        return f"The model's server{where} {problem} ({cause[:300].rstrip('.')}). {step}"
    kind = type(error)
    is_ours = kind in (ValueError, RuntimeError, ModuleNotFoundError) or "reflexion" in kind.__module__
    message = cause[:2000] if is_ours else f"{kind.__name__}: {cause[:500]}"
    message = message.removesuffix(": ").removesuffix(".")
    if not (line := users_line(error)):
        return f"{message}."
    if is_raised_by_us(error):  # Their line may only pass the call on, as a middleware's does.
        return f"{message} (called from {line})."
    return f"Your code raised {kind.__name__} in {line}: {cause[:2000]}".rstrip(": .") + "."


def how_to_resume(error: BaseException) -> str:
    """For an experiment, whose folder does not take the results of edited code unasked."""
    if users_line(error) and not _provider_error(error):
        return "The same command resumes. If you edit your code, add --reuse or use another --out."
    return "Then the same command resumes."
