"""Open the database that the user has chosen: SQLite or Postgres."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from reflexion_graph.engine.extras import require
from reflexion_graph.engine.home import home
from reflexion_graph.engine.storage.database import Database
from reflexion_graph.engine.storage.sqlite import open_sqlite

FILE_NAME = "reflexion.sqlite"


@asynccontextmanager
async def open_database(url: str | None = None) -> AsyncIterator[Database]:
    """Postgres at `url` or $REFLEXION_DATABASE, else SQLite in the data folder."""
    url = url or os.environ.get("REFLEXION_DATABASE")
    if not url:
        opening = open_sqlite(home() / FILE_NAME)
    elif url.startswith(("postgresql://", "postgres://")):
        require("postgres", "Postgres", "psycopg", "langgraph.checkpoint.postgres")
        from reflexion_graph.engine.storage.postgres import open_postgres

        opening = open_postgres(url)
    else:
        raise ValueError(
            "The database must be a postgresql:// URL. To move the SQLite file, set REFLEXION_HOME."
        )
    async with opening as database:
        yield database
