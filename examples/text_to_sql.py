"""The loop around an existing text-to-SQL agent, with each user's own database as the evaluator.

Each trial is rolled back, so `run_once=[]` lets the next one run the same statements again.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import BaseChatModel

from reflexion_graph import (
    Attempt,
    Brief,
    Context,
    Evaluation,
    Submission,
    agent_actor,
    create_reflexion_agent,
)

# What SQLite answers to a bad query. Any other error is about the database, and is raised.
BAD_QUERY = {"SQLITE_ERROR", "SQLITE_CONSTRAINT", "SQLITE_MISMATCH", "SQLITE_AUTH"}
ESCAPES = {sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_SAVEPOINT, sqlite3.SQLITE_ATTACH}


@dataclass(kw_only=True)
class User(Context):
    """Tools run in other threads, so open `database` with `check_same_thread=False`."""

    database: sqlite3.Connection


class BadQuery(Exception):
    pass


@contextmanager
def rolled_back(database: sqlite3.Connection) -> Iterator[None]:
    database.execute("BEGIN")
    # The model's SQL must not commit, or open other files.
    database.set_authorizer(
        lambda action, *_: sqlite3.SQLITE_DENY if action in ESCAPES else sqlite3.SQLITE_OK
    )
    try:
        yield
    finally:
        database.set_authorizer(None)
        database.rollback()


def rows_of(database: sqlite3.Connection, query: str) -> list[Any]:
    if not database.in_transaction:  # As after INSERT OR ROLLBACK.
        raise BadQuery("An earlier statement ended this trial's transaction.")
    try:
        return database.execute(query).fetchmany(50)
    except sqlite3.Error as error:
        kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        if kind in BAD_QUERY or "one statement" in str(error) or "bindings" in str(error):
            raise BadQuery(str(error)) from None
        raise


@tool
def run_sql(query: str, runtime: ToolRuntime[User]) -> str:
    """Run one SQLite statement, and return its first rows."""
    try:
        return str(rows_of(runtime.context.database, query))
    except BadQuery as error:
        return f"Error: {error}"


def evaluator(submission: Submission) -> Evaluation:
    try:
        with rolled_back(submission.context.database):
            rows = rows_of(submission.context.database, submission.answer)
    except BadQuery as error:
        return Evaluation(False, feedback=f"The database refused the query: {error}")
    return Evaluation(bool(rows), feedback=f"The query returns {rows}.", basis="it runs and returns rows")


def build(model: str | BaseChatModel) -> Any:
    instructions = "Explore the database with run_sql. Then reply with the SQL query alone, without a fence."
    existing = agent_actor(create_agent(model, [run_sql], system_prompt=instructions, context_schema=User))

    def actor(brief: Brief) -> Attempt:
        with rolled_back(brief.context.database):
            return existing(brief)

    return create_reflexion_agent(model, actor=actor, evaluator=evaluator, context_schema=User, run_once=[])


if __name__ == "__main__":  # Needs a model that can call tools.
    shop = sqlite3.connect(":memory:", check_same_thread=False)
    shop.executescript("CREATE TABLE orders (item, price); INSERT INTO orders VALUES ('tea', 3), ('jam', 5);")
    agent = build(os.environ["REFLEXION_MODEL"])
    print(agent.invoke({"task": "Which item costs the most?"}, context=User(database=shop))["answer"])
