"""The models that search by meaning, and a cache of their vectors."""

import json
import logging
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray

from reflexion_graph.engine.home import home

logger = logging.getLogger(__name__)

Vectors = NDArray[np.float32]

LOCAL_MODEL = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers' model, in ONNX.
BATCH = 256

_PROBE = "Which model has embedded this sentence?"


class LocalEmbeddings(Embeddings):
    """A model of 90 MB that runs on the CPU. It is downloaded at its first use."""

    model = LOCAL_MODEL

    def __init__(self) -> None:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
        from huggingface_hub.constants import HF_HUB_CACHE

        source = ModelSource(hf=LOCAL_MODEL)
        TextEmbedding.add_custom_model(LOCAL_MODEL, PoolingType.MEAN, True, source, dim=384)
        self._model = TextEmbedding(LOCAL_MODEL, cache_dir=HF_HUB_CACHE)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [vector.tolist() for vector in self._model.embed(texts, batch_size=32)]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


@cache
def named_embeddings(name: str) -> Embeddings:
    if name == "local":
        return LocalEmbeddings()
    from langchain.embeddings import init_embeddings

    return init_embeddings(name)


def unit_vectors(vectors: Any) -> Vectors:
    matrix = np.asarray(vectors, np.float32)
    lengths = np.linalg.norm(matrix, axis=-1, keepdims=True)
    units: Vectors = np.divide(matrix, lengths, out=np.zeros_like(matrix), where=lengths > 0)
    return units


def embed_all(model: Embeddings, texts: Sequence[str]) -> Vectors:
    """The texts' unit vectors. Only those that the cache lacks are embedded."""
    keys = [sha256(text.encode()).digest() for text in texts]
    probe = unit_vectors(model.embed_query(_PROBE))
    matrix = np.empty((len(texts), len(probe)), np.float32)
    with closing(_open_cache(model, probe)) as database:
        missing = []
        for row, key in enumerate(keys):
            if found := database.execute("SELECT vector FROM vectors WHERE text_hash = ?", [key]).fetchone():
                matrix[row] = np.frombuffer(found[0], np.float32)
            else:
                missing.append(row)
        missing.sort(key=lambda row: len(texts[row]))  # A batch takes as long as if all were its longest.
        for start in range(0, len(missing), BATCH):
            rows = missing[start : start + BATCH]
            matrix[rows] = unit_vectors(model.embed_documents([texts[row] for row in rows]))
            with database:  # Each batch is kept at once, since a hosted model has been paid for it.
                new = [(keys[row], matrix[row].tobytes()) for row in rows]
                database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", new)
    return matrix


def _open_cache(model: Embeddings, probe: Vectors) -> sqlite3.Connection:
    """A model's own cache. Two objects may have one name, so it is also known by its vector for `_PROBE`."""
    names = [type(model).__qualname__, *(getattr(model, each, None) for each in ("model", "model_name"))]
    stem = sha256(json.dumps([each for each in names if isinstance(each, str)]).encode()).hexdigest()[:16]
    try:
        folder = home() / "vectors-1"  # The format's version. Vectors can give away their texts.
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for number in count():
            database = _connect(folder / f"{stem}-{number}.sqlite")
            with database:
                database.execute("INSERT OR IGNORE INTO vectors VALUES ('probe', ?)", [probe.tobytes()])
            (stored,) = database.execute("SELECT vector FROM vectors WHERE text_hash = 'probe'").fetchone()
            # A hosted model's vectors differ a little from call to call.
            if len(stored) == probe.nbytes and np.allclose(
                np.frombuffer(stored, np.float32), probe, atol=0.005
            ):
                return database
            database.close()
    except (OSError, sqlite3.Error) as error:
        logger.warning("The examples' vectors cannot be cached (%s). Set REFLEXION_HOME to a folder.", error)
    return _connect(":memory:")


def _connect(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=60)
    database.execute("CREATE TABLE IF NOT EXISTS vectors (text_hash BLOB PRIMARY KEY, vector BLOB)")
    return database


class MeaningIndex:
    """Texts by their positions, searched by the cosine of their vectors."""

    def __init__(self, model: Embeddings | str, texts: Sequence[str]) -> None:
        self._model = named_embeddings(model) if isinstance(model, str) else model
        self._vectors = embed_all(self._model, texts)

    def search(self, query: str, count: int) -> list[int]:
        """The positions of the nearest texts, the earlier on a tie."""
        distances = -(self._vectors @ unit_vectors(self._model.embed_query(query)))
        if len(distances) > count:
            rows = np.flatnonzero(distances <= np.partition(distances, count - 1)[count - 1])
        else:
            rows = np.arange(len(distances))
        return [int(row) for row in rows[np.argsort(distances[rows], kind="stable")[:count]]]
