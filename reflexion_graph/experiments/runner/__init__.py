"""Run arms on tasks, score them, and keep the results in a folder that resumes."""
