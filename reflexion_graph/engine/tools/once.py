"""`run_once`: a call that another attempt has made is not run again, and gets that attempt's result."""

import asyncio
import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from reflexion_graph.engine.internals.tool_runs import Proceed, ToolRun
from reflexion_graph.engine.records import OnceResult, Step
from reflexion_graph.engine.tools.repeatable import runs_once
from reflexion_graph.engine.tools.results import repeated_result, stored_error, stored_result


class CallHistory:
    """The calls that have been made. Attempts that run side by side share one."""

    def __init__(self, results: Iterable[OnceResult]) -> None:
        self._results: defaultdict[str, list[OnceResult]] = defaultdict(list)  # By key, or else by tool.
        self._running: dict[str, tuple[int | str, Future[None]]] = {}  # By key: whose call, and its end.
        self._lock = threading.Lock()
        for result in results:
            self.add(result)

    def add(self, result: OnceResult) -> None:
        self._results[result.get("key", result["tool"])].append(result)

    def results_for(self, tool: BaseTool, key: str) -> list[OnceResult]:
        without_key = [each for each in self._results[tool.name] if key == _key_of(tool, each["args"])]
        return [*without_key, *self._results[key]]

    async def wait_for_others(self, key: str, trial: int | str, *, is_blocking: bool) -> Future[None]:
        """Wait while another attempt makes this call. The others then wait for the returned future."""
        mine: Future[None] = Future()
        mine.set_running_or_notify_cancel()  # So that a waiter's cancellation does not reach it.
        while True:
            with self._lock:
                owner, running = self._running.get(key, (trial, mine))
                if owner == trial or running.done():
                    self._running[key] = trial, mine
                    return mine
            running.result() if is_blocking else await asyncio.wrap_future(running)


@dataclass(frozen=True)
class OnceGuard:
    """The interceptor for the tool calls of one attempt. Within it, a call may be repeated on purpose.

    Args:
        run_once: The names of the tools to guard, or `None` for all that are not safe to repeat.
        history: The calls so far.
        trial: Tells this attempt from the others, and is the same after a resume.
        notice: Tells the model that it got an earlier result.
        keep: Is given each new result.
        before_resume: The results of this attempt from before it paused or failed.
    """

    run_once: frozenset[str] | None
    history: CallHistory
    trial: int | str
    notice: str
    keep: Callable[[OnceResult], None]
    before_resume: Iterable[OnceResult] = ()

    async def __call__(self, call: ToolRun, proceed: Proceed) -> Any:
        if not runs_once(call.tool, self.run_once):
            return await proceed()
        key = _key_of(call.tool, call.args)
        running = await self.history.wait_for_others(key, self.trial, is_blocking=call.is_blocking)
        try:
            if earlier := self._earlier(call, key):
                return repeated_result(call, earlier["message"], self.notice)
            return await self._run(call, key, proceed)
        finally:
            running.set_result(None)

    def _earlier(self, call: ToolRun, key: str) -> OnceResult | None:
        found = [each for each in self.history.results_for(call.tool, key) if each["trial"] != self.trial]
        # A resumed node starts from its beginning. A call that failed is what the resume is to try again.
        found += [
            each
            for each in self.before_resume
            if (each["key"], each["id"]) == (key, call.id) and each["message"].get("status") != "error"
        ]
        return found[-1] if found else None

    async def _run(self, call: ToolRun, key: str, proceed: Proceed) -> Any:
        def keep(message: dict[str, Any]) -> None:
            made = OnceResult(tool=call.tool.name, key=key, id=call.id, trial=self.trial, message=message)
            self.history.add(made)
            self.keep(made)

        try:
            result = await proceed()
        except GraphBubbleUp:  # It has paused, and runs again on a resume.
            raise
        except Exception as error:  # It may have had its effect, as before a timeout.
            keep(stored_error(error))
            raise
        keep(stored_result(call, result))
        return result


def results_in(steps: Iterable[Step], trial: int) -> list[OnceResult]:
    """The calls of a run that did not record them, because an earlier version started it."""
    return [
        OnceResult(
            tool=step["tool"], args=step["args"], trial=trial, message={"content": step["observation"]}
        )
        for step in steps
        if "tool" in step and "args" in step
    ]


def _key_of(tool: BaseTool, args: Any) -> str:
    """A hash of the call, with its arguments as the tool gets them, so that "20" and 20 are one amount."""
    schema = tool.tool_call_schema
    if isinstance(args, str) and tool.args:
        args = {next(iter(tool.args)): args}
    if isinstance(schema, type) and issubclass(schema, BaseModel) and schema.model_fields:
        with suppress(ValidationError):
            # A default that is made anew each time, such as an id, does not make it another call.
            made_anew = {name for name, field in schema.model_fields.items() if field.default_factory}
            parsed = schema.model_validate(args)
            left_out = made_anew - parsed.model_fields_set
            args = {name: value for name, value in parsed if name not in left_out}
    text = json.dumps(to_jsonable_python(args, fallback=repr, bytes_mode="base64"))
    same_numbers = json.loads(
        text, parse_float=lambda x: int(float(x)) if float(x).is_integer() else float(x)
    )
    return sha256(json.dumps([tool.name, same_numbers], sort_keys=True).encode()).hexdigest()
