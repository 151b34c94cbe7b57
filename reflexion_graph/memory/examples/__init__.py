"""Solved examples, of which each task is shown the nearest few."""
