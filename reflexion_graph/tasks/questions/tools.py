"""ReAct (Yao et al. 2022) in plain text: think, use a tool, read the result, until `Finish`."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool, ToolException
from langchain_core.tools import tool as as_tool
from pydantic import ValidationError

from reflexion_graph.prompts import render
from reflexion_graph.prompts.layout import OBSERVATION_LIMIT, cued, step_messages
from reflexion_graph.roles import Request, Step
from reflexion_graph.runtime.driver import blocking, either
from reflexion_graph.runtime.meter import saved
from reflexion_graph.runtime.replies import ask
from reflexion_graph.tasks.questions.documents import Documents, Library, Reader, library_in, library_of
from reflexion_graph.text import clip, storable
from reflexion_graph.text.actions import read_move


@dataclass
class Inquiry:
    """`answer` is `None` if the steps ran out, or if `problem` names what was wrong with a reply."""

    steps: list[Step] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    tools_used: int = 0
    answer: str | None = None
    problem: str = "out_of_steps"


@dataclass(frozen=True)
class Toolbox:
    tools: dict[str, BaseTool]
    library: Library | None
    max_steps: int

    @classmethod
    def of(
        cls, tools: Sequence[BaseTool | Callable[..., Any]], documents: Documents | None, max_steps: int
    ) -> "Toolbox":
        if max_steps < 1:
            raise ValueError(f"max_steps must be at least 1, not {max_steps}.")
        made = [each if isinstance(each, BaseTool) else as_tool(each) for each in tools]
        return cls({each.name: each for each in made}, library_of(documents), max_steps)

    async def inquire(self, request: Request, opening: Callable[[str], list[BaseMessage]]) -> Inquiry:
        """`opening` makes the first messages from the list of actions."""
        library = self.library or await blocking(lambda: library_in(request))
        reader = Reader(library, request) if library else None
        built_in = {"Search": reader.search, "Lookup": reader.lookup} if reader else {}
        names = list(dict.fromkeys([*built_in, *self.tools, "Finish"]))
        described = [render(request, "react_documents")] * bool(reader) + [
            *map(_describe, self.tools.values())
        ]
        messages = opening("\n".join(described))
        inquiry = Inquiry(sources=reader.sources if reader else [])
        for _ in range(self.max_steps):
            cue = render(request, "react_next" if inquiry.steps else "react_first", action=names[0])
            reply = await ask(
                request.model, cued([*messages, *step_messages(inquiry.steps)], cue), save_as="think"
            )
            move = read_move(reply["text"], names)
            if reply["problem"] and (not move.name or move.action not in reply["text"]):
                inquiry.problem = reply["problem"]
                break
            if move.name == "Finish":
                inquiry.answer, observation = move.argument, ""
            elif move.name in self.tools:
                observation = await saved("use_tool", partial(_use, self.tools[move.name], move.argument))
            elif move.name in built_in:
                observation = await blocking(partial(built_in[move.name], move.argument))
            else:
                observation = render(request, "unknown_action", actions=", ".join(f"{n}[...]" for n in names))
            inquiry.tools_used += move.name in (*self.tools, *built_in)
            inquiry.steps.append(Step(thought=move.thought, action=move.action, observation=observation))
            if inquiry.answer is not None:
                break
        return inquiry


def _describe(tool: BaseTool) -> str:
    kinds = {name: schema.get("type", "value") for name, schema in tool.args.items()}
    form = json.dumps(kinds) if len(kinds) > 1 else "".join(kinds)
    return f"{tool.name}[{form}]: {' '.join(tool.description.split())}"


async def _use(tool: BaseTool, argument: str) -> str:
    """Bad arguments and a `ToolException` are the model's to read. Any other error is a fault."""
    try:
        given = json.loads(argument)
    except ValueError:
        given = None
    if not (isinstance(given, dict) and set(given) <= set(tool.args)):
        value = given if isinstance(given, list | dict) else argument
        given = {
            name: argument if schema.get("type") == "string" else value
            for name, schema in list(tool.args.items())[:1]
        }
    try:
        result = await either(lambda: tool.invoke(given), lambda: tool.ainvoke(given))
    except (ToolException, ValidationError) as error:
        result = f"Error: {error}"
    return storable(clip(str(result), OBSERVATION_LIMIT))
