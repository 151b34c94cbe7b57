"""`kill -9` a run at a random moment, resume it, and compare it with an undisturbed run. 100 times."""

import contextlib
import io
import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
from importlib import import_module
from typing import Any

from benchmarks.stand_ins import servers
from reflexion_graph.cli import main as reflexion

for module in (
    "reflexion_graph.cli.stored_runs",
    "reflexion_graph.tasks.code.evaluator",
    "langchain.chat_models",
    "langchain_openai",
):
    import_module(module)  # Before the fork, so that the kills fall in the run and not in its imports.


def reply(request: str) -> str:
    time.sleep(0.02)
    if request.startswith("You study"):
        return "Return one more."
    if request.startswith("You write unit tests"):
        return "assert f() == 2"
    return f"def f(): return {1 + ('one more' in request)}"


def command(results: Any, *arguments: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        reflexion([*arguments, "--json"])
    assert out.getvalue(), err.getvalue()
    results.send(out.getvalue())


def run(*arguments: str, kill_after: float | None = None) -> Any:
    fork = multiprocessing.get_context("fork")
    ours, theirs = fork.Pipe()
    process = fork.Process(target=command, args=(theirs, *arguments))
    process.start()
    theirs.close()
    process.join(kill_after)
    process.kill()
    process.join()
    return json.loads(ours.recv()) if kill_after is None else None


def essence(result: dict[str, Any]) -> list[Any]:
    trials = [(trial["answer"], trial["feedback"], trial["reflection"]) for trial in result["trials"]]
    return [result["status"], result["answer"], trials, {**result["usage"], "seconds": 0}]


def main(kills: int) -> None:
    chance, same, done, most_calls = random.Random(0), 0, 0, 0
    with servers.Provider() as provider, tempfile.TemporaryDirectory() as folder:
        tempfile.tempdir = folder  # A killed run leaves its sandbox's folder behind.
        provider.replies, job = reply, ["code", "Write f().", *provider.flags]
        os.environ["REFLEXION_HOME"], start = f"{folder}/whole", time.monotonic()
        expected, seconds = essence(run(*job)), time.monotonic() - start
        for attempt in range(10 * kills):
            os.environ["REFLEXION_HOME"] = f"{folder}/{attempt}"
            provider.requests.clear()
            run(*job, kill_after=chance.uniform(0, seconds))
            stored = run("runs", "list")
            assert stored or not provider.requests, "a model was called for a run that was not stored"
            if stored and stored[0]["status"] == "interrupted":
                same += essence(run("runs", "resume", stored[0]["run_id"])) == expected
                done, most_calls = done + 1, max(most_calls, len(provider.requests))
            if done == kills:
                break
    print(
        f"{same} of {done} killed runs resumed to the same result, "
        f"with at most {most_calls} requests for {expected[-1]['calls']} calls"
    )
    sys.exit(same != kills)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
