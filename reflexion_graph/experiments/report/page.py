"""Write a report's page: one file, with no script and nothing to fetch.

A command's template extends `page.html` and calls the macros of `parts.html`, which it has as `parts`.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from reflexion_graph.engine.messages.layout import trajectory
from reflexion_graph.engine.storage.outputs import seal_page
from reflexion_graph.engine.text import clip, dollars, printable, without_secrets
from reflexion_graph.engine.text.files import replacing
from reflexion_graph.experiments.report import formatting
from reflexion_graph.experiments.report.cases import Link, anchor, natural_order, shown_trials
from reflexion_graph.experiments.report.causes import are_scattered, failures_in

TEXT_LIMIT = 4000  # Characters of one prompt, answer or feedback. The cut is marked.
MOST_LINKS = 1000  # In the list that one count opens. The list says how many it leaves out.


class _List(NamedTuple):
    title: str
    links: list[Link]
    size: int


def write_page(path: Path, template: Path, /, **values: Any) -> None:
    """Fill a command's template with `values`. It is streamed, so they may hold generators of any length."""
    page = _environment(template.parent).get_template(template.name).stream(values)
    page.enable_buffering(100)
    with replacing(path) as draft:
        page.dump(str(draft), encoding="utf-8", errors="replace")
        seal_page(draft)


def _environment(folder: Path) -> Environment:
    lists: list[_List] = []

    def add_list(title: str, entries: Iterable[Link | str], size: int) -> int:
        """Keep a list for the end of the page, and return its number."""
        links = [Link(each) if isinstance(each, str) else each for each in entries]
        links.sort(key=lambda link: natural_order(link.case))
        lists.append(_List(title, links[:MOST_LINKS], size))
        return len(lists)

    environment = Environment(
        loader=FileSystemLoader([folder, Path(__file__).parent]),
        extensions=["jinja2.ext.do"],
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_harmless,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=formatting.counted,
        dollars=dollars,
        duration=formatting.duration,
        gist=formatting.gist,
        number=formatting.number,
        p_value=formatting.p_value,
        percent=formatting.percent,
        percent_range=formatting.percent_range,
        points=formatting.points,
        points_range=formatting.points_range,
        text=_text,
        trajectory=trajectory,
    )
    environment.globals.update(
        add_list=add_list,
        shown_trials=shown_trials,
        anchor=anchor,
        are_scattered=are_scattered,
        failures_in=failures_in,
        difference_in_words=formatting.difference_in_words,
        _lists=lists,
    )
    environment.globals["parts"] = environment.get_template("parts.html").module
    return environment


def _text(value: Any) -> str:
    return clip(formatting.as_text(value), TEXT_LIMIT)


def _harmless(value: Any) -> Any:
    """Escaping leaves control characters alone, and some of them reorder the text around them."""
    return printable(without_secrets(value)) if type(value) is str else value
