"""`audit --improve` on a real model as the judge of answers to Natural Questions, beside GPT-4's verdicts.

Each question gives one of its answers, drawn at random. The judge's prompts are replaced by short ones whose
fixed part comes first, so that a slow server reads it once. The same command resumes.
"""

import argparse
import random
from pathlib import Path
from typing import Any

from reflexion_graph import audit_evaluator
from reflexion_graph.engine.models import served_model
from reflexion_graph.engine.tables import Columns, read_rows
from reflexion_graph.engine.tables.names import names_of
from reflexion_graph.experiments.audit.audit_text import rate_in_words

RUBRIC = ["It is correct"]
PROMPTS = {
    "judge": (
        "You judge answers to questions. You get a task, its right answers and the answer to judge. "
        "Do not answer the question yourself. Reply with one line, which is either\n"
        "1. PASS: <a reason of at most five words>\nor\n1. FAIL: <a reason of at most five words>"
    ),
    "task": "Task: {task}",
    "judge_reference": "Right answers:\n{reference}",
    "judge_request": "The answer to judge: {answer}\n\n{criteria}: PASS or FAIL?",
}


def draw(path: Path, sizes: dict[str, int], seed: int) -> list[dict[str, Any]]:
    """Rows with a `split` column, each from another question."""
    rows = [row | {"id": number} for number, row in read_rows(path, Columns(None, names_of("prompt")))]
    chance = random.Random(seed)
    chance.shuffle(rows)
    one_each = list({row["prompt"]: row for row in rows}.values())
    chance.shuffle(one_each)
    sides = [side for side, size in sizes.items() for _ in range(size)]
    return [row | {"split": side} for row, side in zip(one_each, sides, strict=False)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("url", help="an OpenAI-compatible server")
    add("--file", type=Path, required=True, help="judged/nq301.jsonl")
    add("--out", type=Path, required=True)
    add("--model", help="the default is the server's only one")
    add("--methods", default="examples")
    add("--rounds", type=int, default=2)
    add("--playbook-limit", type=int, default=2000)
    add("--train", type=int, default=32)
    add("--validation", type=int, default=16)
    add("--test", type=int, default=80)
    add("--seed", type=int, default=0)
    arguments = parser.parse_args()

    # The test rows are drawn first, so they stay the same if the other sizes change.
    sizes = {side: getattr(arguments, side) for side in ("test", "validation", "train")}
    summary = audit_evaluator(
        draw(arguments.file, sizes, arguments.seed),
        out=arguments.out,
        columns={"verdict": "gpt4"},
        rubric=RUBRIC,
        show_reference=True,
        prompts=PROMPTS,
        model=arguments.model or served_model(arguments.url),
        base_url=arguments.url,
        temperature=0,
        max_tokens=80,
        concurrency=1,
        improve=True,
        **{name: getattr(arguments, name) for name in ("methods", "rounds", "playbook_limit", "seed")},
    )
    print(*summary["warnings"], *summary["improvement"], sep="\n")
    if summary["test"]:
        names = {"before": "As it is", "after": f"With {summary['method']}", "recorded": "GPT-4, as recorded"}
        for key, name in names.items():
            counts = summary["test"][key]
            rates = (
                f"{rate.replace('_', ' ')} {rate_in_words(counts[rate])}"
                for rate in ("errors", "false_passes", "false_failures")
            )
            print(f"{name}: {', '.join(rates)}, no verdict {counts['unverified'] + counts['faults']}")


if __name__ == "__main__":
    main()
