"""An open database, and its format version."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.base import BaseStore

FORMAT_VERSION = 1

_META = ("reflexion", "meta")


class StorageError(RuntimeError):
    """The database cannot be used. Nothing in it has been overwritten."""


@dataclass(frozen=True)
class Database:
    """`claim(name)` holds a lock that ends with this process, and yields whether it got it."""

    checkpointer: BaseCheckpointSaver[Any]
    store: BaseStore
    claim: Callable[[str], AbstractAsyncContextManager[bool]]


async def check_format(store: BaseStore, name: str) -> None:
    """Record the format of a new database, and refuse one from a later release."""
    record = await store.aget(_META, "format")
    if record is None:
        await store.aput(_META, "format", {"version": FORMAT_VERSION})
    elif record.value["version"] > FORMAT_VERSION:
        raise StorageError(
            f"{name} has format {record.value['version']}, from a newer reflexion-graph; "
            f"this one reads format {FORMAT_VERSION}. Upgrade to open it."
        )
