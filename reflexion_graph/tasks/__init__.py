"""The kinds of task. Each folder holds its actor, its evaluator and all that only they need."""
