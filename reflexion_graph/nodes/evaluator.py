"""Check the attempt, record the trial, and decide whether the run is over."""

from typing import Any

from langgraph.runtime import Runtime

from reflexion_graph.calls.driver import call
from reflexion_graph.calls.meter import BudgetSpent, total
from reflexion_graph.calls.results import as_evaluation
from reflexion_graph.nodes.parts import Parts, charge, start_meter
from reflexion_graph.nodes.tracing import send_feedback
from reflexion_graph.nodes.trials import best_number, ends_with_repeat, repeats
from reflexion_graph.prompts import render
from reflexion_graph.roles import Evaluation, Submission, Trial
from reflexion_graph.state import Settings, State, Status, Update


async def evaluator(state: State, runtime: Runtime[Any], parts: Parts) -> Update:
    attempt, earlier = state["attempt"], state["trials"]
    if attempt is None:
        return {"status": "out_of_budget"}
    submission = Submission(
        **await parts.request("evaluator", state, runtime),
        answer=attempt["answer"],
        steps=attempt["steps"],
        details=attempt["details"],
        reference=state["task"].get("reference"),
        trials=earlier,
        notes=state["notes"],
    )
    meter = start_meter("evaluator", len(earlier) + 1, state)
    if attempt["error"]:
        evaluation = Evaluation(False, 0.0, attempt["error"], "not evaluated")
    else:
        try:
            with meter.watching():
                evaluation = as_evaluation(await call(parts.evaluator, submission), len(earlier))
        except BudgetSpent:
            return {**charge(state, meter), "attempt": None, "status": "out_of_budget"}

    if evaluation.rescored:
        earlier = [{**each, "score": new} for each, new in zip(earlier, evaluation.rescored, strict=True)]
    trial = Trial(
        number=len(earlier) + 1,
        answer=attempt["answer"],
        steps=attempt["steps"],
        details=attempt["details"],
        error=attempt["error"],
        passed=evaluation.passed,
        score=evaluation.score,
        feedback=evaluation.feedback
        or (render(submission, "no_feedback") if evaluation.passed is False else ""),
        basis=evaluation.basis,
        reflection=None,
        usage={"actor": attempt["usage"], "evaluator": meter.usage, "reflector": total()},
        best=0,
    )
    if "parent" in attempt:
        trial["parent"] = attempt["parent"]
    trials = [*earlier, trial]
    trial["best"] = best_number(trials)
    runtime.stream_writer({"event": "evaluated", "trial": len(trials), **trial})
    send_feedback(trial)
    return {
        **charge(state, meter),
        "attempt": None,
        "trials": trials if evaluation.rescored else [trial],
        "reflected": None,
        "notes": state["notes"] if evaluation.notes is None else evaluation.notes,
        "status": _ending(trials, state["settings"], meter.spent),
    }


def _ending(trials: list[Trial], settings: Settings, budget_spent: bool) -> Status | None:
    if trials[-1]["passed"]:
        return "passed"
    if trials[-1]["passed"] is None:
        return "unverified"
    if settings["patience"] and ends_with_repeat(trials) and repeats(trials) >= settings["patience"]:
        return "stalled"
    if len(trials) >= settings["max_trials"]:
        return "out_of_trials"
    return "out_of_budget" if budget_spent else None
