"""Edit a project until its check passes."""
