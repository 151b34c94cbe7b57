"""What a node is handed besides the state: the agent's config, and LangGraph's runtime for this run."""

from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage
from langgraph.runtime import Runtime
from langgraph.types import Overwrite

from reflexion_graph.engine.defaults.actor import answer
from reflexion_graph.engine.defaults.reflector import model_reflector
from reflexion_graph.engine.loop.spending import ErrorKeepingMeter
from reflexion_graph.engine.messages.examples import example_block
from reflexion_graph.engine.models.meter import Meter, current_meter
from reflexion_graph.engine.models.missing import MissingModel
from reflexion_graph.engine.models.prices import Called, require_price
from reflexion_graph.engine.models.replies import check_inputs
from reflexion_graph.engine.records import Assignment
from reflexion_graph.engine.runtime.driver import BuiltinRole
from reflexion_graph.engine.runtime.tracing import label_run, role_labels
from reflexion_graph.engine.settings.config import AgentConfig
from reflexion_graph.engine.settings.context import Settings, apply_context
from reflexion_graph.engine.storage.run_log import step_id
from reflexion_graph.engine.validation.results import as_attempt
from reflexion_graph.engine.validation.structured import InvalidOutput
from reflexion_graph.engine.validation.tasks import media_in, refuse_addresses
from reflexion_graph.memory.playbook import Playbook
from reflexion_graph.memory.split import Split
from reflexion_graph.prompts import render
from reflexion_graph.roles import Brief, Example, Request, Submission, Task, Trial, Usage
from reflexion_graph.state import (
    Pending,
    State,
    Update,
    budget_left,
    escalations,
    has_own_id,
    merge_trials,
    shown_to_actor,
)


@dataclass(frozen=True)
class NodeContext:
    """Builds the roles' inputs, meters their calls, and writes the run's events."""

    config: AgentConfig
    runtime: Runtime[Any]

    def settings(self, so_far: Settings | None = None) -> Settings:
        """The settings `so_far`, by default the factory's, with what the context sets."""
        settings = self.config.settings | (so_far or {})
        enclosing = current_meter.get()
        if enclosing and enclosing.context is self.runtime.context:  # It is meant for the agent around us.
            return settings
        return apply_context(settings, self.runtime.context, self.config.prompts)

    def playbook(self, state: State) -> Playbook | None:
        """The playbook that this run's actor gets."""
        given = self.config.playbook
        return given.playbook_for(state.get("playbook_assignment")) if isinstance(given, Split) else given

    def assignment(self, earlier: Assignment | None, run_id: str | None = None) -> Assignment | None:
        """Draw a playbook for a new run, if several share the traffic. `earlier` is the thread's last draw.

        Without a thread, the draw goes by `run_id`, by default the id of this step.
        """
        if not isinstance(self.config.playbook, Split):
            return None
        step = self.runtime.execution_info
        unit = str(step.thread_id) if step and step.thread_id else run_id or step_id()
        return self.config.playbook.assign(unit, earlier)

    def assigning(self, state: State) -> Update:
        """The update that gives a new run its playbook. Most runs lack that key, and it is left out."""
        earlier = state.get("playbook_assignment")
        assignment = self.assignment(earlier)
        return {"playbook_assignment": assignment} if assignment or earlier else {}

    async def check_models(self, state: State) -> None:
        """A wrong name or a missing price fails now, not after the first trial is paid for."""
        for escalations_so_far in range(len(self.config.stronger_models(state["settings"])) + 1):
            model = await self._model("actor", state, escalations_so_far)
            _check_model(model, state, gets_the_task=self.config.actor is answer)
        model = await self._model("reflector", state)
        _check_model(model, state, gets_the_task=self.config.reflector is model_reflector)

    async def prepare(self, state: State) -> Mapping[str, Any]:
        """Find all that is wrong with a new run before its first model call.

        Returns what the evaluator found out meanwhile, for the task's data.
        """
        if self._served and (content := state.get("content")):
            refuse_addresses(content)
        await self.check_models(state)
        actor, evaluator = self.config.actor, self.config.evaluator
        if isinstance(actor, BuiltinRole) and actor.prepare:
            await actor.prepare(Brief(**await self.request("actor", state)))
        if isinstance(evaluator, BuiltinRole) and evaluator.prepare:
            request, reference = await self.request("evaluator", state), state["task"].get("reference")
            return await evaluator.prepare(Submission(**request, answer="", reference=reference)) or {}
        return {}

    async def retrieve(self, state: State) -> Update:
        """The playbook's examples for this run."""
        playbook = self.playbook(state)
        if playbook and playbook.examples:
            return showing(await playbook.nearest(self.whole_task(state)))
        if self.config.shows_examples and state.get("playbook_assignment"):  # Another playbook has some.
            return showing([])
        return {"retrieved_examples": []} if state.get("retrieved_examples") else {}

    def whole_task(self, state: State) -> Mapping[str, Any]:
        """The task with the conversation before it."""
        return state["task"]

    async def request(self, role: str, state: State) -> dict[str, Any]:
        """The fields of a role's input that are the same in every trial."""
        values: Mapping[str, Any] = state
        given = values["task"]
        task = Task(prompt=given["prompt"], history=given.get("history", []), data=given.get("data", {}))
        if content := state.get("content") or given.get("content"):
            task["content"] = content
        own = self.own_values(state)
        if role == "evaluator" and (attempt := state.get("attempt")):
            own |= attempt.get("state", {})
        shared: dict[str, Any] = {
            "task": task,
            "model": await self._model(role, state, escalations(state) if role == "actor" else 0),
            "context": self.runtime.context,
            "prompts": self.config.prompts | state["settings"]["prompts"],
            "state": own,
        }
        fields = dict(shared)
        if role == "actor" and self.config.response_format:
            fields["response_schema"] = self.config.response_format.schema
        if role == "actor" and (playbook := self.playbook(state)):
            fields["playbook"] = playbook.text
        if role == "actor" and (examples := state.get("retrieved_examples")):
            fields |= {"examples": examples, "example": example_block(Request(**shared), examples)}
        return fields

    def own_values(self, state: State) -> dict[str, Any]:
        """The values of the user's keys: those of `state_schema`, and any that they added to `State`."""
        own = {key: value for key, value in state.items() if key not in self.config.loop_keys}
        if self.config.outputs_id and not has_own_id(state):
            own.pop("id", None)
        return own

    async def brief(self, state: State) -> Brief:
        """The actor's input for the next trial: the task, the lessons, and what the schedule's move shows."""
        request, trial = await self.request("actor", state), len(state["trials"]) + 1
        if self.config.lessons:
            recalled: Mapping[str, Any] = state
            request["lessons"] = [each["text"] for each in recalled["lessons"] if each["shown"]]
        return Brief(**request, **shown_to_actor(state), trial=trial)

    def pending(
        self, result: object, brief: Brief, state: State, usage: Usage, called: str | None
    ) -> Pending:
        """An actor's result, as the state holds it. `called` names the last model that the actor called."""
        attempt = as_attempt(result, brief)
        pending = Pending(
            answer=attempt.answer,
            steps=attempt.steps,
            details=attempt.details,
            error=attempt.error,
            move=brief.move,
            model=self._name_of_model(brief, state, called),
            usage=usage,
        )
        if attempt.evidence:
            pending["evidence"] = attempt.evidence
        if self.config.log is not None and (meter := current_meter.get()) and meter.instructions:
            pending["instructions"] = meter.instructions.replace(brief.playbook, "").strip()
        if attempt.state:
            pending["state"] = dict(attempt.state)
        if self.config.response_format and not attempt.error:
            try:
                pending["accepted"] = self.config.response_format.accept(attempt.answer)
            except InvalidOutput as problems:
                pending["error"] = render(brief, "invalid_output", problems=problems)
        return pending

    def _name_of_model(self, brief: Brief, state: State, called: str | None) -> str | None:
        """The model that answered. If it is the one that the actor was given, it keeps the user's name."""
        given = Called.of(brief.model).name
        if self.config.actor_has_own_model or (called and given and called != given):
            return called
        named = self.config.models.choose("actor", state["settings"], escalations(state))
        return named if isinstance(named, str) else called or given

    async def _model(self, role: str, state: State, escalations: int = 0) -> BaseChatModel:
        return await self.config.models.load(role, state["settings"], escalations, served=self._served)

    def output(self, attempt: Pending) -> Any:
        """The answer as an object of the `response_format`, if there is one."""
        return self.config.response_format.output_of(attempt) if self.config.response_format else None

    def results_of(self, best: Trial | None) -> Update:
        """The further output keys that the best trial gives: the user's own, and `structured_response`."""
        own, form = self.config.own_keys, self.config.response_format
        values = best.get("state", {}) if best else {}
        update = {key: Overwrite(value) if own[key] else value for key, value in values.items() if key in own}
        if form:
            update["structured_response"] = form.response_of(best) if best and not best["error"] else None
        return update

    def meter(
        self, role: str, trial: int, state: State, model: BaseChatModel | None = None, **labels: object
    ) -> Meter:
        """A meter that holds what is left of the run's budgets. It also labels the node's trace."""
        label_run(**role_labels(role, trial), **labels)
        is_last_trial = trial >= state["settings"]["max_trials"]
        is_first_use_of_model = trial == 1 or labels.get("move") == "escalate"
        skip_cache_write = (is_last_trial and is_first_use_of_model) or self._shares_no_prefix(role, state)
        kind = ErrorKeepingMeter if self.config.on_error == "keep" else Meter
        prices = state["settings"]["prices"]
        return kind(role, trial, budget_left(state), prices, self.runtime.context, skip_cache_write, model)

    def _shares_no_prefix(self, role: str, state: State) -> bool:
        """Whether this is a reviewer whose cache entry the actor's requests could not read."""
        config = self.config
        if role == "reflector" and (state["settings"]["reflector_model"] or config.models.reflector_model):
            return True
        return role != "actor" and bool(self.playbook(state) or config.response_format)

    def emit(self, event: str, /, **fields: object) -> None:
        """Write to the `custom` stream."""
        self.runtime.stream_writer({"event": event, **fields})

    @property
    def _served(self) -> bool:
        return self.runtime.server_info is not None


def showing(examples: list[Example]) -> Update:
    """The update that gives a run its examples. Their ids also go to its trace."""
    ids = [each["id"] for each in examples]
    label_run(examples=ids)
    return {"retrieved_examples": examples, "examples": ids}


def _check_model(model: BaseChatModel, state: State, *, gets_the_task: bool) -> None:
    """Raise if the model has no price under a cost budget, or is sure to get an image that it cannot take."""
    settings, content = state["settings"], state.get("content")
    if settings["cost_budget"] and not isinstance(model, MissingModel):
        require_price(Called.of(model), settings["prices"] or {})
    if content and gets_the_task:
        check_inputs(model, [HumanMessage(list(media_in(content)))])


NodeWork = Callable[[Any, NodeContext], Coroutine[Any, Any, Update]]


def with_live_settings(work: NodeWork, *, parallel: bool = False) -> NodeWork:
    """Have a step take up the settings that a resume or a fork gives in its context.

    Where several copies of the step run in `parallel`, none may write those settings to the state.
    """

    async def step(state: State, run: NodeContext) -> Update:
        settings = run.settings(state["settings"])
        if settings == state["settings"]:
            return await work(state, run)
        state = {**state, "settings": settings}
        await run.check_models(state)
        update = await work(state, run)
        return update if parallel else {**update, "settings": settings}

    return step


def in_turn(first: NodeWork, second: NodeWork) -> NodeWork:
    """Two steps as one, where the second writes no trials."""

    async def step(state: State, run: NodeContext) -> Update:
        update = await first(state, run)
        trials = merge_trials(state.get("trials", []), [update["trials"]] if "trials" in update else [])
        return update | await second({**state, **update, "trials": trials}, run)

    return step
