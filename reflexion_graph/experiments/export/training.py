"""Training data from runs, in the chat forms that TRL and OpenAI's fine-tuning read."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    convert_to_messages,
    convert_to_openai_messages,
)

from reflexion_graph.engine.messages.conversation import whole_history
from reflexion_graph.engine.messages.layout import (
    actor_messages,
    attempt_text,
    experience,
    numbered,
    paragraphs,
    step_messages,
)
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.experiments.datasets.messages import messages_in
from reflexion_graph.experiments.export.sources import ScoredRun
from reflexion_graph.experiments.export.tool_calls import (
    calls_tools,
    tool_messages,
    tool_schemas,
    with_arguments_for,
)
from reflexion_graph.experiments.kinds import CODE
from reflexion_graph.prompts import render
from reflexion_graph.roles import Brief, Step, Trial

Example: TypeAlias = dict[str, Any]

LABELLED_FORMATS = ("planner", "grounder")

_SUBGOAL = re.compile(
    r"^\W*(?:steps? )?(\d{1,3})(?: ?(?:-|to) ?(\d{1,3}))?\**[:.)]\** *(\S.*)", re.I | re.MULTILINE
)


@dataclass
class Exporter:
    """Makes the examples of one `format`, for the `target` "trl" or "openai". `model` names subgoals."""

    format: str
    target: str
    model: BaseChatModel
    left_out: Counter[str] = field(default_factory=Counter)
    lacking: set[str] = field(default_factory=set)  # What was not recorded of a tool agent.
    _seen: set[bytes] = field(default_factory=set)

    async def examples(self, run: ScoredRun) -> list[Example]:
        """The run's examples that are new. Every run without any is counted in `left_out`."""
        scored = list(zip(run.trials, run.truth, strict=True))
        good = next((trial for trial, right in scored if right), None)
        if good is None:
            return self._leave_out("no verified success")
        brief = Brief(task=run.task, model=self.model)
        if self.format == "sft":
            made = [self._example(brief, run, good)]
        elif self.format in ("reflector", "preference"):
            bad = [trial for trial, right in scored if right is False and _differs(trial, good)]
            if self.format == "preference" and self.target == "openai" and any(map(calls_tools, run.trials)):
                return self._leave_out("OpenAI's preference format has one reply, and no room for tool calls")
            if not (made := self._contrasts(brief, run, good, bad)):
                return self._leave_out("no failed attempt to set against the success")
        elif not good["steps"]:
            return self._leave_out("no steps")
        elif self.format == "trajectory":
            made = [_chat(*_conversation(brief, good))]
        elif not self._is_new([run.task, good["steps"]]):  # Before a call is spent on it.
            return self._leave_out("duplicate")
        elif not (made := await self._subgoals(brief, good)):
            return self._leave_out("the model's subgoals did not cover the steps")
        fresh = [each for each in made if self._is_new(each)]
        self.left_out["duplicate"] += len(made) - len(fresh)
        return fresh

    def _leave_out(self, reason: str) -> list[Example]:
        self.left_out[reason] += 1
        return []

    def _is_new(self, value: object) -> bool:
        digest = hashlib.sha256(json.dumps(value).encode()).digest()
        is_new = digest not in self._seen
        self._seen.add(digest)
        return is_new

    def _example(self, brief: Brief, run: ScoredRun, good: Trial) -> Example:
        return {"messages": [*_request(brief, run, self.target), *self._replies(good, run)], **_tools(run)}

    def _contrasts(self, brief: Brief, run: ScoredRun, good: Trial, bad: list[Trial]) -> list[Example]:
        if self.format == "reflector":  # It needs the feedback, which only a failed trial has.
            failed = [trial for trial in bad if trial["passed"] is False]
            return [self._example(replace(brief, previous=trial), run, good) for trial in failed]
        prompt, better = _request(brief, run, self.target), self._replies(good, run)
        worse = [self._replies(trial, run) for trial in bad]
        if self.target == "openai":
            given = {"messages": prompt, **_tools(run)}
            return [
                {"input": given, "preferred_output": better, "non_preferred_output": each} for each in worse
            ]
        return [{"prompt": prompt, "chosen": better, "rejected": each, **_tools(run)} for each in worse]

    def _replies(self, trial: Trial, run: ScoredRun) -> list[dict[str, Any]]:
        """All that followed the request. Without its tool calls, an answer would teach a model to invent."""
        if calls_tools(trial):
            if run.request is None:
                self.lacking.add("system prompt")
            if not _tools(run):
                self.lacking.add("tools' schemas")
            last_word = [AIMessage(trial["answer"])] if trial["answer"] else []
            return [*tool_messages(trial, target=self.target), *_plain(last_word)]
        if run.kind in CODE:
            return _plain([AIMessage(f"```{run.kind}\n{trial['answer']}\n```")])
        return _plain([AIMessage(trial["answer"] or attempt_text(trial))])

    async def _subgoals(self, brief: Brief, good: Trial) -> list[Example]:
        """LUMOS (Yin et al. 2023): a model groups the steps under subgoals, each step exactly once."""
        task, steps = _opened(brief, good)
        listed = numbered(step["action"] for step in steps)
        request = [
            SystemMessage(render(brief, "subgoals")),
            HumanMessage(render(brief, "subgoals_request", task=task, steps=listed)),
        ]
        groups = [
            (subgoal.strip(), range(int(first) - 1, int(last or first)))
            for first, last, subgoal in _SUBGOAL.findall((await ask(self.model, request))["text"])
        ]
        covered = [at for _, span in groups for at in span]
        if covered != list(range(len(steps))) or not all(span for _, span in groups):
            return []
        messages: list[BaseMessage] = [SystemMessage(render(brief, self.format))]
        told = task
        for subgoal, span in groups:
            actions = "\n".join(steps[at]["action"] for at in span)
            if self.format == "planner":
                messages += [HumanMessage(told), AIMessage(subgoal)]
            else:
                messages += [
                    HumanMessage(paragraphs(told, render(brief, "subgoal", subgoal=subgoal))),
                    AIMessage(actions),
                ]
            told = step_messages([steps[span[-1]]])[1].text
        # OpenAI's fine-tuning has no place for a mark; the summary of the export carries it there.
        return [_chat(*messages) | ({"label_source": "model-labelled"} if self.target == "trl" else {})]


def _differs(trial: Trial, good: Trial) -> bool:
    """Whether a wrong trial shows something to avoid. A tool agent can say the same and do otherwise."""
    if trial["error"]:
        return False
    return trial["answer"] != good["answer"] or (calls_tools(good) and trial["steps"] != good["steps"])


def _tools(run: ScoredRun) -> Example:
    schemas = tool_schemas(run.request)
    return {"tools": schemas} if schemas else {}


def _plain(messages: Iterable[BaseMessage]) -> list[dict[str, Any]]:
    return convert_to_openai_messages(list(messages))


def _chat(*messages: BaseMessage) -> Example:
    return {"messages": _plain(messages)}


def _material(brief: Brief) -> str:
    data = brief.task["data"]
    documents = data.get("documents") if isinstance(data.get("documents"), dict) else {}
    passages = "\n\n".join(f"[{name}] {text}" for name, text in (documents or {}).items())
    return paragraphs(
        render(brief, "context", passages=passages) if passages else "",
        render(brief, "code_tests", tests=str(data["tests"]).strip()) if data.get("tests") else "",
    )


def _request(brief: Brief, run: ScoredRun, target: str) -> list[dict[str, Any]]:
    """The actor's request, with no reflection in it."""
    if run.request is None:
        instructions = render(brief, "code", language=run.kind) if run.kind in CODE else ""
        return _plain(actor_messages(brief, instructions, _material(brief)))
    system = [SystemMessage(run.request["system"])] if run.request["system"] else []
    asked = HumanMessage(paragraphs(brief.task["prompt"], experience(brief)))
    earlier = [
        each for each in messages_in(whole_history(brief)) or [] if not (system and each.type == "system")
    ]
    return with_arguments_for(target, _plain([*system, *earlier, asked]))


def _history(brief: Brief) -> list[BaseMessage]:
    return convert_to_messages([(turn["role"], turn["content"]) for turn in brief.task["history"]])


def _opened(brief: Brief, trial: Trial) -> tuple[str, list[Step]]:
    """The task with what the actor saw first, and its steps. A chain of thought is one `Finish` step."""
    prompt, (first, *rest) = brief.task["prompt"], trial["steps"]
    if calls_tools(trial):  # Its answer is not among its steps.
        return prompt, [
            *trial["steps"],
            Step(thought="", action=f"Finish[{trial['answer']}]", observation=""),
        ]
    if first["action"]:
        return prompt, trial["steps"]
    if rest:
        return paragraphs(prompt, "" if first["observation"] in prompt else first["observation"]), rest
    return paragraphs(prompt, _material(brief)), [{**first, "action": f"Finish[{trial['answer']}]"}]


def _conversation(brief: Brief, trial: Trial) -> list[BaseMessage]:
    """FireAct (Chen et al. 2023): every method's success, as a ReAct conversation that ends on the model."""
    task, steps = _opened(brief, trial)
    return [
        SystemMessage(render(brief, "trajectory")),
        *_history(brief),
        HumanMessage(task),
        *step_messages(steps)[:-1],
    ]
