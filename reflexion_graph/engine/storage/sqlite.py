"""The database as one SQLite file."""

import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import aiosqlite
from filelock import FileLock, Timeout
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.store.sqlite.aio import AsyncSqliteStore

from reflexion_graph.engine.internals.langgraph import stop_worker
from reflexion_graph.engine.storage.database import Database, StorageError, check_format

BUSY_SECONDS = 60


@asynccontextmanager
async def open_sqlite(path: Path) -> AsyncIterator[Database]:
    @asynccontextmanager
    async def claim(name: str) -> AsyncIterator[bool]:
        with file_claim(path.parent / "locks" / name) as claimed:
            yield claimed

    async with AsyncExitStack() as stack:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError):  # SQLite gives its journal the mode of this file.
                path.touch(0o600, exist_ok=False)
            checkpointer = AsyncSqliteSaver(
                await stack.enter_async_context(aiosqlite.connect(path, timeout=BUSY_SECONDS))
            )
            connection = aiosqlite.connect(path, timeout=BUSY_SECONDS, isolation_level=None)
            store = AsyncSqliteStore(await stack.enter_async_context(connection))
            stack.push_async_callback(stop_worker, store)
            with FileLock(path.parent / "locks" / "setup"):  # Creating the tables is not safe to race.
                await _set_up(store)
                await check_format(store, str(path))
                await checkpointer.setup()
            # A checkpoint holds whatever a tool returned, so a deleted one must not stay in the file.
            await checkpointer.conn.execute("PRAGMA secure_delete = ON")
        except (OSError, sqlite3.Error) as error:
            raise StorageError(
                f"{path} cannot be opened: {error}. Repair it, or set REFLEXION_HOME."
            ) from error
        try:
            yield Database(checkpointer, store, claim)
        except sqlite3.Error as error:
            raise StorageError(f"{path} cannot be used: {error}.") from error


async def _set_up(store: AsyncSqliteStore) -> None:
    """LangGraph adds a column and then records that it did. After a kill in between, we record it."""
    try:
        await store.setup()
    except sqlite3.OperationalError as error:
        if "duplicate column name" not in str(error):
            raise
        await store.conn.execute("INSERT INTO store_migrations SELECT max(v) + 1 FROM store_migrations")
        await store.setup()


@contextmanager
def file_claim(path: Path) -> Iterator[bool]:
    """Try to lock a file without waiting, and yield whether that worked. A dead process holds no lock."""
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()
