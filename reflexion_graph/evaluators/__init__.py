"""Evaluators that fit any kind of task: a judge, a person, and several in turn."""
