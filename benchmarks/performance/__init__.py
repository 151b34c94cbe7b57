"""Time, memory and recovery from faults, with a stand-in for the model."""
