"""Answer a question, from documents or with tools."""
