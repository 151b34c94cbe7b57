"""Learn a playbook from an agent's failures, and prove it on tasks that nothing has seen.

`learning.py` has the whole method. It works on an `AgentUnderTest`: the user's agent in `learn`, and a judge
in `audit --improve`. `material.py` prepares what it learns from, which is a task file or recorded runs, and
`earlier.py` takes an earlier round's playbook apart. `docs/guides/learn.md` is the manual.
"""
