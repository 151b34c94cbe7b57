"""Turn finished runs into files for other uses."""
