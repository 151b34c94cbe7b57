"""ReAct (Yao et al. 2022) in plain text: think, use a tool, read the result, until `Finish`."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import ensure_config, merge_configs
from langchain_core.tools import BaseTool, ToolException
from langchain_core.tools import tool as as_tool
from pydantic import ValidationError

from reflexion_graph.engine.messages.layout import cued, step_messages
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.engine.models.saved_calls import saved
from reflexion_graph.engine.runtime.driver import blocking, either
from reflexion_graph.engine.text import clip, storable
from reflexion_graph.engine.text.actions import read_move
from reflexion_graph.engine.tools.results import FOR_A_MODEL
from reflexion_graph.prompts import render
from reflexion_graph.roles import Request, Step
from reflexion_graph.tasks.questions.documents import (
    Documents,
    Source,
    by_name,
    library_of,
    retrieve,
    source_for,
)
from reflexion_graph.tasks.questions.library import SHORTLIST, Library, Passage, listed, sentences

RESULT_LIMIT = 8_000  # Characters of one result that the model sees. A longer one loses its middle.


@dataclass
class Browsing:
    """One attempt's place in the documents. `read` is every passage that it has been shown."""

    source: Source
    request: Request
    read: list[Passage] = field(default_factory=list)
    _open: dict[str, str] = field(default_factory=dict)
    _looked_up: dict[str, int] = field(default_factory=dict)

    async def search(self, query: str) -> str:
        """A library's best unread passage and the names of the next best, or a retriever's unread results."""
        source = self.source
        if isinstance(source, Library):
            found = await blocking(lambda: source.search(query, SHORTLIST))
        else:
            found = await retrieve(source, query)
        if not found:
            return render(self.request, "search_empty")

        unread = [each for each in found if each not in self.read]
        if isinstance(source, Library):
            shown = unread[:1]
            self._open = {name: source.texts[name] for name, _ in [found[0], *shown]}
        else:
            shown, self._open = unread, by_name(found)
        self._looked_up = {}
        self.read += shown
        if not shown:
            return render(self.request, "search_all_read")
        others = "; ".join([name for name in dict(unread) if name not in self._open][:3])
        lines = [
            "" if found[0] in shown else render(self.request, "search_best_read", document=found[0][0]),
            listed(shown),
            render(self.request, "search_others", names=others) if others else "",
        ]
        return "\n".join(filter(None, lines))

    async def lookup(self, word: str) -> str:
        """The next sentence with this word, in what the last search found."""
        word = word.strip().casefold()
        matches = await blocking(lambda: self._sentences_with(word))
        number = self._looked_up.get(word, 0) + 1
        self._looked_up[word] = number
        if number > len(matches):
            return render(self.request, "lookup_empty")
        name, sentence = matches[number - 1]
        self.read.append((name, sentence))
        return f"[{name}, {number} of {len(matches)}] {sentence}"

    def _sentences_with(self, word: str) -> list[Passage]:
        return [
            (name, each)
            for name, text in self._open.items()
            for each in sentences(text)
            if word in each.casefold()
        ]


@dataclass
class Inquiry:
    """What one attempt did. If `answer` is `None`, `problem` names the prompt that says why."""

    steps: list[Step] = field(default_factory=list)
    read: list[Passage] = field(default_factory=list)
    results: list[str] = field(default_factory=list)  # Each action that worked, with its result.
    answer: str | None = None
    problem: str = "out_of_steps"


@dataclass(frozen=True)
class Toolbox:
    """The actions that `react` and `critic` offer, and the loop that takes them."""

    tools: dict[str, BaseTool]
    source: Source | None
    max_steps: int

    @classmethod
    def of(
        cls, tools: Sequence[BaseTool | Callable[..., Any]], documents: Documents | None, max_steps: int
    ) -> "Toolbox":
        if max_steps < 1:
            raise ValueError(f"max_steps must be at least 1, not {max_steps}.")
        made = [each if isinstance(each, BaseTool) else as_tool(each) for each in tools]
        return cls({each.name: each for each in made}, library_of(documents), max_steps)

    async def inquire(
        self,
        request: Request,
        opening: Callable[[str], list[BaseMessage]],
        objection: Callable[[str, str], str] = lambda answer, reply: "",
        reminder: str = "",
    ) -> Inquiry:
        """Take steps until `Finish`.

        `opening` makes the first messages from the list of actions. `objection` may send an answer back,
        once, by returning what is wrong with it. The `reminder` follows each latest observation.
        """
        source = await source_for(request, self.source)
        browsing = None if source is None else Browsing(source, request)
        built_in = {"Search": browsing.search, "Lookup": browsing.lookup} if browsing else {}
        names = list(dict.fromkeys([*built_in, *self.tools, "Finish"]))
        described = [render(request, "react_documents")] if browsing else []
        messages = opening("\n".join([*described, *map(_describe, self.tools.values())]))
        inquiry = Inquiry(read=browsing.read if browsing else [])
        for number in range(1, self.max_steps + 1):
            prompt = {1: "react_first", self.max_steps: "react_last"}.get(number, "react_next")
            cues = reminder if inquiry.steps else "", render(request, prompt, action=names[0])
            conversation = cued([*messages, *step_messages(inquiry.steps, 2 * RESULT_LIMIT)], *cues)
            reply = await ask(request.model, conversation, save_as="think")
            move = read_move(reply["text"], names)
            if reply["problem"] and (not move.name or move.action not in reply["text"]):
                inquiry.problem = reply["problem"]
                break
            if move.name == "Finish":
                observation = objection(move.argument, reply["text"])
                if not observation:
                    inquiry.answer = move.argument
                elif any(step["observation"] == observation for step in inquiry.steps):
                    break
            elif move.name in self.tools:
                observation = await saved("use_tool", partial(_use, self.tools[move.name], move.argument))
            elif move.name in built_in:
                observation = clip(await built_in[move.name](_only_value(move.argument)), RESULT_LIMIT)
            else:
                observation = render(request, "unknown_action", actions=", ".join(f"{n}[...]" for n in names))
            if move.name in (*self.tools, *built_in) and not observation.startswith("Error: "):
                inquiry.results.append(f"{move.action}\n{observation}")
            inquiry.steps.append(Step(thought=move.thought, action=move.action, observation=observation))
            if inquiry.answer is not None:
                break
        notice = f"{render(request, 'earlier_result')}\n"  # It was for the model, and not for an evaluator.
        for step in inquiry.steps:
            step["observation"] = step["observation"].removeprefix(notice)
        inquiry.results = [result.replace(notice, "", 1) for result in inquiry.results]
        return inquiry


def _describe(tool: BaseTool) -> str:
    kinds = {name: schema.get("type", "value") for name, schema in tool.args.items()}
    form = json.dumps(kinds) if len(kinds) > 1 else "".join(kinds)
    return f"{tool.name}[{form}]: {' '.join(tool.description.split())}"


def _as_json(argument: str) -> Any:
    try:
        return json.loads(argument)
    except (ValueError, RecursionError):
        return None


def _only_value(argument: str) -> str:
    """`x` from `{"query": "x"}`, which models write out of habit."""
    given = _as_json(argument)
    return str(*given.values()) if isinstance(given, dict) and len(given) == 1 else argument


async def _use(tool: BaseTool, argument: str) -> str:
    """Bad arguments and a `ToolException` are for the model to read. Any other error is an error."""
    given = _as_json(argument)
    if not (isinstance(given, dict) and set(given) <= set(tool.args)):
        value = given if isinstance(given, list | dict) else argument
        given = {
            name: argument if schema.get("type") == "string" else value
            for name, schema in list(tool.args.items())[:1]
        }
    config = merge_configs(ensure_config(), {"metadata": {FOR_A_MODEL: tool.name}})
    try:
        result = await either(lambda: tool.invoke(given, config), lambda: tool.ainvoke(given, config))
    except (ToolException, ValidationError) as error:
        result = f"Error: {error}"
    return storable(clip(str(result), RESULT_LIMIT))
