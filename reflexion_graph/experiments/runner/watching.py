"""Watch the model calls of an arm, and stop an experiment that is not measuring what it was asked to."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.tracers.context import register_configure_hook

from reflexion_graph.engine.defaults.agent import as_actor
from reflexion_graph.engine.defaults.graph_actor import GraphActor
from reflexion_graph.engine.internals.model_calls import calling_model
from reflexion_graph.engine.messages.advice import advising, current_examples
from reflexion_graph.engine.models.watching import setting, watched_by
from reflexion_graph.engine.runtime.driver import BuiltinRole, call
from reflexion_graph.engine.text import clip
from reflexion_graph.experiments.runner.live_tools import stopping_at_side_effects
from reflexion_graph.experiments.runner.reading import watched
from reflexion_graph.roles import Brief, Trial

EVIDENCE_LIMIT = 16_000  # Characters that a record keeps.

_NO_CALL = (
    "The actor never called the model of {flag}, so the results would not be that model's. An actor that "
    "calls its own model takes no other: have it call `brief.model`, or build the agent on that model. "
    "For the reflector alone, use --reflector-model."
)
_NO_PLAYBOOK = (
    "The playbook never reached a model, so it can make no difference. Put it in the actor's request: "
    "with `brief.messages` or `brief.playbook` in a function, and with `get_advice()` in a node of a graph. "
    "A middleware that replaces the system prompt must come before ReflexionMiddleware."
)

# LangChain adds it to every call, also to one that is given callbacks of its own.
_current: ContextVar[BaseCallbackHandler | None] = ContextVar("arm_watch", default=None)
register_configure_hook(_current, inheritable=True)
_NO_EXAMPLES = (
    "The playbook's examples never reached a model, so they can make no difference. Put them in the actor's "
    "request: with `brief.messages` or `brief.example` in a function, and with `get_advice()` in a node."
)


class NoEffect(ValueError):
    """What an arm was given has been seen to make no difference."""


@dataclass
class Seen:
    """What the runs of one agent have shown so far. Once one has, a task that takes a shortcut is fine."""

    # The `id` of each model, by the role that called it. A call from a thread pool has the role `None`.
    models: defaultdict[str | None, set[int]] = field(default_factory=lambda: defaultdict(set))
    playbook_read: bool = False
    playbook_sent: bool = False
    examples_sent: bool | None = None  # `None` until an actor that had examples has called a model.


@dataclass(frozen=True, eq=False)
class ArmWatch(BaseCallbackHandler):
    """Checks that the models and the playbook which an arm is given take effect.

    Args:
        seen: Shared by the arms of one agent.
        model: It is to make the first attempt in place of the agent's own.
        stronger: One of them is to make each attempt that follows the move `escalate`.
        playbook: The text that is to reach a model.
        allows_side_effects: Whether a tool that is not safe to repeat may run.
        has_examples: Whether the playbook has examples, which are to reach one too.
    """

    seen: Seen
    model: BaseChatModel | None
    stronger: Sequence[BaseChatModel]
    playbook: str
    allows_side_effects: bool
    has_examples: bool

    run_inline = True

    @contextmanager
    def watching(self) -> Iterator[None]:
        tools = nullcontext() if self.allows_side_effects else stopping_at_side_effects()
        with watched_by(self, {}, []), setting(_current, self), tools:
            yield

    def actor(self, given: Any) -> Any:
        """The actor, noting whether it reads the playbook. It may send it by a client that we cannot see."""
        actor = given and as_actor(given)
        if not self.playbook:
            return given
        if actor is None or (isinstance(actor, BuiltinRole) and not isinstance(actor, GraphActor)):
            self.seen.playbook_read = True  # We lay out its request.
            return given

        async def act(brief: Brief) -> Any:
            brief = watched(brief, {"playbook"}, lambda _: setattr(self.seen, "playbook_read", True))
            with advising(brief):
                return await call(actor, brief)

        return replace(actor, work=act) if isinstance(actor, GraphActor) else BuiltinRole(act)

    def problem(self, trials: Sequence[Trial]) -> str | None:
        """What a run with these trials has shown to have no effect."""
        seen, by_actor = self.seen, self.seen.models["actor"]
        may_have_acted = by_actor | seen.models[None]
        # An actor that calls no model at all may leave it to a judge.
        if self.model and id(self.model) not in may_have_acted | (
            set() if by_actor else seen.models["evaluator"]
        ):
            is_stronger = any(self.model is each for each in self.stronger)
            return _NO_CALL.format(flag="--escalate-to" if is_stronger else "--model")
        has_escalated = any(trial.get("move") == "escalate" for trial in trials)
        if has_escalated and self.stronger and may_have_acted.isdisjoint(map(id, self.stronger)):
            return _NO_CALL.format(flag="--escalate-to")
        if self.has_examples and seen.examples_sent is False and (seen.playbook_sent or not self.playbook):
            return _NO_EXAMPLES
        may_be_sent_unseen = seen.playbook_read and not by_actor
        return _NO_PLAYBOOK if self.playbook and not (seen.playbook_sent or may_be_sent_unseen) else None

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], **arguments: Any
    ) -> None:
        role = (arguments.get("metadata") or {}).get("role")
        self.seen.models[role].add(id(calling_model()))
        if not self.seen.examples_sent and (examples := current_examples()):
            sent = _words(" ".join(message.text for batch in messages for message in batch))
            self.seen.examples_sent = any(_words(each["prompt"][:200]) in sent for each in examples)
        if self.playbook and not self.seen.playbook_sent:
            # By the words of any one line, since an actor may indent, quote or shorten it.
            sent = _words(" ".join(message.text for batch in messages for message in batch))
            lines = [words for words in map(_words, self.playbook.splitlines()) if words]
            self.seen.playbook_sent |= not lines or any(line in sent for line in lines)


class FirstRequest(BaseCallbackHandler):
    """Notes what the first attempt worked from, for training data and for `learn`."""

    run_inline = True

    def __init__(self) -> None:
        self.found: dict[str, Any] = {}

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], **arguments: Any
    ) -> None:
        metadata = arguments.get("metadata") or {}
        leading = takewhile(lambda message: message.type == "system", messages[0])
        system = "\n\n".join(each.text for each in leading)
        # The steps of `create_agent` and `create_react_agent`, and not a call that a middleware's hook makes.
        if "request" not in self.found and metadata.get("langgraph_node") in ("model", "agent"):
            tools = (arguments.get("invocation_params") or {}).get("tools") or []
            self.found |= {"request": {"system": system, "tools": tools}, "system_prompt": system}
        elif system and metadata.get("role") == "actor":
            self.found.setdefault("system_prompt", system)

    def note_evidence(self, state: Mapping[str, Any]) -> None:
        """No trial keeps its evidence, so that is taken from an attempt which awaits its evaluation."""
        attempt = state.get("attempt")
        if isinstance(attempt, dict) and attempt.get("evidence") and not state.get("trials"):
            self.found["first_evidence"] = clip(attempt["evidence"], EVIDENCE_LIMIT)


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))
