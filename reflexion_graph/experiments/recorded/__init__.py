"""Runs that have already happened, from any source, for `runs report`, `learn`, `audit` and `export`."""
