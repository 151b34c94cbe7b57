"""The five nodes. Each builds a role's input, calls the role, and returns a state update.

They are coroutines that serve both `invoke` and `ainvoke`. `with run.meter(...)` counts the model calls in
its block. It leaves the block early when the run cannot go on: the budget is spent, or a provider refuses a
request after an attempt has been paid for. `meter.ending` is then the update that says why.
"""

from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar, cast

from reflexion_graph.engine.defaults.reflector import remember
from reflexion_graph.engine.loop.node_context import NodeContext
from reflexion_graph.engine.loop.side_effects import guarding_tools, with_results
from reflexion_graph.engine.loop.spending import has_kept_an_error
from reflexion_graph.engine.loop.trace_labels import trace_ending, trace_start, trace_trial
from reflexion_graph.engine.messages.advice import advising
from reflexion_graph.engine.models.meter import Meter
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.runtime.driver import call
from reflexion_graph.engine.storage.run_log import log_run
from reflexion_graph.engine.validation.results import as_evaluation, as_trial
from reflexion_graph.engine.validation.tasks import as_task
from reflexion_graph.roles import Brief, Evaluation, Review, Submission
from reflexion_graph.state import Pending, State, Update, best_trial, has_own_id, stop_reason, verdict_status

T = TypeVar("T")


async def start(state: State, run: NodeContext) -> Update:
    """Check the task and the settings before any model call, clear the previous run, and find examples."""
    task = dict(as_task(state.get("task")))
    fresh: Update = {
        "task": task,
        "settings": run.settings(),
        "trials": [],
        "reflections": [],
        "usage": total(),
        "charged_tokens": 0,
        "charged_cost": 0,
        "answer": None,
        "details": {},
        "status": None,
        "attempt": None,
        "notes": None,
        "reflected": None,
        **run.assigning(state),
    }
    # Most runs lack these keys, so they are written only where there is something to set or to clear.
    fresh |= {key: None for key in ("reason", "structured_response") if state.get(key) is not None}
    if state.get("record_id"):
        fresh |= _with_record_id(None, state, run)
    if run.config.guards_actor or state.get("once_results"):
        fresh["once_results"] = []
    if "content" in task or state.get("content"):
        fresh["content"] = task.pop("content", {})

    if found := await run.prepare(cast(State, {**state, **fresh})):
        task["data"] = {**fresh["task"]["data"], **found}
    fresh |= await run.retrieve(cast(State, {**state, **fresh}))
    trace_start(fresh, run.playbook(cast(State, fresh)))
    return fresh


async def actor(state: State, run: NodeContext) -> Update:
    """Attempt the task, seeing as much of the earlier trials as the schedule's move shows."""
    # An error may have ended the run since the last evaluation, or a resume have lowered the limit.
    if state["status"] or len(state["trials"]) >= state["settings"]["max_trials"]:
        return {"attempt": None}
    brief = await run.brief(state)

    async def attempt(meter: Meter) -> Pending:
        result = await call(run.config.actor, brief)
        return run.pending(result, brief, state, meter.usage, meter.model)

    async with guarding_tools(state, run.config, brief) as made:
        pending, meter = await act(state, run, brief, attempt, announce={"move": brief.move})
    return {**meter.charged(state), **meter.ending, **with_results(state, made), "attempt": pending}


async def act(
    state: State,
    run: NodeContext,
    brief: Brief,
    work: Callable[[Meter], Awaitable[T]],
    *,
    announce: Mapping[str, object] | None,
) -> tuple[T | None, Meter]:
    """Do an actor's work within the budget, for the loop, a search or the middleware.

    `announce` has the further fields of the event `trial_started`, or is `None` for a trial under way.
    The result is `None` if the meter ended the work.
    """
    result = None
    with run.meter("actor", brief.trial, state, brief.model, move=brief.move) as meter:
        meter.check()
        if announce is not None:
            run.emit("trial_started", trial=brief.trial, **announce)
        with advising(brief):
            result = await work(meter)
    return result, meter


async def evaluator(state: State, run: NodeContext) -> Update:
    """Check the attempt, and record it as a trial. An attempt with an `error` fails unchecked."""
    attempt, earlier = state["attempt"], state["trials"]
    if attempt is None:
        return {"status": stop_reason(state) or "out_of_budget"}
    submission = Submission(
        **await run.request("evaluator", state),
        answer=attempt["answer"],
        output=None if attempt["error"] else run.output(attempt),
        evidence=attempt.get("evidence", ""),
        steps=attempt["steps"],
        details=attempt["details"],
        reference=state["task"].get("reference"),
        trials=earlier,
        notes=state["notes"],
        pass_score=state["settings"]["pass_score"],
    )
    evaluation = None
    with run.meter("evaluator", len(earlier) + 1, state, submission.model) as meter:
        if attempt["error"]:
            evaluation = Evaluation(False, 0.0, attempt["error"], "not evaluated")
        else:
            evaluation = as_evaluation(await call(run.config.evaluator, submission), submission)

    update: Update = {**meter.charged(state), "attempt": None}
    if evaluation is None:
        if "reason" not in meter.ending:  # The budget is spent.
            return update | meter.ending
        # The evaluator gave no verdict. The answer is kept, as one that could not be verified.
        evaluation = Evaluation(None, basis=meter.ending["reason"])
        update["reason"] = evaluation.basis
    if evaluation.notes is not None:
        update["notes"] = evaluation.notes
    if evaluation.rescored:
        earlier = [{**each, "score": new} for each, new in zip(earlier, evaluation.rescored, strict=True)]

    trial = as_trial(attempt, submission, evaluation, meter.usage)
    trial["best"] = best_trial([*earlier, trial])["number"]
    if run.config.log is not None and trial["best"] == trial["number"]:
        seen = {key: attempt.get(key, "") for key in ("instructions", "evidence")}
        update["seen_by_actor"] = {"trial": trial["number"], **seen}
    run.emit("evaluated", trial=trial["number"], **trial)
    trace_trial(trial)
    changed = [*earlier, trial] if evaluation.rescored else [trial]
    return update | {"trials": changed, "status": verdict_status([trial]), "reflected": None}


async def reflector(state: State, run: NodeContext, number: int | None = None) -> Update:
    """Put into words why trial `number`, by default the last, failed. Junk and copies are not kept."""
    if state["status"]:  # The user's own node, just before this one, has met a limit or an error.
        return {}
    failed = state["trials"][number - 1 if number else -1]
    review = Review(**await run.request("reflector", state), trial=failed, reflections=state["reflections"])
    reflection, reflections = None, state["reflections"]
    with run.meter("reflector", failed["number"], state, review.model) as meter:
        reflection, reflections = await remember(run.config.reflector, review, state)

    why_none = {"reason": meter.ending["reason"]} if "reason" in meter.ending else {}
    run.emit("reflected", trial=failed["number"], reflection=reflection, **why_none)
    trial = {**failed, "reflection": reflection, "usage": {**failed["usage"], "reflector": meter.usage}}
    update = {"trials": [trial], "reflections": reflections, "reflected": failed["number"]}
    # After a refusal or an overflow the next trial goes without a reflection. An error ends the run.
    return update | meter.charged(state) | (meter.ending if has_kept_an_error(meter) else {})


async def finish(state: State, run: NodeContext) -> Update:
    """End the run with its best trial, which need not be the last."""
    best = best_trial(state["trials"]) if state["trials"] else None
    status, answer = stop_reason(state), best["answer"] if best else None
    update = {"status": status, "answer": answer, "details": best["details"] if best else {}}
    update |= run.results_of(best)
    if run.config.log is not None:
        record_id = await log_run(run.config.log, cast(State, {**state, **update}), run.playbook(state))
        update |= _with_record_id(record_id, state, run)
    trace_ending({**state, **update}, run.playbook(state))
    run.emit("finished", status=status, best=best and best["number"], answer=answer, usage=state["usage"])
    return update


def _with_record_id(record_id: str | None, state: State, run: NodeContext) -> Update:
    is_free = run.config.outputs_id and not has_own_id(state)
    return {"record_id": record_id, "id": record_id} if is_free else {"record_id": record_id}
