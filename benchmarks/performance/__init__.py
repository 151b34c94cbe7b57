"""Time, memory and recovery from errors, with a fake model."""
