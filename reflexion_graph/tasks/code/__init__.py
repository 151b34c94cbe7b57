"""Write code that passes tests."""
