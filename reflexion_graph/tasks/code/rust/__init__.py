"""Rust, with the standard library alone."""

from reflexion_graph.tasks.code.language import Language
from reflexion_graph.tasks.code.rust.runner import check, rehearse, run
from reflexion_graph.tasks.code.rust.source import examples, extract, signatures, usable_tests

RUST = Language(
    name="rust",
    extract=extract,
    run=run,
    check=check,
    rehearse=rehearse,
    examples=examples,
    signatures=signatures,
    usable_tests=usable_tests,
    test_form="assert_eq!(function(arguments), expected);",
)
