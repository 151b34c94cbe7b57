"""Compare strategies on a set of tasks, and recommend one. `docs/guides/bench.md` has the method.

`benchmark.py` ties it together: it has an experiment make the `runs.py` of the `strategies.py`, and turns
the `results.py` into a summary and a report.
"""
