"""How often `ask` finds the paragraphs that HotpotQA marks as supporting. No model is involved.

It reads what the actor is shown, so it runs against any release: put that on PYTHONPATH.
"""

import argparse
import json
import random
import re
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from reflexion_graph import chain_of_thought, create_reflexion_agent, exact_match, react
from reflexion_graph.testing import ScriptedModel

Spell: TypeAlias = Callable[[str], str]
Finder: TypeAlias = Callable[[Mapping[str, str]], Callable[[str], str]]

# First letters of alphabets to respell the English in. This tests the splitting, and not the language.
HAN, HANGUL, THAI, CYRILLIC = 0x4E00, 0xAC00, 0x0E01, 0x0430


def respelt(text: str, first: int, letters: int, space: str) -> str:
    """Each word as a few letters of another script, always the same ones."""

    def word(english: str) -> str:
        chance = random.Random(english)
        length = chance.randint(2, 3) if letters > 100 else chance.randint(4, 6)
        return "".join(chr(first + chance.randrange(letters)) for _ in range(length))

    return space.join(map(word, re.findall(r"\w+", text.lower())))


SCRIPTS: dict[str, Spell] = {
    "English": str,
    "Chinese characters": lambda text: respelt(text, HAN, 3000, ""),
    "Hangul": lambda text: respelt(text, HANGUL, 1000, " "),
    "Thai letters": lambda text: respelt(text, THAI, 46, ""),
    "Cyrillic": lambda text: respelt(text, CYRILLIC, 32, " "),
}


def searcher(documents: Mapping[str, str]) -> Callable[[str], str]:
    """What ReAct's `Search` shows for a query."""
    actor = react(documents=documents)

    def search(query: str) -> str:
        model = ScriptedModel([f"Search[{query}]", "Finish[x]"])
        agent = create_reflexion_agent(model, actor=actor, evaluator=exact_match())
        result = agent.invoke({"task": {"prompt": "Search.", "reference": "x"}})
        return str(result["trials"][0]["steps"][0]["observation"])

    return search


def reader(documents: Mapping[str, str]) -> Callable[[str], str]:
    """What chain of thought is shown with a question."""
    actor = chain_of_thought(documents)

    def read(question: str) -> str:
        model = ScriptedModel(["Answer: x"])
        agent = create_reflexion_agent(model, actor=actor, evaluator=exact_match())
        agent.invoke({"task": {"prompt": question, "reference": "x"}})
        return model.requests[0]

    return read


def recall(questions: list[dict[str, Any]], spell: Spell, finder: Finder, *, pooled: bool) -> float:
    """The mean fraction of a question's supporting paragraphs that the actor is shown."""
    paragraphs = [
        {spell(title): spell("".join(sentences)) for title, sentences in each["context"]}
        for each in questions
    ]
    everything = finder({name: text for own in paragraphs for name, text in own.items()}) if pooled else None
    found = []
    for question, own in zip(questions, paragraphs, strict=True):
        shown = (everything or finder(own))(spell(question["question"]))
        supporting = {spell(title) for title, _ in question["supporting_facts"]}
        found.append(statistics.mean(f"[{name}]" in shown for name in supporting))
    return statistics.mean(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path, help="hotpotqa-distractor-100.json")
    questions = json.loads(parser.parse_args().questions.read_bytes())
    for script, spell in SCRIPTS.items():
        own, pooled = (recall(questions, spell, searcher, pooled=each) for each in (False, True))
        context = recall(questions, spell, reader, pooled=True)
        print(
            f"{script}: one Search shows {own:.1%} from a question's own paragraphs and {pooled:.1%} from "
            f"all; chain of thought is shown {context:.1%} from all",
            flush=True,
        )
