"""Compare strategies on a set of tasks, and recommend one. `docs/guides/bench.md` has the method.

`benchmark.py` ties it together: it has `runner.py` run the `strategies.py` on an agent, and turns the
`results.py` into a summary and a report.
"""
