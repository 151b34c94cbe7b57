"""Modules that are loaded into the check's own Python, whatever its version. They import nothing of ours."""
