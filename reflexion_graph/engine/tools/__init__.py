"""Tool calls: which are safe to repeat, what really ran, and how a side effect happens only once."""
