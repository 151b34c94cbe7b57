"""Training data from runs, in the chat forms that TRL and OpenAI's fine-tuning read."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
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

from reflexion_graph.experiments.kinds import CODE
from reflexion_graph.messages.layout import (
    actor_messages,
    attempt_text,
    numbered,
    paragraphs,
    step_messages,
)
from reflexion_graph.models.replies import ask
from reflexion_graph.prompts import render
from reflexion_graph.roles import Brief, Step, Task, Trial

Example: TypeAlias = dict[str, Any]

LABELLED_FORMATS = ("planner", "grounder")

_SUBGOAL = re.compile(
    r"^\W*(?:steps? )?(\d{1,3})(?: ?(?:-|to) ?(\d{1,3}))?\**[:.)]\** *(\S.*)", re.I | re.MULTILINE
)


@dataclass(frozen=True)
class ScoredRun:
    """`truth` says of each trial whether it was right, and is `None` where only a model vouches for it."""

    task_id: str
    task: Task
    kind: str
    trials: list[Trial]
    truth: list[bool | None]


@dataclass
class Exporter:
    format: str
    target: str
    model: BaseChatModel
    left_out: Counter[str] = field(default_factory=Counter)
    _seen: set[bytes] = field(default_factory=set)

    async def examples(self, run: ScoredRun) -> list[Example]:
        """The run's examples that are new. Every run without any is counted in `left_out`."""
        good = next((trial for trial, right in zip(run.trials, run.truth, strict=True) if right), None)
        bad = [
            trial
            for trial, right in zip(run.trials, run.truth, strict=True)
            if right is False and not trial["error"]
        ]
        brief = Brief(task=run.task, model=self.model)
        if good is None:
            return self._none("no verified success")
        if self.format == "sft":
            made = [_chat(*_request(brief, run), AIMessage(_reply(good, run)))]
        elif self.format in ("reflector", "preference"):
            made = list(
                self._contrasts(brief, run, good, [each for each in bad if each["answer"] != good["answer"]])
            )
            if not made:
                return self._none("no failed attempt to set against the success")
        elif not good["steps"]:
            return self._none("no steps")
        elif self.format == "trajectory":
            made = [_chat(*_conversation(brief, good))]
        elif not self._is_new([run.task, good["steps"]]):  # Before a call is spent on it.
            return self._none("duplicate")
        elif not (made := await self._subgoals(brief, good)):
            return self._none("the model's subgoals did not cover the steps")
        fresh = [each for each in made if self._is_new(each)]
        self.left_out["duplicate"] += len(made) - len(fresh)
        return fresh

    def _none(self, reason: str) -> list[Example]:
        self.left_out[reason] += 1
        return []

    def _is_new(self, value: object) -> bool:
        known = len(self._seen)
        self._seen.add(hashlib.sha256(json.dumps(value).encode()).digest())
        return len(self._seen) > known

    def _contrasts(self, brief: Brief, run: ScoredRun, good: Trial, bad: list[Trial]) -> Iterator[Example]:
        chosen = AIMessage(_reply(good, run))
        for trial in bad:
            if self.format == "reflector":
                if trial["passed"] is False:
                    yield _chat(*_request(replace(brief, previous=trial), run), chosen)
                continue
            prompt = _plain(_request(brief, run))
            better, worse = _plain([chosen]), _plain([AIMessage(_reply(trial, run))])
            if self.target == "openai":
                yield {
                    "input": {"messages": prompt},
                    "preferred_output": better,
                    "non_preferred_output": worse,
                }
            else:
                yield {"prompt": prompt, "chosen": better, "rejected": worse}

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
        if [at for _, span in groups for at in span] != list(range(len(steps))) or not all(
            span for _, span in groups
        ):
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


def held_out(task_ids: Iterable[str], share: float) -> set[str]:
    """The same tasks for every format, so that no task is both trained and validated on."""
    ordered = sorted(set(task_ids), key=lambda task_id: hashlib.sha256(task_id.encode()).digest())
    return set(ordered[: int(len(ordered) * share)])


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


def _request(brief: Brief, run: ScoredRun) -> list[BaseMessage]:
    """The actor's request, with no reflection in it."""
    instructions = render(brief, "code", language=run.kind) if run.kind in CODE else ""
    return actor_messages(brief, instructions, _material(brief))


def _reply(trial: Trial, run: ScoredRun) -> str:
    return (
        f"```{run.kind}\n{trial['answer']}\n```"
        if run.kind in CODE
        else trial["answer"] or attempt_text(trial)
    )


def _opened(brief: Brief, trial: Trial) -> tuple[str, list[Step]]:
    """The task with what the actor saw first, and its steps. A chain of thought is one `Finish` step."""
    prompt, (first, *rest) = brief.task["prompt"], trial["steps"]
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
        *convert_to_messages([(turn["role"], turn["content"]) for turn in brief.task["history"]]),
        HumanMessage(task),
        *step_messages(steps)[:-1],
    ]
