"""The scripts behind README.md. Run one as `python -m benchmarks.FOLDER.NAME`."""
