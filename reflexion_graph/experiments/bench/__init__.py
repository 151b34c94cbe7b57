"""Compare strategies on a set of tasks, and recommend one. `docs/bench.md` explains the method.

`benchmark.py` ties it together: it reads `tasks`, has `runner` run the `strategies` on a `setup`,
and turns the `results` into a `summary` and a `report`.
"""
