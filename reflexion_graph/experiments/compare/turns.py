"""Let the runs of only one checkout go on at a time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from reflexion_graph.experiments.compare.checkouts import Checkout


class Turns:
    """The checkout that has waited longest is next, with all the runs that wait for it."""

    def __init__(self) -> None:
        self._running: dict[object, Checkout] = {}  # By asyncio task. All have the active checkout.
        self._waiting: dict[object, tuple[Checkout, asyncio.Event]] = {}
        self._active = ExitStack()

    @asynccontextmanager
    async def take(self, checkout: Checkout) -> AsyncIterator[None]:
        """Run a block in this checkout. Inside another's block, that turn is given up meanwhile."""
        task = asyncio.current_task()
        outer = self._running.get(task)
        if outer is checkout:
            yield
            return
        self._leave(task)
        try:
            await self._enter(task, checkout)
            yield
            checkout.check()
        finally:
            self._leave(task)
            if outer:
                await self._enter(task, outer)

    async def _enter(self, task: object, checkout: Checkout) -> None:
        admitted = asyncio.Event()
        self._waiting[task] = checkout, admitted
        self._admit()
        await admitted.wait()

    def _leave(self, task: object) -> None:
        self._waiting.pop(task, None)
        self._running.pop(task, None)
        if not self._running:
            self._active.close()
        self._admit()

    def _admit(self) -> None:
        if not self._waiting:
            return
        following, _ = next(iter(self._waiting.values()))
        if not self._running:
            self._active.enter_context(following.active())
        elif following not in self._running.values():
            return
        for task, (checkout, admitted) in list(self._waiting.items()):
            if checkout is following:
                del self._waiting[task]
                self._running[task] = checkout
                admitted.set()
