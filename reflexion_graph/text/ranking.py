"""Rank texts for a query by BM25."""

import re
from collections.abc import Iterable
from functools import cache

# Scripts that put no spaces between words count a word a character.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W_\u0e00-\u0eff\u3040-\u9fff]+")


@cache
def _stopwords() -> frozenset[str]:
    from bm25s.stopwords import STOPWORDS_EN  # Slow to import: it loads numpy and scipy.

    return frozenset(STOPWORDS_EN) | {"i", "you", "what", "which", "who", "when", "how", "do", "does", "did"}


def terms(text: str) -> list[str]:
    """The words that count in a search: lower case, without stopwords or a plural's "s"."""
    stopwords = _stopwords()
    words = (word for word in _WORD.findall(text.casefold()) if word not in stopwords)
    return [word.removesuffix("s") if len(word) > 3 else word for word in words]


class Ranking:
    """A BM25 index of some texts."""

    def __init__(self, texts: Iterable[str]) -> None:
        import bm25s

        corpus = [terms(text) for text in texts]
        self._index = bm25s.BM25() if any(corpus) else None
        if self._index:
            self._index.index(corpus, show_progress=False)

    def best(self, query: str, count: int) -> list[int]:
        """The positions of the best texts that share a word with the query, the earlier on a tie."""
        if not self._index or not (known := self._index.get_tokens_ids(list(dict.fromkeys(terms(query))))):
            return []
        scores = self._index.get_scores_from_ids(known)
        return [int(at) for at in (-scores).argsort(kind="stable")[:count] if scores[at] > 0]
