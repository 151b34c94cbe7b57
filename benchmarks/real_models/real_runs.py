"""The two benchmarks on a real model, with their tasks, strategies and limits fixed in advance.

    python -m benchmarks.real_models.real_runs shop URL --out DIR
    python -m benchmarks.real_models.real_runs mbpp URL --out DIR --tasks sanitized-mbpp.json

URL is an OpenAI-compatible server with one model. The same command resumes. `--try N` runs only N tasks,
to check the set-up: give it a folder of its own.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult

from examples.shop_api import agent as shop
from reflexion_graph import load_model, run_benchmark
from reflexion_graph.engine.models import served_model

TEMPERATURE = 0.7
MAX_TOKENS = {"shop": 200, "mbpp": 512}
RUNS: dict[str, dict[str, Any]] = {
    # Lessons are learnt on 12 of the 72 tasks, and every strategy is scored on the other 60.
    "shop": {
        "strategies": "single,retry,feedback,reflexion,lessons",
        "agent": shop.graph,
        "scorer": shop.scorer,
        "learn": 12,
    },
    # The loop goes by tests that the model writes itself. MBPP's own tests only score.
    "mbpp": {"strategies": "single,retry,feedback,reflexion,rethink", "limit": 60},
}


class ReplyLog(BaseCallbackHandler):
    """Notes why each reply ended, whatever its role. The file grows across resumes."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        reason = (response.generations[0][0].generation_info or {}).get("finish_reason")
        with self.path.open("a") as file:
            print(reason, file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", choices=RUNS)
    parser.add_argument("url")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--tasks", type=Path, help="MBPP's file")
    parser.add_argument("--concurrency", type=int, default=1, help="the server's slots")
    parser.add_argument("--try", dest="sample", type=int, metavar="N")
    arguments = parser.parse_args()
    tasks = Path(shop.__file__).with_name("tasks.jsonl") if arguments.run == "shop" else arguments.tasks
    if tasks is None:
        parser.error("name MBPP's file with --tasks")

    arguments.out.mkdir(parents=True, exist_ok=True)
    model = load_model(served_model(arguments.url), arguments.url, TEMPERATURE, MAX_TOKENS[arguments.run])
    model.callbacks = [log := ReplyLog(arguments.out / "finish_reasons.txt")]
    settings: Any = RUNS[arguments.run] | (
        {"limit": arguments.sample, "learn": 1} if arguments.sample else {}
    )
    start = time.monotonic()
    summary = run_benchmark(
        tasks,
        out=arguments.out,
        model=model,
        max_trials=3,
        seed=0,
        concurrency=arguments.concurrency,
        langsmith=False,
        **settings,
    )
    solved = {name: f"{each['solved']} of {each['tasks']}" for name, each in summary["strategies"].items()}
    reasons = log.path.read_text().split()
    print(json.dumps(solved, indent=2), summary["verdict"], summary["recommendation"]["text"], sep="\n")
    print(f"{reasons.count('length')} of {len(reasons)} replies were cut off.")
    print(f"This start took {(time.monotonic() - start) / 60:.1f} minutes.")


if __name__ == "__main__":
    main()
