"""LangGraph plumbing: one coroutine under `invoke` and `ainvoke`, schemas, and tracing."""
