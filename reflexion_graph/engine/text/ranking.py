"""Rank texts for a query by BM25."""

from collections.abc import Iterable

from reflexion_graph.engine.text.words import search_words


def terms(text: str) -> list[str]:
    """The words that count in a search, without a plural's "s"."""
    return [word.removesuffix("s") if len(word) > 3 else word for word in search_words(text)]


class Ranking:
    """A BM25 index of some texts."""

    def __init__(self, texts: Iterable[str]) -> None:
        import bm25s  # Slow to import: it loads numpy and scipy.

        corpus = [terms(text) for text in texts]
        self._index = bm25s.BM25() if any(corpus) else None
        if self._index:
            self._index.index(corpus, show_progress=False)

    def best(self, query: str, count: int) -> list[int]:
        """The positions of the best texts that share a word with the query, the earlier on a tie."""
        if not self._index:
            return []
        known = self._index.get_tokens_ids(list(dict.fromkeys(terms(query))))
        if not known:
            return []
        scores = self._index.get_scores_from_ids(known)
        return [int(at) for at in (-scores).argsort(kind="stable")[:count] if scores[at] > 0]
