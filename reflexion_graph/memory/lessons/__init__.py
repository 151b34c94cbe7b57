"""Memory across tasks. `docs/lessons.md` explains how lessons are written, read and credited."""
