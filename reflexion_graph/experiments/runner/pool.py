"""Work through many items at once, and wait out a provider's transient errors."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from reflexion_graph.engine.models.errors import error_kind

T = TypeVar("T")
Progress: TypeAlias = Callable[[str, int, int], None]  # A stage's name, the items done, and all its items.

PAUSES = (0.25, 1, 3, 8)  # Seconds before each new try, on top of the retries of the provider's client.
# With so many items put off and none finished in between, the items are not the cause.
MAX_OUTAGES_IN_A_ROW, MAX_PUT_OFF_IN_A_ROW = 3, 10


class PutOff(Exception):
    """The item cannot be finished yet, for the reason that is its argument."""


class ServerError(RuntimeError):
    """An Agent Protocol server failed in a way that may pass."""


def may_pass(error: Exception) -> bool:
    return isinstance(error, ServerError) or error_kind(error) == "transient"


async def with_retries(work: Callable[[], Awaitable[T]], give_up: Callable[[], object] = lambda: False) -> T:
    """Do `work`, and again after each of the pauses for as long as it fails in a way that may pass."""
    for pause in PAUSES:
        try:
            return await work()
        except Exception as error:
            if not may_pass(error) or give_up():
                raise
        await asyncio.sleep(pause)
    return await work()


@dataclass
class Pool:
    """Serves one stage of an experiment."""

    concurrency: int
    progress: Progress
    _failures_in_a_row: int = field(default=0, init=False)
    _stop: Exception | None = field(default=None, init=False)

    async def each(
        self, stage: str, items: Sequence[T], work: Callable[[T], Awaitable[None]]
    ) -> Exception | None:
        """Do `work`, which must be safe to repeat, on every item. Returns the error of one left unfinished.

        An error that waiting cannot fix is raised, once the work under way, which is paid for, has ended.
        """
        done = 0

        async def one_round(waiting: Sequence[T]) -> list[tuple[T, Exception]]:
            queue, put_off = iter(waiting), []

            async def take() -> None:
                nonlocal done
                for item in queue:
                    if error := await self._try(work, item):
                        put_off.append((item, error))
                    else:
                        done += 1
                        self.progress(stage, done, len(items))
                    if self._stop:
                        return

            async with asyncio.TaskGroup() as group:
                for _ in range(min(self.concurrency, len(waiting))):
                    group.create_task(take())
            if self._stop:
                raise self._stop
            return put_off

        self.progress(stage, 0, len(items))
        left = await one_round(items)
        if left and done:  # What was put off gets a second turn, after all the rest.
            left = await one_round([item for item, _ in left])
        return left[0][1] if left else None

    async def _try(self, work: Callable[[T], Awaitable[None]], item: T) -> Exception | None:
        try:
            await with_retries(lambda: work(item), give_up=lambda: self._stop)
        except PutOff as later:
            return self._count(later.args[0], MAX_PUT_OFF_IN_A_ROW)
        except Exception as error:
            return self._count(error, MAX_OUTAGES_IN_A_ROW if may_pass(error) else 0)
        self._failures_in_a_row = 0
        return None

    def _count(self, error: Exception, limit: int) -> Exception:
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= limit:
            self._stop = self._stop or error
        return error
