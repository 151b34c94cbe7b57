"""Python."""

from functools import partial

from reflexion_graph.tasks.code.language import Language
from reflexion_graph.tasks.code.python.examples import examples
from reflexion_graph.tasks.code.python.extraction import extract
from reflexion_graph.tasks.code.python.imports import Origin
from reflexion_graph.tasks.code.python.rehearsal import rehearse
from reflexion_graph.tasks.code.python.runner import check, run
from reflexion_graph.tasks.code.python.self_tests import usable_tests
from reflexion_graph.tasks.code.python.source import signatures


def python_for(origin: Origin | None) -> Language:
    """Python. With an `origin`, the tests may use the files beside them."""
    return Language(
        name="python",
        extract=extract,
        run=partial(run, origin=origin),
        check=partial(check, origin=origin),
        rehearse=partial(rehearse, origin=origin),
        examples=examples,
        signatures=signatures,
        usable_tests=usable_tests,
        test_form="assert function(arguments) == expected",
    )


PYTHON = python_for(None)
