"""Run versions of an agent on the same tasks, and tell whether a later one is better than the first."""
