"""Read the examples of a LangSmith dataset as rows."""

import os
from typing import Any

from reflexion_graph.experiments.datasets.columns import langsmith_split

_PREFIX = "langsmith:"


def dataset_name(source: object) -> str | None:
    """The NAME in `langsmith:NAME`. `None` for any other source."""
    name = str(source) if isinstance(source, str | os.PathLike) else ""
    return name.removeprefix(_PREFIX) if name.startswith(_PREFIX) else None


def dataset_rows(name: str) -> list[dict[str, Any]]:
    from langsmith import Client
    from langsmith.utils import LangSmithNotFoundError

    try:
        examples = sorted(Client().list_examples(dataset_name=name), key=lambda example: str(example.id))
    except LangSmithNotFoundError:
        raise ValueError(f"LangSmith has no dataset named {name!r}.") from None
    return [
        {
            "inputs": {key: value for key, value in (each.inputs or {}).items() if key != "task_id"},
            "task_id": str(each.id),
            **({"outputs": each.outputs} if each.outputs else {}),
            **({"split": side} if (side := langsmith_split({"metadata": each.metadata})) else {}),
        }
        for each in examples
    ]
