"""Write a report's page: one file, with no script and nothing to fetch.

A command's template extends `page.html` and calls the macros of `parts.html`, which it has as `parts`.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from reflexion_graph.experiments.report import words
from reflexion_graph.experiments.report.cases import Link, anchor, natural_order, shown_trials
from reflexion_graph.messages.layout import trajectory
from reflexion_graph.text import clip, dollars, printable
from reflexion_graph.text.files import replacing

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
        counted=words.counted,
        dollars=dollars,
        duration=words.duration,
        gist=words.gist,
        number=words.number,
        p_value=words.p_value,
        percent=words.percent,
        percent_range=words.percent_range,
        points=words.points,
        points_range=words.points_range,
        text=_text,
        trajectory=trajectory,
    )
    environment.globals.update(
        add_list=add_list,
        shown_trials=shown_trials,
        anchor=anchor,
        difference_in_words=words.difference_in_words,
        _lists=lists,
    )
    environment.globals["parts"] = environment.get_template("parts.html").module
    return environment


def _text(value: Any) -> str:
    return clip(words.as_text(value), TEXT_LIMIT)


def _harmless(value: Any) -> Any:
    """Escaping leaves control characters alone, and some of them reorder the text around them."""
    return printable(value) if type(value) is str else value
