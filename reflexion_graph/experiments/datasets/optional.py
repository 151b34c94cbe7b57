"""A kind of task is imported only when a row needs it, so that its folder in `tasks/` can be deleted."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_folder(name: str) -> Iterator[None]:
    """Goes around an import that needs `tasks/NAME`, and says so if that is gone."""
    try:
        yield
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("reflexion_graph."):
            raise
        raise ValueError(f"This needs the folder tasks/{name}, which has been deleted.") from None
