"""Memory across tasks. `docs/guides/lessons.md` explains how lessons are written, read and credited."""
