"""Every use of another library's private names, and every patch of its objects.

Each raises if that library has changed, and `tests/internals` runs each against the installed version.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version


class LibraryChanged(RuntimeError):
    """The installed version of a library lacks a private name that we use."""


@contextmanager
def relying_on(distribution: str) -> Iterator[None]:
    """Name the library in the error if a private name in the block is gone."""
    try:
        yield
    except (AttributeError, ImportError, KeyError) as error:
        raise LibraryChanged(
            f"reflexion-graph does not work with {distribution} {version(distribution)}: {error!r}. "
            f"Upgrade reflexion-graph, or install an earlier {distribution}."
        ) from error
