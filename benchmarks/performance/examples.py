"""The time to find a task's examples, beside LangChain's example selector on its in-memory store.

    python -m benchmarks.performance.examples banking77.csv.gz

Both get the same vectors, of 384 numbers each, from a lookup that takes no time to speak of. Past 10,003
examples, the messages are repeated with a number added.
"""

import argparse
import os
import tempfile
import time
import zlib
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from langchain_core.embeddings import Embeddings
from langchain_core.example_selectors import SemanticSimilarityExampleSelector
from langchain_core.vectorstores import InMemoryVectorStore

from benchmarks.real_models.example_layouts import banking_rows
from reflexion_graph import Playbook
from reflexion_graph.engine.runtime.driver import run_sync

Search = Callable[[str], object]


def vector_of(text: str) -> list[float]:
    vector: list[float] = np.random.default_rng(zlib.crc32(text.encode())).standard_normal(384).tolist()
    return vector


class RandomVectors(Embeddings):
    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [vector_of(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        return vector_of(text)


def ours(rows: list[dict[str, str]], embeddings: Embeddings | None) -> Search:
    playbook = Playbook(examples=rows, embeddings=embeddings)
    return lambda prompt: run_sync(playbook.nearest({"prompt": prompt}))


def selector(rows: list[dict[str, str]]) -> Search:
    built = SemanticSimilarityExampleSelector.from_examples(
        rows, RandomVectors(), InMemoryVectorStore, input_keys=["prompt"]
    )
    return lambda prompt: built.select_examples({"prompt": prompt})


def measure(name: str, build: Callable[[], Search], queries: list[str]) -> tuple[float, Search]:
    """The search is returned, so that its memory is not used again by the next."""
    memory, started = psutil.Process().memory_info().rss, time.perf_counter()
    search = build()
    search(queries[0])
    start, grown = time.perf_counter() - started, psutil.Process().memory_info().rss - memory
    times = []
    for query in queries:
        started = time.perf_counter()
        search(query)
        times.append(time.perf_counter() - started)
    print(f"  {name}: {1000 * median(times):.2f} ms a task, {start:.1f} s to start, {grown / 1e6:.0f} MB")
    return median(times), search


def compare(messages: Path, size: int) -> None:
    training = banking_rows(messages, "train")
    rows = [
        {"prompt": row["prompt"] + (f" {at}" if at >= len(training) else ""), "answer": row["answer"]}
        for at, row in zip(range(size), cycle(training))
    ]
    queries = [row["prompt"] for row in banking_rows(messages, "test")[:200]]
    print(f"{size:,} examples")
    found = [
        measure("by words", lambda: ours(rows, None), queries),
        measure("by meaning", lambda: ours(rows, RandomVectors()), queries),
        measure("by meaning, with the vectors cached", lambda: ours(rows, RandomVectors()), queries),
        measure("LangChain's selector", lambda: selector(rows), queries[:10]),
    ]
    words, _, meaning, theirs = (seconds for seconds, _ in found)
    print(f"  The selector takes {theirs / words:.0f} and {theirs / meaning:.0f} times as long.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("messages", type=Path)
    parser.add_argument("--size", type=int, default=10_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["REFLEXION_HOME"]:
        compare(given.messages, given.size)


if __name__ == "__main__":
    main()
