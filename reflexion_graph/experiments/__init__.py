"""What is run before an agent ships. An app never imports this package."""
