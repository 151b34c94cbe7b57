"""The five nodes. Each builds a role's input, calls the role, and returns a state update.

They are coroutines that serve both `invoke` and `ainvoke`. `with run.meter(...)` counts the model calls
in its block, and leaves the block early when the budget is spent.
"""

from reflexion_graph.config import Run
from reflexion_graph.defaults.reflector import remember
from reflexion_graph.roles import Brief, Evaluation, Review, Submission
from reflexion_graph.runtime.driver import call
from reflexion_graph.runtime.meter import total
from reflexion_graph.runtime.results import as_attempt, as_evaluation, as_task, as_trial
from reflexion_graph.runtime.tracing import send_feedback
from reflexion_graph.state import State, Update, best_trial, ends_with_repeat, stop_reason


async def start(state: State, run: Run) -> Update:
    """Check the task and the settings before any model call, and clear the thread's previous run."""
    return {
        "task": as_task(state.get("task")),
        "settings": await run.settings(),
        "answer": None,
        "details": {},
        "status": None,
        "reflections": [],
        "trials": [],
        "usage": total(),
        "attempt": None,
        "notes": None,
        "reflected": None,
        "charged_tokens": 0,
    }


async def actor(state: State, run: Run) -> Update:
    """Attempt the task. The actor sees its last attempt, the feedback on it and the latest reflections."""
    trials, window = state["trials"], state["settings"]["max_reflections"]
    brief = Brief(
        **await run.request("actor", state),
        **run.config.advice(state),
        trial=len(trials) + 1,
        previous=trials[-1] if trials else None,
        reflections=state["reflections"][-window:] if window else [],
        repeated=ends_with_repeat(trials),
    )
    with run.meter("actor", brief.trial, state) as meter:
        meter.check()
        run.emit("trial_started", trial=brief.trial)
        attempt = as_attempt(await call(run.config.actor, brief), brief)
        return {**meter.charged(state), "attempt": {**vars(attempt), "usage": meter.usage}}
    return {**meter.charged(state), "attempt": None}


async def evaluator(state: State, run: Run) -> Update:
    """Check the attempt, and record it as a trial. An attempt with an `error` fails unchecked."""
    attempt, earlier = state["attempt"], state["trials"]
    if attempt is None:
        return {"status": "out_of_budget"}
    submission = Submission(
        **await run.request("evaluator", state),
        answer=attempt["answer"],
        steps=attempt["steps"],
        details=attempt["details"],
        reference=state["task"].get("reference"),
        trials=earlier,
        notes=state["notes"],
    )
    evaluation = Evaluation(False, 0.0, attempt["error"], "not evaluated") if attempt["error"] else None
    with run.meter("evaluator", len(earlier) + 1, state) as meter:
        evaluation = evaluation or as_evaluation(await call(run.config.evaluator, submission), len(earlier))
    if evaluation is None:
        return {**meter.charged(state), "attempt": None, "status": "out_of_budget"}

    if evaluation.rescored:
        earlier = [{**each, "score": new} for each, new in zip(earlier, evaluation.rescored, strict=True)]
    trial = as_trial(attempt, submission, evaluation, meter.usage)
    trial["best"] = best_trial([*earlier, trial])["number"]
    run.emit("evaluated", trial=trial["number"], **trial)
    send_feedback(trial)
    return {
        **meter.charged(state),
        "attempt": None,
        "trials": [*earlier, trial] if evaluation.rescored else [trial],
        "reflected": None,
        "notes": state["notes"] if evaluation.notes is None else evaluation.notes,
    }


async def reflector(state: State, run: Run, number: int | None = None) -> Update:
    """Put into words why trial `number`, by default the last, failed. Junk and copies are not kept."""
    failed = state["trials"][number - 1 if number else -1]
    review = Review(**await run.request("reflector", state), trial=failed, reflections=state["reflections"])
    reflection, reflections = None, state["reflections"]
    with run.meter("reflector", failed["number"], state) as meter:
        reflection, reflections = await remember(run.config.reflector, review, state)
    run.emit("reflected", trial=failed["number"], reflection=reflection)
    trial = {**failed, "reflection": reflection, "usage": {**failed["usage"], "reflector": meter.usage}}
    return {
        **meter.charged(state),
        "reflections": reflections,
        "trials": [trial],
        "reflected": failed["number"],
    }


async def finish(state: State, run: Run) -> Update:
    """End the run with its best trial, which need not be the last."""
    best = best_trial(state["trials"]) if state["trials"] else None
    status, answer = stop_reason(state), best["answer"] if best else None
    run.emit("finished", status=status, best=best and best["number"], answer=answer, usage=state["usage"])
    return {"status": status, "answer": answer, "details": best["details"] if best else {}}
