"""The programming languages. Each is one `Language` value."""

from pathlib import Path

from reflexion_graph.tasks.code.language import Language
from reflexion_graph.tasks.code.python import PYTHON, python_for
from reflexion_graph.tasks.code.python.imports import Origin
from reflexion_graph.tasks.code.rust import RUST

LANGUAGES = {language.name: language for language in (PYTHON, RUST)}


def for_test_file(language: Language, tests: Path, output: Path | None = None) -> Language:
    """The language, for tests from this file. Python's can use their folder, and `output` as a module."""
    return python_for(Origin(tests.absolute(), output)) if language is PYTHON else language


def language_named(language: str | Language) -> Language:
    if isinstance(language, Language):
        return language
    if language.lower() not in LANGUAGES:
        raise ValueError(f"Unknown language {language!r}. Choose from: {', '.join(LANGUAGES)}.")
    return LANGUAGES[language.lower()]
