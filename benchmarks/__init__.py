"""The scripts behind docs/measurements.md. Run one as `python -m benchmarks.FOLDER.NAME`."""
