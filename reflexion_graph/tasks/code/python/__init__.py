"""Python."""

from reflexion_graph.tasks.code.language import Language
from reflexion_graph.tasks.code.python.examples import examples
from reflexion_graph.tasks.code.python.extraction import extract
from reflexion_graph.tasks.code.python.runner import check, run
from reflexion_graph.tasks.code.python.self_tests import usable_tests
from reflexion_graph.tasks.code.python.source import signatures

PYTHON = Language(
    name="python",
    extract=extract,
    run=run,
    check=check,
    examples=examples,
    signatures=signatures,
    usable_tests=usable_tests,
    test_form="assert function(arguments) == expected",
)
