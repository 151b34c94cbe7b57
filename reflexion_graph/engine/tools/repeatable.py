"""Which tools are known to be safe to repeat, and which `run_once` covers."""

from collections.abc import Collection, Sequence

from langchain_core.tools import BaseTool

# `langchain-mcp-adapters` keeps the protocol's spelling, and `langchain.mcp` has that of the MCP SDK.
_HINTS = ("readOnlyHint", "idempotentHint", "read_only_hint", "idempotent_hint")

# The modules whose tools work on the agent's own files, shell and plan. A subagent's calls count one by one.
_WORKSPACE = (
    "deepagents.middleware.filesystem",
    "deepagents.middleware.subagents",
    "deepagents.middleware.summarization",
    "langchain.agents.middleware.file_search",
    "langchain.agents.middleware.shell_tool",
    "langchain.agents.middleware.todo",
    "langchain.agents.middleware.tool_search",
)
_OF_REMOTE_SUBAGENTS = "deepagents.middleware.async_subagents"


def is_safe_to_repeat(tool: BaseTool) -> bool:
    """Whether the tool declares so, or is a workspace tool. That goes by its function, and not its name."""
    metadata = tool.metadata or {}
    of_the_server = metadata.get("mcp")
    annotations = (
        of_the_server.get("tool", {}).get("annotations", {}) if isinstance(of_the_server, dict) else {}
    )
    if any(hints.get(name) is True for hints in (metadata, annotations) for name in _HINTS):
        return True
    module = getattr(getattr(tool, "func", None), "__module__", None)
    if module == _OF_REMOTE_SUBAGENTS:
        return tool.name in ("check_async_task", "list_async_tasks")
    return module in _WORKSPACE


def as_run_once(given: Sequence[str] | None) -> frozenset[str] | None:
    """The names in the argument `run_once`. `None` stands for every tool that is not safe to repeat."""
    if given is None:
        return None
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, Collection) and all(isinstance(name, str) for name in names)):
        raise TypeError(f"run_once must list the names of tools, not {given!r:.100}.")
    return frozenset(names)


def runs_once(tool: BaseTool, run_once: frozenset[str] | None) -> bool:
    return not is_safe_to_repeat(tool) if run_once is None else tool.name in run_once


def check_names(run_once: frozenset[str] | None, known: Collection[str]) -> None:
    """A misspelt name would leave a tool unguarded."""
    if unknown := (run_once or frozenset()).difference(known):
        raise ValueError(
            f"run_once names {min(unknown)!r}, and the agent has no such tool. "
            f"Its tools are: {', '.join(sorted(known)) or 'none'}."
        )
