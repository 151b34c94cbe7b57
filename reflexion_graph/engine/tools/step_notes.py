"""Notes in a step's checkpoint. What a node writes to the state is lost if it pauses or fails."""

import asyncio
from concurrent.futures import Future
from typing import Any, Self
from uuid import uuid4

from reflexion_graph.engine.internals.langgraph import current_checkpoint
from reflexion_graph.engine.runtime.driver import either


class StepNotes:
    """`async with StepNotes(name) as notes`, in a node. Without a checkpointer, nothing is kept."""

    def __init__(self, channel: str) -> None:
        self._channel, self._checkpoint = channel, current_checkpoint()
        self._loop: asyncio.AbstractEventLoop | None = None  # Only under `ainvoke`.
        self._writing: list[Future[None]] = []

    async def __aenter__(self) -> Self:
        self._loop = await either(lambda: None, _running_loop)
        return self

    async def __aexit__(self, *error: object) -> None:
        for write in self._writing:
            await asyncio.wrap_future(write)

    def leave(self, note: Any) -> None:
        """It may be called from any thread."""
        if not self._checkpoint:
            return
        saver, config = self._checkpoint
        arguments = (
            config,
            [(self._channel, note)],
            str(uuid4()),
        )  # No task has this id, so none counts as done.
        if self._loop:
            self._writing.append(asyncio.run_coroutine_threadsafe(saver.aput_writes(*arguments), self._loop))
        else:
            saver.put_writes(*arguments)

    async def left(self) -> list[Any]:
        """The notes from earlier runs of this step."""
        if not self._checkpoint:
            return []
        saver, config = self._checkpoint
        stored = await either(lambda: saver.get_tuple(config), lambda: saver.aget_tuple(config))
        writes = stored.pending_writes if stored else None
        return [note for _, channel, note in writes or [] if channel == self._channel]


async def _running_loop() -> asyncio.AbstractEventLoop:
    return asyncio.get_running_loop()
