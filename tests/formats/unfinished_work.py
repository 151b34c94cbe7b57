"""Work that an error or a pause left unfinished. Run with a release, this stores it as fixtures.

PYTHONPATH=RELEASE:tests python -m formats.unfinished_work FOLDER
"""

import gzip
import json
import os
import re
import shutil
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing, contextmanager, redirect_stdout, suppress
from pathlib import Path

import yaml
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from servers import Provider, failure

import reflexion_graph as rg
from reflexion_graph.cli import main
from reflexion_graph.testing import ScriptedModel

TASKS = "question,answer\n" + "".join(f"Question {number}?,right{number}\n" for number in range(1, 4))

AGENT = """
from reflexion_graph import Evaluation, all_of, create_reflexion_agent, judge

LIMIT = 3


def is_short(submission):
    return Evaluation(len(submission.answer.split()) <= LIMIT, feedback="Keep it short.")


graph = create_reflexion_agent("openai:stand-in", evaluator=all_of(is_short, judge("It is right.")), max_trials=2)
"""

BENCHMARKS = {
    "bench-built-in": ["--model", "openai:stand-in", "--max-trials", "2"],
    "bench-agent": ["--agent", "agent.py:graph"],
}

LESSONS = {
    "Question 1?": "When a question is numbered, read its number first.",
    "What is six times seven?": "When multiplying, check the product by adding.",
}
THREAD = {"configurable": {"thread_id": "1"}}


def student(request):
    """Answers rightly only after a reflection. The reply depends on nothing but the request."""
    number = re.search(r"Question (\d+)\?", request)[1]
    if "You are its judge" in request:
        return "1. PASS: It is." if f"right{number}" in request else "1. FAIL: It is a guess."
    if "You study a failed attempt" in request:
        return "I guessed, and must think harder."
    return f"Answer: right{number}" if "think harder" in request else f"Answer: guess{number}"


def bench_arguments(name):
    strategies = ["--strategies", "single,feedback,reflexion", "--concurrency", "1"]
    return ["bench", "tasks.csv", "--out", "out", "--json", *strategies, *BENCHMARKS[name]]


def refunding_agent(model, connection, ledger):
    def refund(order: str) -> str:
        """Pay an order's price back, and return the number of the receipt."""
        ledger.append(order)
        return f"R-{len(ledger)}"

    def quotes_the_receipt(submission):
        return rg.Evaluation("R-1" in submission.answer, feedback="Quote the receipt.")

    middleware = rg.ReflexionMiddleware(rg.all_of(quotes_the_receipt, rg.judge()))
    return create_agent(model, [refund], middleware=[middleware], checkpointer=SqliteSaver(connection))


def calls_refund(order):
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    call = {"name": "refund", "args": {"order": order}, "id": f"call-{order}"}
    return AIMessage("", tool_calls=[call], usage_metadata=usage)


FIRST_TRIAL = [calls_refund("A1"), "It is paid.", "I left the receipt out."]
ANSWER, VERDICT = "It is paid: R-1.", "1. PASS: It is right."

# By name: the replies before the turn stopped, `invoke`'s arguments, and the replies that finish it.
TURNS = {
    "between-trials": (
        FIRST_TRIAL,
        {"interrupt_after": ["ReflexionMiddleware.after_agent"]},
        [ANSWER, VERDICT],
    ),
    "in-the-reflector": (FIRST_TRIAL[:2], {}, [FIRST_TRIAL[2], ANSWER, VERDICT]),
    "in-the-retry": (FIRST_TRIAL, {}, [ANSWER, VERDICT]),
    "after-a-tool-call-of-the-retry": ([*FIRST_TRIAL, calls_refund("B2")], {}, [ANSWER, VERDICT]),
    "in-the-judge-of-the-retry": ([*FIRST_TRIAL, ANSWER], {}, [VERDICT]),
}


def dump(connection, path):
    path.write_bytes(gzip.compress("\n".join(connection.iterdump()).encode(), mtime=0))


@contextmanager
def scratch_folder_and_provider():
    with tempfile.TemporaryDirectory() as folder, chdir(folder), Provider() as provider:
        os.environ.update(OPENAI_BASE_URL=provider.url, OPENAI_API_KEY="none", REFLEXION_HOME=folder)
        yield provider


def store_benchmark(name, target):
    """Stop it at the last trial of its second task, and note which requests the release then still made."""
    with scratch_folder_and_provider() as provider:
        Path("tasks.csv").write_text(TASKS)
        Path("agent.py").write_text(AGENT)

        def fails_in_the_second_task(request):
            tasks = {re.search(r"Question \d+", each)[0] for each in provider.requests}
            if len(tasks) == 2 and "think harder" in request:
                return failure(401, "the key has expired")
            return student(request)

        provider.replies = fails_in_the_second_task
        assert main(bench_arguments(name)) == 3
        shutil.copytree("out", target / "out", ignore=shutil.ignore_patterns("checkpoints", "*.lock", ".*"))
        with closing(sqlite3.connect("out/checkpoints/runs.sqlite")) as connection:
            dump(connection, target / "runs.sql.gz")
        provider.replies = student
        provider.requests.clear()
        assert main(bench_arguments(name)) == 0
        (target / "remaining.json").write_text(json.dumps(provider.requests, indent=2))


def store_turn(name, path):
    before, arguments, _ = TURNS[name]
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        agent = refunding_agent(ScriptedModel([*before, TimeoutError()]), connection, [])
        with suppress(TimeoutError):
            agent.invoke({"messages": "Refund order A1."}, THREAD, durability="sync", **arguments)
        dump(connection, path)


def store_lessons(path):
    """Two lessons that runs taught, of which one was used since, and one that was added and retired."""
    with scratch_folder_and_provider() as provider:
        ask = ["--expect", "42", "--lessons", "sums", "--withhold", "0", *provider.flags]
        for question, lesson in LESSONS.items():
            provider.replies = ["Answer: 41", "I counted one too few.", "Answer: 42", lesson]
            assert main(["ask", question, *ask]) == 0
        provider.replies = ["Answer: 42", "none"]
        assert main(["ask", "What is seven times six?", *ask]) == 0
        assert main(["lessons", "add", "When in doubt, guess.", "--lessons", "sums"]) == 0
        assert main(["lessons", "export", "-o", "lessons.yaml", "--lessons", "sums"]) == 0
        for lesson in yaml.safe_load(Path("lessons.yaml").read_text())["lessons"]:
            if "guess" in lesson["text"]:
                assert main(["lessons", "edit", lesson["id"], "--retire", "--lessons", "sums"]) == 0
        with closing(sqlite3.connect("reflexion.sqlite")) as connection:
            dump(connection, path)
        with path.with_name("lesson-store.json").open("w") as file, redirect_stdout(file):
            assert main(["lessons", "list", "--json", "--lessons", "sums"]) == 0


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    for name in BENCHMARKS:
        store_benchmark(name, folder / name)
    (folder / "turns").mkdir()
    for name in TURNS:
        store_turn(name, folder / f"turns/{name}.sql.gz")
    store_lessons(folder / "lesson-store.sql.gz")
