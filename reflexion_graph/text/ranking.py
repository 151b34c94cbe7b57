"""Rank texts for a query by BM25."""

import re
from collections.abc import Iterable

import bm25s
from bm25s.stopwords import STOPWORDS_EN

# Scripts that put no spaces between words count a word a character.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W_\u0e00-\u0eff\u3040-\u9fff]+")
_COMMON = frozenset(STOPWORDS_EN) | {"i", "you", "what", "which", "who", "when", "how", "do", "does", "did"}


def terms(text: str) -> list[str]:
    words = (word for word in _WORD.findall(text.casefold()) if word not in _COMMON)
    return [word.removesuffix("s") if len(word) > 3 else word for word in words]


class Ranking:
    def __init__(self, texts: Iterable[str]) -> None:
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
