"""`kill -9` `reflexion code` at a random moment, resume it, and compare it with an undisturbed run."""

import argparse
import contextlib
import io
import json
import multiprocessing
import os
import random
import tempfile
import time
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from benchmarks.fake_models import is_for, servers
from reflexion_graph.cli import main as reflexion

REFLECTION = "Return one more."
SECONDS_A_REPLY = 0.02
TRIES_FOR_A_KILL = 30  # A kill that falls before the run is stored, or after its end, does not count.

# Imported before the fork, so that the kills fall in the run and not in its imports.
HEAVY_MODULES = (
    "reflexion_graph.cli.stored_runs",
    "reflexion_graph.tasks.code.evaluator",
    "langchain.chat_models",
    "langchain_openai",
)


def reply(request: str) -> str:
    """A model whose code passes its own test only after a reflection."""
    time.sleep(SECONDS_A_REPLY)
    if is_for("reflector", request):
        return REFLECTION
    if is_for("tester", request):
        return "assert f() == 2"
    return "def f(): return 2" if REFLECTION in request else "def f(): return 1"


def command(results: Connection, *arguments: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        reflexion([*arguments, "--json"])
    assert out.getvalue(), err.getvalue()
    results.send(out.getvalue())


def run(*arguments: str, kill_after: float | None = None) -> Any:
    """Run a command in a process of its own. Returns its JSON, unless it is killed."""
    fork = multiprocessing.get_context("fork")
    ours, theirs = fork.Pipe()
    process = fork.Process(target=command, args=(theirs, *arguments))
    process.start()
    theirs.close()
    process.join(kill_after)
    process.kill()
    process.join()
    return json.loads(ours.recv()) if kill_after is None else None


def comparable(result: dict[str, Any]) -> dict[str, Any]:
    """A result without its times and its id, which differ from run to run."""
    return {
        "status": result["status"],
        "answer": result["answer"],
        "trials": [(trial["answer"], trial["feedback"], trial["reflection"]) for trial in result["trials"]],
        "usage": {**result["usage"], "seconds": 0},
    }


def main(kills: int) -> None:
    for module in HEAVY_MODULES:
        import_module(module)
    chance = random.Random(0)
    resumed, same, most_requests = 0, 0, 0
    with servers.Provider() as provider, tempfile.TemporaryDirectory() as folder:
        tempfile.tempdir = folder  # A killed run leaves its sandbox's folder behind.
        provider.replies = reply
        job = ["code", "Write f().", *provider.flags]

        os.environ["REFLEXION_HOME"] = f"{folder}/undisturbed"
        start = time.monotonic()
        undisturbed = run(*job)
        seconds = time.monotonic() - start
        if (undisturbed["status"], undisturbed["reflections"]) != ("passed", [REFLECTION]):
            raise SystemExit(
                "The undisturbed run did not pass after a reflection, so the fake model is out of date."
            )

        for attempt in range(TRIES_FOR_A_KILL * kills):
            os.environ["REFLEXION_HOME"] = f"{folder}/{attempt}"
            provider.requests.clear()
            run(*job, kill_after=chance.uniform(0, seconds))
            stored = run("runs", "list")
            assert stored or not provider.requests, "a model was called for a run that was not stored"
            if stored and stored[0]["status"] == "interrupted":
                resumed += 1
                if comparable(run("runs", "resume", stored[0]["run_id"])) == comparable(undisturbed):
                    same += 1
                most_requests = max(most_requests, len(provider.requests))
            if resumed == kills:
                break
    print(
        f"{same} of {resumed} killed runs resumed to the same result, "
        f"with at most {most_requests} requests for {undisturbed['usage']['calls']} calls"
    )
    if same != kills:
        raise SystemExit(f"Expected {kills}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    main(parser.parse_args().kills)
