"""Work through many items at once, through a provider's passing errors."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from reflexion_graph.models.providers import fault_of

T = TypeVar("T")
Progress: TypeAlias = Callable[[str, int, int], None]  # A stage's name, the items done, and all its items.

PAUSES = (0.25, 1, 3, 8)  # Seconds before each new try, on top of the retries of the provider's client.
# With so many items put off and none finished in between, the fault is not with the items.
MAX_OUTAGES_IN_A_ROW, MAX_PUT_OFF_IN_A_ROW = 3, 10


class PutOff(Exception):
    """The item cannot be finished yet, for the reason that is its argument."""


class ServerError(RuntimeError):
    """An Agent Protocol server failed in a way that may pass."""


@dataclass
class Pool:
    concurrency: int
    progress: Progress
    _in_a_row: int = field(default=0, init=False)
    _stop: Exception | None = field(default=None, init=False)

    async def each(
        self, stage: str, items: Sequence[T], work: Callable[[T], Awaitable[None]]
    ) -> Exception | None:
        """Do `work`, which must be safe to repeat, on every item. Returns the error of one left unfinished.

        An error that waiting cannot mend is raised, once the work under way, which is paid for, has ended.
        """
        done = 0
        put_off: list[tuple[T, Exception]] = []

        async def take() -> None:
            nonlocal done
            for item in waiting:
                if error := await self._try(work, item):
                    put_off.append((item, error))
                else:
                    done += 1
                    self.progress(stage, done, len(items))
                if self._stop:
                    return

        self.progress(stage, 0, len(items))
        waiting = iter(items)
        for _ in range(2):  # What was put off gets a second turn, after all the rest.
            async with asyncio.TaskGroup() as group:
                for _ in range(min(self.concurrency, len(items))):
                    group.create_task(take())
            if self._stop:
                raise self._stop
            left, put_off = put_off, []
            if not (left and done):
                break
            waiting = iter([item for item, _ in left])
        return left[0][1] if left else None

    async def _try(self, work: Callable[[T], Awaitable[None]], item: T) -> Exception | None:
        pauses = list(PAUSES)
        while True:
            try:
                await work(item)
            except PutOff as later:
                return self._count(later.args[0], MAX_PUT_OFF_IN_A_ROW)
            except Exception as error:
                if not (isinstance(error, ServerError) or fault_of(error) == "transient"):
                    return self._count(error, 0)
                if self._stop or not pauses:
                    return self._count(error, MAX_OUTAGES_IN_A_ROW)
                await asyncio.sleep(pauses.pop(0))
            else:
                self._in_a_row = 0
                return None

    def _count(self, error: Exception, limit: int) -> Exception:
        self._in_a_row += 1
        if self._in_a_row >= limit:
            self._stop = self._stop or error
        return error
