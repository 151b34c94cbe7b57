"""Read a report's page in a test, without a browser."""

import pytest
from selectolax.lexbor import LexborHTMLParser

ATTACK = (
    "</pre></title>\"><img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script>"
)


class Page:
    def __init__(self, path):
        self.html = path.read_text()
        self._tree = LexborHTMLParser(self.html)
        self._by_id = {node.id: node for node in self.all("[id]")}

    def all(self, selector):
        return self._tree.css(selector)

    def text(self, selector="main"):
        """The text of the first match, on one line."""
        return " ".join(self.all(selector)[0].text().split())

    def rows(self, table):
        """The rows of the table with that id, each by its column's header."""
        return [
            {cell.attrs["data-label"]: " ".join(cell.text().split()) for cell in row.css("td")}
            for row in self.all(f"#{table} tbody tr")
        ]

    def target(self, link):
        return self._by_id[link.attrs["href"].removeprefix("#")]

    def opened(self, title):
        """Follow the count with that title, and then each link in its list. Gives the targets by task."""
        count = next(each for each in self.all("a.count") if each.attrs["title"] == title)
        return {link.text(): self.target(link) for link in self.target(count).css("li a")}

    def check_counts(self):
        """Every link leads somewhere, and every count is the length of its list."""
        assert len(self._by_id) == len(self.all("[id]"))
        for link in self.all("a"):
            self.target(link)
        for count in self.all("a.count"):
            assert count.text() == str(len(self.target(count).css("li")))


@pytest.fixture(autouse=True)
def no_charts(monkeypatch):
    """Import this to leave the charts out, which take most of a small benchmark's time."""
    for chart in ("by_cost", "by_trials"):
        monkeypatch.setattr(f"reflexion_graph.experiments.bench.report.{chart}", lambda summary: None)
