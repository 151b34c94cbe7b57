"""Optional dependencies."""

from importlib.util import find_spec


def require(extra: str, purpose: str, *modules: str) -> None:
    """Raise an error that names the extra, if one of its modules is missing."""
    if missing := [module for module in modules if not find_spec(module)]:
        raise ModuleNotFoundError(
            f"{purpose} needs the extra '{extra}' ({missing[0]} is missing). "
            f"Run pip install '.[{extra}]' in a clone of reflexion-graph."
        )
