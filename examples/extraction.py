"""Extraction into a Pydantic model. A reply that does not validate is a failed trial, and is tried again."""

from datetime import date
from typing import Any, Literal, Self

from pydantic import BaseModel, model_validator

from reflexion_graph import create_reflexion_agent


class Invoice(BaseModel):
    vendor: str
    issued: date
    currency: Literal["EUR", "GBP", "USD"]
    net: float
    tax: float
    total: float

    @model_validator(mode="after")
    def adds_up(self) -> Self:
        if abs(self.net + self.tax - self.total) > 0.005:
            raise ValueError(f"net + tax is {self.net + self.tax:.2f}, but total is {self.total:.2f}")
        return self


def build(model: Any) -> Any:
    return create_reflexion_agent(model, response_format=Invoice)


def task(text: str) -> dict[str, str]:
    return {"task": f"Extract the invoice.\n\n{text}"}


if __name__ == "__main__":
    result = build("local").invoke(task("Oak & Co, 3 May 2026: £120.00, of which £20.00 is VAT."))
    print(result["status"], repr(result["structured_response"]))
