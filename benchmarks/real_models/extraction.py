"""The extraction example on the embedded model.

The 20 invoices are made from templates. The same command resumes.
"""

import argparse
import json
import random
from datetime import date
from pathlib import Path

from examples.extraction import Invoice, build, task
from reflexion_graph import load_model

VENDORS = ("Oak & Co", "Norte SL", "Blue Fern Ltd", "Kappa GmbH", "Harbor Tools")
SIGNS = {"EUR": "€", "GBP": "£", "USD": "$"}
TEMPLATES = (
    "{vendor}, {issued:%d %B %Y}. Subtotal {sign}{net:.2f}, tax {sign}{tax:.2f}, total {sign}{total:.2f}.",
    "{vendor} billed {sign}{total:.2f} on {issued:%B %d, %Y}, of which {sign}{tax:.2f} is tax.",
    "From {vendor} ({issued}): 2 chairs at {sign}{half:.2f} each, plus {rate}% tax. Due: {sign}{total:.2f}.",
    "{issued:%d %b %Y}, {vendor}: goods {sign}{goods:.2f}, shipping {sign}10.00, tax {sign}{tax:.2f}.",
)


def invoices() -> list[tuple[str, Invoice]]:
    chance, made = random.Random(0), []
    for vendor in VENDORS:
        for template in TEMPLATES:
            net, rate = chance.randrange(40, 400, 20), chance.choice((5, 10, 20))
            issued = date(2026, chance.randint(1, 12), chance.randint(1, 28))
            currency = chance.choice([*SIGNS])
            amounts = {"net": net, "tax": net * rate / 100, "total": net + net * rate / 100}
            fields = {"vendor": vendor, "issued": issued, "currency": currency, **amounts}
            text = template.format(**fields, sign=SIGNS[currency], half=net / 2, goods=net - 10, rate=rate)
            made.append((text, Invoice.model_validate(fields)))
    return made


def main(path: Path, url: str | None) -> None:
    model = load_model("local", url, temperature=0.7, max_tokens=200)
    model.profile = {**(model.profile or {}), "structured_output": True}
    path.touch()
    for text, expected in invoices()[len(path.read_text().splitlines()) :]:
        result = build(model).invoke(task(text))
        row = {
            "valid at the first trial": result["trials"][0]["passed"],
            "valid at the last": result["status"] == "passed",
            "right in every field": result["structured_response"] == expected,
        }
        with path.open("a") as file:
            print(json.dumps({"counts": row, "text": text, "trials": result["trials"]}), file=file)
    rows = [json.loads(line)["counts"] for line in path.read_text().splitlines()]
    for name in rows[0]:
        print(f"{name}: {sum(row[name] for row in rows)} of {len(rows)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a JSON Lines file")
    parser.add_argument(
        "url", nargs="?", help="a llama.cpp server with the same weights, which can be quicker"
    )
    arguments = parser.parse_args()
    main(arguments.results, arguments.url)
