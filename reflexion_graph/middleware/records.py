"""What a turn leaves in the log, whether it ends or raises."""

from collections.abc import Awaitable, Mapping
from typing import Any, TypeVar, cast

from reflexion_graph.engine.loop.errors import checked_task
from reflexion_graph.engine.loop.spending import is_error
from reflexion_graph.engine.storage.run_log import log_error, log_run
from reflexion_graph.middleware.conversation import id_of, latest_request, task_in
from reflexion_graph.middleware.run import AgentRun
from reflexion_graph.middleware.starting import assignment_of
from reflexion_graph.roles import Usage
from reflexion_graph.state import Seen, State

T = TypeVar("T")


async def log_turn(run: AgentRun, turn: Mapping[str, Any]) -> None:
    if run.config.log is not None:
        logged = _as_logged(run, turn)
        await log_run(run.config.log, logged, run.playbook(logged))


async def logging_errors(run: AgentRun, work: Awaitable[T]) -> T:
    """If other middleware deals with the error, or the turn is resumed, a later record replaces this one."""
    try:
        return await work
    except Exception as error:
        if run.config.log is not None and is_error(error) and not run.invocation.passing_on:
            logged = _as_logged(run, _so_far(run))
            await log_error(run.config.log, logged, run.playbook(logged), error)
        raise


def _so_far(run: AgentRun) -> dict[str, Any]:
    stored, request = run.stored_turn, _request(run)
    turn = dict(stored) if stored and not stored.get("finished") else {}
    # Until the request has come as far as the model, it may not have been redacted.
    has_task = request and (stored or run.invocation.model)
    return turn | checked_task(task_in(run.agent["messages"], request) if has_task else None)


def _request(run: AgentRun) -> Mapping[str, Any]:
    message = latest_request(run.agent["messages"])
    latest = {"id": id_of(message), "content": message.content} if message else {}
    return run.agent.get("_reflexion_request") or latest


def _as_logged(run: AgentRun, turn: Mapping[str, Any]) -> State:
    """A turn in a thread goes by the message that it answers. Any other cannot outlast its `invoke`."""
    step = run.runtime.execution_info
    name = f"{step.thread_id}:{_request(run).get('id')}" if step and step.thread_id else run.invocation.id
    logged = {**turn, "run_in_log": name}
    if "settings" not in turn:  # It ended before its first step was stored.
        logged["playbook_assignment"] = assignment_of(run)
    if trials := turn.get("trials"):
        evidence = turn.get("seen_by_actor", {}).get("evidence", "")
        seen = Seen(trial=trials[-1]["best"], instructions=run.invocation.instructions, evidence=evidence)
        logged["seen_by_actor"] = seen
    if "earlier" in turn:  # The agent was sent back, so the log has the spending until then already.
        logged["usage"] = _since(turn["earlier"]["usage"], turn["usage"])
    return cast(State, logged)


def _since(earlier: Usage, now: Usage) -> Usage:
    before: Any = earlier
    after: Any = now
    known = [key for key in after if after[key] is not None and before.get(key) is not None]
    return cast(Usage, dict.fromkeys(after) | {key: after[key] - before[key] for key in known})
