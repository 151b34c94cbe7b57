"""Compare an answer with a reference: `compare` picks the kind, and each kind has a module."""
