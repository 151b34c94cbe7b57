"""The programming languages. Each is one `Language` value."""

from reflexion_graph.tasks.code.language import Language, Report, Result, RunOptions
from reflexion_graph.tasks.code.python import PYTHON
from reflexion_graph.tasks.code.rust import RUST

__all__ = ["PYTHON", "RUST", "Language", "Report", "Result", "RunOptions", "language_named"]

LANGUAGES = {language.name: language for language in (PYTHON, RUST)}


def language_named(language: str | Language) -> Language:
    if isinstance(language, Language):
        return language
    if language.lower() not in LANGUAGES:
        raise ValueError(f"Unknown language {language!r}. Choose from: {', '.join(LANGUAGES)}.")
    return LANGUAGES[language.lower()]
