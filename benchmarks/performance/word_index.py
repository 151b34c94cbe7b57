"""The word index's speed on Banking77's short messages, and how often the nearest has the right intent."""

import argparse
import csv
import gzip
import random
import statistics
import time
from pathlib import Path

from reflexion_graph.engine.text.index import WordIndex

QUERIES = 300


def measure(rows: list[dict[str, str]], queries: list[dict[str, str]]) -> str:
    started = time.process_time()
    index = WordIndex({at: row["prompt"] for at, row in enumerate(rows)})
    building = time.process_time() - started
    seconds, right = [], []
    for query in queries:
        started = time.process_time()
        found = index.search(query["prompt"], 4)
        seconds.append(time.process_time() - started)
        right.append(any(rows[at]["answer"] == query["answer"] for at in found[:1]))
    return (
        f"{len(rows):,} texts: {building:.1f} s to build, {statistics.mean(seconds) * 1000:.1f} ms a query "
        f"(processor time), nearest right for {statistics.mean(right):.1%}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", type=Path, help="banking77.csv.gz")
    with gzip.open(parser.parse_args().messages, "rt", encoding="utf-8") as file:
        messages = list(csv.DictReader(file))
    random.Random(0).shuffle(messages)
    queries, known = messages[:QUERIES], messages[QUERIES : QUERIES + 10_000]
    print(measure(known, queries))
    print(measure(known * 10, queries))  # The same texts ten times over.
