"""The same data in Postgres, so that several machines can share it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import psycopg
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.store.postgres.aio import AsyncPostgresStore
from psycopg.rows import dict_row

from reflexion_graph.engine.internals.langgraph import stop_worker
from reflexion_graph.engine.storage.database import Database, StorageError, check_format

CONNECT_SECONDS = 10


@asynccontextmanager
async def open_postgres(url: str) -> AsyncIterator[Database]:
    async with AsyncExitStack() as stack:

        async def connect() -> Any:
            options: dict[str, Any] = {
                "prepare_threshold": 0,
                "row_factory": dict_row,
                "connect_timeout": CONNECT_SECONDS,
            }
            return await stack.enter_async_context(
                await psycopg.AsyncConnection.connect(url, autocommit=True, **options)
            )

        @asynccontextmanager
        async def claim(name: str) -> AsyncIterator[bool]:
            # On the checkpointer's connection: a process that loses its lock can no longer write.
            async def ask(function: str) -> bool:
                async with checkpointer.lock:
                    cursor = await connection.execute(
                        f"SELECT {function}(hashtextextended(%s, 0)) AS done", [f"reflexion {name}"]
                    )
                    return bool((await cursor.fetchone())["done"])

            claimed = await ask("pg_try_advisory_lock")
            try:
                yield claimed
            finally:
                if claimed and not connection.closed:
                    await ask("pg_advisory_unlock")

        try:
            connection = await connect()
            checkpointer = AsyncPostgresSaver(connection)
            store = AsyncPostgresStore(await connect())
            stack.push_async_callback(stop_worker, store)
            # Polled, because a statement that waits for the lock would block CREATE INDEX CONCURRENTLY.
            while True:
                async with claim("setup") as claimed:
                    if claimed:
                        await store.setup()
                        await check_format(store, "The database")
                        await checkpointer.setup()
                        break
                await asyncio.sleep(0.05)
            yield Database(checkpointer, store, claim)
        except psycopg.Error as error:
            raise StorageError(f"The Postgres database cannot be used: {error}") from error
