"""A seed for each request, so that a run repeats and a retry does not."""

import hashlib
import threading
from collections import Counter
from typing import Any

from langchain_core.runnables import ensure_config

_counting = threading.Lock()


def request_seed(seed: int, messages: list[dict[str, Any]], times_sent: Counter[bytes]) -> int:
    """The seed for one request, which is counted in `times_sent`.

    Each request has its own count, so the order of concurrent calls does not matter. After a resume the
    counts start again, but the graph's step or a benchmark's `repeat` still sets a retry apart.
    """
    metadata = ensure_config().get("metadata", {})
    place = [metadata.get(key) for key in ("langgraph_step", "langgraph_path", "repeat")]
    texts = [message["content"] for message in messages]  # Not the IDs of tool calls, which are random.
    request = hashlib.sha256(ascii([seed, place, texts]).encode()).digest()
    with _counting:
        times_sent[request] += 1
        return (int.from_bytes(request[:4]) + times_sent[request]) % 2**31
