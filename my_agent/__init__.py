"""Your agent. `graph.py` has its graph, and `nodes.py` and `prompts/` what each step does."""
