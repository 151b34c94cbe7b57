"""A patch of `ThreadPoolExecutor.submit`, such as tracing libraries make. Python has no hook for this."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, wraps
from typing import Any, TypeAlias

Work: TypeAlias = Callable[..., Any]


@cache
def wrap_submitted_work(wrap: Callable[[Work], Work]) -> None:
    """From now on, every pool runs `wrap(work)` in place of `work`. `wrap` runs in the submitting thread."""
    submit: Callable[..., Future[Any]] = ThreadPoolExecutor.submit

    @wraps(submit)
    def submit_wrapped(pool: ThreadPoolExecutor, work: Work, /, *args: Any, **kwargs: Any) -> Future[Any]:
        return submit(pool, wrap(work), *args, **kwargs)

    ThreadPoolExecutor.submit = submit_wrapped  # type: ignore[method-assign,assignment]
