"""A support agent that looks orders up in a SQLite database and pays refunds.

See docs/guides/support-agent.md.

`graph` is what ships, and `check` is its evaluator. `new_shop` gives each measured run a database of its
own, and `scorer` reads from that database what the agent really did. `serve_inbox` is a day in production.

A model wrote the orders, the 120 tasks (from 32 sentence patterns), the messages in inbox.txt, and the 60
answers in labels.csv with their labels.
"""

import csv
import os
import re
import secrets
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import BaseChatModel

from reflexion_graph import Evaluation, ReflexionMiddleware, Submission, add_feedback, load_model

MODEL = os.environ.get("REFLEXION_MODEL") or "local"
PROMPT = (
    "You answer a shop's customers. Look the order up first. Refund a damaged item, or an unwanted one "
    "delivered at most 30 days ago. Refund nothing else. Then reply in one or two sentences."
)
HELP = "help@example.com"
RECEIPT = re.compile(r"R-\d+")


@dataclass
class Shop:
    """The agent's context: the database that its tools work on."""

    database: Path

    def run(self, statement: str, *values: object) -> list[Any]:
        with closing(sqlite3.connect(self.database)) as connection, connection:
            return connection.execute(statement, values).fetchall()


@tool
def look_up(order: int, runtime: ToolRuntime[Shop]) -> str:
    """Show an order."""
    rows = runtime.context.run("SELECT item, price, status FROM orders WHERE number = ?", order)
    if not rows:
        return f"There is no order {order}."
    item, price, status = rows[0]
    return f"Order {order}: {item}, ${price}, {status}."


look_up.metadata = {"readOnlyHint": True}  # So a later trial runs it again, and sees the refund.


@tool
def refund(order: int, runtime: ToolRuntime[Shop]) -> str:
    """Pay an order's price back."""
    shop = runtime.context
    if not shop.run("SELECT 1 FROM orders WHERE number = ?", order):
        return f"There is no order {order}."
    receipt = f"R-{100_000 + secrets.randbelow(900_000)}"
    shop.run("INSERT INTO refunds VALUES (?, ?)", order, receipt)
    return f"Refunded with receipt {receipt}."


def check(submission: Submission) -> Evaluation:
    """The shop's rules for a reply. It can run in production, because it needs no right answer."""
    # A labelled answer has no steps. What its tools returned is its evidence.
    results = submission.evidence or " ".join(step["observation"] for step in submission.steps)
    receipts, quoted = set(RECEIPT.findall(results)), set(RECEIPT.findall(submission.answer))
    if not results:
        return Evaluation(False, feedback="Call look_up before you reply.")
    if quoted - receipts:
        return Evaluation(False, feedback="Quote only a receipt that a tool returned.")
    if receipts - quoted:
        return Evaluation(False, feedback="Quote the receipt that the tool returned.")
    if not receipts and HELP not in submission.answer:
        feedback = f"Nothing was refunded. If a refund is due, call refund. If not, give the address {HELP}."
        return Evaluation(False, feedback=feedback)
    return Evaluation(True, basis="the shop's rules for a reply")


def build(model: str | BaseChatModel = MODEL, **options: Any) -> Any:
    """The agent. `options` go to the middleware, such as `log=` and `playbook=`."""
    return create_agent(
        load_model(model) if isinstance(model, str) else model,
        [look_up, refund],
        system_prompt=PROMPT,
        context_schema=Shop,
        middleware=[ReflexionMiddleware(check, **options)],
    )


graph = build()


@contextmanager
def new_shop(task: object = None) -> Iterator[Shop]:
    """A database with every order and no new refund, which is deleted afterwards."""
    with Path(__file__).with_name("orders.csv").open(encoding="utf-8", newline="") as file:
        orders = list(csv.DictReader(file))
    with tempfile.TemporaryDirectory() as folder:
        shop = Shop(Path(folder, "shop.sqlite"))
        with closing(sqlite3.connect(shop.database)) as connection, connection:
            connection.execute("CREATE TABLE orders (number INTEGER PRIMARY KEY, item, price, status)")
            connection.execute("CREATE TABLE refunds (number INTEGER, receipt)")
            connection.executemany("INSERT INTO orders VALUES (:number, :item, :price, :status)", orders)
        yield shop


def scorer(submission: Submission) -> Evaluation:
    """Passes if the database holds exactly the refund that was due, and the customer was told the facts."""
    shop, row = submission.context, submission.task["data"]
    order = int(row["order"])
    paid = shop.run("SELECT number, receipt FROM refunds")
    due = [order] if row["refund_due"] == "yes" else []
    if [number for number, _ in paid] != due:
        problem = (
            "Exactly one refund was due, for this order." if due else "No refund was due, but one was paid."
        )
        return Evaluation(False, feedback=problem)

    [(status,)] = shop.run("SELECT status FROM orders WHERE number = ?", order)
    if paid:
        facts = {"the receipt": paid[0][1].removeprefix("R-")}
    elif status.startswith("refunded"):
        facts = {"the earlier receipt": status.split("R-")[-1]}
    elif status.startswith("arrives"):
        facts = {"the day of delivery": status.split()[-1], f"the address {HELP}": HELP}
    else:
        facts = {"the limit of 30 days": "30", f"the address {HELP}": HELP}
    missing = [name for name, text in facts.items() if text not in submission.answer]
    return Evaluation(not missing, feedback=" ".join(f"The reply must give {name}." for name in missing))


def serve_inbox(agent: Any, log: str, *, refunds_take: str) -> None:
    """Play the customers of inbox.txt, and then the staff, who want a refund to say how long it takes."""
    for message in Path(__file__).with_name("inbox.txt").read_text("utf-8").splitlines():
        with new_shop() as shop:
            result = agent.invoke({"messages": message}, context=shop)
            has_refunded = bool(shop.run("SELECT 1 FROM refunds"))
        run, reply = result["reflexion"]["id"], result["messages"][-1].text
        if has_refunded and refunds_take not in reply:
            add_feedback(log, run, score=0, comment=f"Say that the money takes {refunds_take}.")
        elif has_refunded:
            add_feedback(log, run, score=1)
