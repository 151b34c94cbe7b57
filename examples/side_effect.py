"""An agent whose tool has a side effect. A rejected reply is written again, and the refund is paid once."""

import os
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import tool

from reflexion_graph import Evaluation, ReflexionMiddleware, Submission


def quotes_each_receipt(submission: Submission) -> Evaluation:
    receipts = [step["observation"] for step in submission.steps if step["action"].startswith("refund(")]
    if not receipts:
        return Evaluation(False, feedback="No refund has been paid.")
    missing = [receipt for receipt in receipts if receipt not in submission.answer]
    return Evaluation(not missing, feedback="\n".join(f"Quote the receipt {each}." for each in missing))


def build(model: str | BaseChatModel, ledger: list[str]) -> Any:
    @tool
    def refund(order: str) -> str:
        """Pay an order's price back, and return the number of the receipt."""
        ledger.append(order)
        return f"R-{1000 + len(ledger)}"

    return create_agent(model, [refund], middleware=[ReflexionMiddleware(evaluator=quotes_each_receipt)])


if __name__ == "__main__":  # Needs a model that can call tools.
    paid: list[str] = []
    result = build(os.environ["REFLEXION_MODEL"], paid).invoke({"messages": ["Please refund order A17."]})
    print(result["messages"][-1].text, result["reflexion"]["status"], paid, sep="\n")
