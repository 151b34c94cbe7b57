"""The traces of a LangSmith project, with their feedback, as recorded runs."""
