"""Dollars as text."""

MOST_PLACES = 8


def dollars(amount: float | None) -> str:
    """An amount in cents or, if it is small, with two digits that are not 0: `$1,200.50`, `$0.0026`."""
    if amount is None:
        return "unknown"
    places = 2
    while 0 < amount < 10 ** (1 - places) and places < MOST_PLACES:
        places += 1
    return f"${amount:,.{places}f}"
