"""A run that an error stopped inside each built-in role. Run with a release, this stores them as a fixture."""

import gzip
import sqlite3
import sys
from contextlib import suppress
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver

import reflexion_graph as rg
from reflexion_graph.testing import ScriptedModel

DOCUMENTS = {"bridge": "The bridge opened in 1932."}


class Door:
    """A game of two steps."""

    won = False

    def reset(self):
        return "A locked door."

    def step(self, action):
        self.won = action == "open"
        return "It opens." if self.won else "It is unlocked.", self.won


def is_42(submission):
    return submission.answer == "42"


# By name: the factory's arguments, the replies before the error, and those that finish the run.
CASES = {
    "actor": (lambda: {"evaluator": is_42}, ["41", "I counted one too few."], ["42"]),
    "reflector": (lambda: {"evaluator": is_42}, ["41"], ["I counted one too few.", "42"]),
    "summary": (
        lambda: {"evaluator": is_42, "summarize": True, "max_reflections": 1},
        ["40", "I counted two too few.", "41", "I counted one too few."],
        ["Count all of them.", "42"],
    ),
    "react": (
        lambda: {"actor": rg.react(documents=DOCUMENTS), "evaluator": is_42},
        ["Action: Search[bridge]"],
        ["Action: Finish[42]"],
    ),
    "judge": (lambda: {"evaluator": rg.judge()}, ["42", "Hard to say."], ["1. PASS: It is right."]),
    "critic": (
        lambda: {"evaluator": rg.critic(documents=DOCUMENTS)},
        ["1932", "Action: Search[bridge]"],
        ["Action: Finish[PASS: The document says so.]"],
    ),
    "all_of": (lambda: {"evaluator": rg.all_of(is_42, rg.judge())}, ["42"], ["1. PASS: It is right."]),
    "code": (
        lambda: {"actor": rg.write_code(), "evaluator": rg.code_tests(unconfined=True)},
        ["def one(): return 2", "assert one() == 1"],
        ["I returned the wrong number.", "def one(): return 1"],
    ),
    "play": (
        lambda: {"actor": rg.play(Door), "evaluator": rg.episode_heuristic()},
        ["Action: unlock"],
        ["Action: open"],
    ),
    "plan": (
        lambda: {"actor": rg.adaplanner(Door), "evaluator": rg.episode_heuristic()},
        ["1. unlock => unlocked"],
        ["1. open => opens"],
    ),
    "human": (lambda: {"evaluator": rg.human()}, ["42"], []),
}


def agent_for(name, replies, connection):
    model = ScriptedModel(replies)
    return rg.create_reflexion_agent(model, checkpointer=SqliteSaver(connection), **CASES[name][0]())


def thread(name):
    return {"configurable": {"thread_id": name}}


if __name__ == "__main__":
    database = sqlite3.connect(":memory:", check_same_thread=False)
    for name, (_, before, _) in CASES.items():
        with suppress(TimeoutError):
            agent_for(name, [*before, TimeoutError()], database).invoke({"task": "Do it."}, thread(name))
    Path(sys.argv[1]).write_bytes(gzip.compress("\n".join(database.iterdump()).encode()))
