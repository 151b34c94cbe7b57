"""Results, paused runs and a playbook. Run with release 0.2.0, this stores them in one archive.

PYTHONPATH=RELEASE:tests python -m formats.second_release tests/formats/0.2.0.tar.xz
"""

import json
import sqlite3
import sys
import tarfile
from contextlib import closing
from pathlib import Path

from formats import unfinished_work as work
from langgraph.checkpoint.sqlite import SqliteSaver
from servers import failure

import reflexion_graph as rg
from reflexion_graph.cli import main
from reflexion_graph.testing import ScriptedModel

RULE = "Write every queue in capitals."
AGENT = """
from reflexion_graph import all_of, create_reflexion_agent, judge


def is_short(submission):
    return len(submission.answer) < 20


graph = create_reflexion_agent("openai:fake", evaluator=is_short, max_trials=1)
judged = all_of(is_short, judge("It is in capitals."))
"""
SIDES = ["train"] * 4 + ["validation"] * 2 + ["test"] * 6
TASKS = "prompt,answer,split\n" + "".join(
    f"Route ticket {n}.,PAID-UP,{side}\n" for n, side in enumerate(SIDES)
)
LABELS = "prompt,answer,label\n" + "".join(f"Route ticket {n}.,PAID-UP,{n < 2}\n" for n in range(4))
FILES = {"agent.py": AGENT, "tasks.csv": TASKS, "labels.csv": LABELS, "rule.md": RULE}

ON_THE_AGENT = ["tasks.csv", "--agent", "agent.py:graph"]
COMMANDS = {
    "bench": ["bench", *ON_THE_AGENT, "--limit", "3", "--max-trials", "2", "--strategies", "single,retry"],
    "compare": ["compare", *ON_THE_AGENT, "--limit", "3", "--playbook", "rule.md"],
    "learn": ["learn", *ON_THE_AGENT, "--methods", "rules", "--rounds", "1"],
    "audit": ["audit", "labels.csv", "--evaluator", "agent.py:judged", "--model", "openai:fake"],
}


def desk(request):
    """Routes a ticket rightly only with the rule."""
    if "playbook: short rules" in request:
        return RULE
    if "You are its judge" in request:
        return "1. PASS: It is."
    return "PAID-UP" if RULE in request else "billing"


def arguments(command, out):
    return [*COMMANDS[command], "--out", out, "--json", "--concurrency", "1"]


def is_42(submission):
    return submission.answer == "42"


def loop(model, connection):
    return rg.create_reflexion_agent(model, evaluator=is_42, checkpointer=SqliteSaver(connection))


def store_folders(provider):
    """Each command's folder when it is finished, and when it was stopped at its third request."""
    requests = {}
    for command in COMMANDS:
        provider.replies = desk
        provider.requests.clear()
        assert main(arguments(command, f"{command}-finished")) == 0
        requests[command] = len(provider.requests)
        provider.requests.clear()
        provider.replies = lambda text: desk(text) if len(provider.requests) < 3 else failure(401, "expired")
        assert main(arguments(command, f"{command}-unfinished")) == 3
    Path("requests.json").write_text(json.dumps(requests))


def store_pauses():
    with closing(sqlite3.connect("loop.sqlite", check_same_thread=False)) as connection:
        agent = loop(ScriptedModel(["41", "I counted one too few."]), connection)
        agent.invoke({"task": "Six times seven?"}, work.THREAD, interrupt_after=["reflector"])
    with closing(sqlite3.connect("turn.sqlite", check_same_thread=False)) as connection:
        before, pause, _ = work.TURNS["between-trials"]
        agent = work.refunding_agent(ScriptedModel(before), connection, [])
        agent.invoke({"messages": "Refund order A1."}, work.THREAD, **pause)


def without_owner(member):
    if member.name.endswith((".html", "lock", "__pycache__", *FILES)):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with work.scratch_folder_and_provider() as provider:
        for name, text in FILES.items():
            Path(name).write_text(text)
        store_folders(provider)
        store_pauses()
        with tarfile.open(target, "w:xz") as archive:
            archive.add(".", filter=without_owner)
