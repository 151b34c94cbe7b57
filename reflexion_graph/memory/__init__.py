"""What an agent carries from one task to the next: playbooks and lessons."""
