"""A task's data as text, for an example or a request that must show all that the actor had."""

import json
from collections.abc import Mapping
from typing import Any

from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.roles import Example


def data_lines(data: Mapping[str, Any]) -> list[str]:
    """One text for each value. Each passage of `documents` is one, under its own title."""
    named: list[tuple[str, Any]] = []
    for name, value in data.items():
        named += value.items() if name == "documents" and isinstance(value, dict) else [(name, value)]
    return [f"{name}: {_as_text(value)}" for name, value in named if value not in (None, "", [], {})]


def gives_away(task: BenchTask, example: Example) -> bool:
    """Whether the example is the task, with or without the task's data after its prompt."""
    prompt = f"{example['prompt']}\n"
    for line in data_lines(task.input["data"]):
        prompt = prompt.replace(f"\n{line.rstrip()}\n", "\n")
    return task.is_given_away_by({**example, "prompt": prompt})


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
