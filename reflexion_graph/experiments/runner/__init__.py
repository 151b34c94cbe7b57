"""Run arms on tasks, score them, and keep the records in a folder that resumes.

Start with `experiment.py`. `arm.py` says what is run, and `agent.py` turns a user's agent into arms.
"""
