"""What an agent is given, and what one run may change."""
