"""Check what users and roles hand us: tasks, attempts, verdicts and structured output."""
