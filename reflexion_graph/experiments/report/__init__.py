"""The parts that every command's report is made of: its page, its wording and its groups of tasks."""
