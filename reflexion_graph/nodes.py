"""The five nodes. Each builds a role's input, calls the role, and returns a state update.

They are coroutines that serve both `invoke` and `ainvoke`. `with run.meter(...)` counts the model calls in
its block. It leaves the block early when the budget is spent, or when a provider refuses a request after an
attempt has been paid for; `meter.ending` then says so.
"""

from typing import cast

from reflexion_graph.defaults.reflector import remember
from reflexion_graph.models.usage import total
from reflexion_graph.node_context import NodeContext
from reflexion_graph.roles import Brief, Evaluation, Review, Submission
from reflexion_graph.runtime.driver import call
from reflexion_graph.runtime.tracing import send_feedback
from reflexion_graph.state import State, Update, best_trial, shown_to_actor, stop_reason, verdict_status
from reflexion_graph.validation.results import as_evaluation, as_trial
from reflexion_graph.validation.tasks import as_task


async def start(state: State, run: NodeContext) -> Update:
    """Check the task and the settings before any model call, and clear the thread's previous run."""
    task = dict(as_task(state.get("task")))
    fresh: Update = {"task": task, "settings": run.settings(), "usage": total(), "details": {}}
    fresh |= {"trials": [], "reflections": [], "charged_tokens": 0, "charged_cost": 0}
    fresh |= dict.fromkeys(("answer", "status", "attempt", "notes", "reflected"))
    fresh |= {key: None for key in ("reason", "structured_response") if state.get(key) is not None}
    if "content" in task or state.get("content"):
        fresh["content"] = task.pop("content", {})
    await run.prepare(cast(State, {**state, **fresh}))
    return fresh


async def actor(state: State, run: NodeContext) -> Update:
    """Attempt the task, seeing as much of the earlier trials as the schedule's move shows."""
    if len(state["trials"]) >= state["settings"]["max_trials"]:  # A resume has lowered the limit.
        return {"attempt": None}
    request = await run.request("actor", state)
    brief = Brief(
        **request, **shown_to_actor(state), **run.config.advice(state), trial=len(state["trials"]) + 1
    )
    with run.meter("actor", brief.trial, state, move=brief.move) as meter:
        meter.check()
        run.emit("trial_started", trial=brief.trial, move=brief.move)
        attempt = run.pending(await call(run.config.actor, brief), brief, meter, state)
        return {**meter.charged(state), "attempt": attempt}
    return {**meter.charged(state), **meter.ending, "attempt": None}


async def evaluator(state: State, run: NodeContext) -> Update:
    """Check the attempt, and record it as a trial. An attempt with an `error` fails unchecked."""
    attempt, earlier = state["attempt"], state["trials"]
    if attempt is None:
        return {"status": stop_reason(state) or "out_of_budget"}
    submission = Submission(
        **await run.request("evaluator", state),
        answer=attempt["answer"],
        output=None if attempt["error"] else run.output(attempt["answer"]),
        evidence=attempt.get("evidence", ""),
        steps=attempt["steps"],
        details=attempt["details"],
        reference=state["task"].get("reference"),
        trials=earlier,
        notes=state["notes"],
        pass_score=state["settings"]["pass_score"],
    )
    evaluation = Evaluation(False, 0.0, attempt["error"], "not evaluated") if attempt["error"] else None
    with run.meter("evaluator", len(earlier) + 1, state) as meter:
        evaluation = evaluation or as_evaluation(await call(run.config.evaluator, submission), submission)
    if evaluation is None:
        if "reason" not in meter.ending:
            return {**meter.charged(state), **meter.ending, "attempt": None}
        evaluation = Evaluation(None, basis=meter.ending["reason"])

    if evaluation.rescored:
        earlier = [{**each, "score": new} for each, new in zip(earlier, evaluation.rescored, strict=True)]
    trial = as_trial(attempt, submission, evaluation, meter.usage)
    trial["best"] = best_trial([*earlier, trial])["number"]
    run.emit("evaluated", trial=trial["number"], **trial)
    send_feedback(trial)
    return {
        **meter.charged(state),
        **({"reason": evaluation.basis} if meter.ending else {}),
        "attempt": None,
        "status": verdict_status([trial]),
        "trials": [*earlier, trial] if evaluation.rescored else [trial],
        "reflected": None,
        **({} if evaluation.notes is None else {"notes": evaluation.notes}),
    }


async def reflector(state: State, run: NodeContext, number: int | None = None) -> Update:
    """Put into words why trial `number`, by default the last, failed. Junk and copies are not kept."""
    failed = state["trials"][number - 1 if number else -1]
    review = Review(**await run.request("reflector", state), trial=failed, reflections=state["reflections"])
    reflection, reflections = None, state["reflections"]
    with run.meter("reflector", failed["number"], state) as meter:
        reflection, reflections = await remember(run.config.reflector, review, state)
    why_none = {"reason": meter.ending["reason"]} if "reason" in meter.ending else {}
    run.emit("reflected", trial=failed["number"], reflection=reflection, **why_none)
    trial = {**failed, "reflection": reflection, "usage": {**failed["usage"], "reflector": meter.usage}}
    return {
        **meter.charged(state),
        "reflections": reflections,
        "trials": [trial],
        "reflected": failed["number"],
    }


async def finish(state: State, run: NodeContext) -> Update:
    """End the run with its best trial, which need not be the last."""
    best = best_trial(state["trials"]) if state["trials"] else None
    status, answer = stop_reason(state), best["answer"] if best else None
    run.emit("finished", status=status, best=best and best["number"], answer=answer, usage=state["usage"])
    return {
        "status": status,
        "answer": answer,
        "details": best["details"] if best else {},
        **run.results_of(best),
    }
