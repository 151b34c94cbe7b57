"""A plain function as a worker."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableLambda

from reflexion_graph.engine.models.meter import Meter
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.runtime.driver import call
from reflexion_graph.experiments.runner.arm import Job, RunState
from reflexion_graph.roles import Attempt, Evaluation, Trial, Usage
from reflexion_graph.state import verdict_status


@dataclass(frozen=True)
class FunctionWorker:
    """Each run is one trial. It has no checkpoints, so a run that was cut short starts again."""

    function: Callable[[Any], Any]

    async def run(self, job: Job) -> RunState:
        meter = Meter("actor", 1, prices=job.prices)

        async def metered(_: None) -> Any:
            with meter.watching():
                return await call(self.function, job.task)

        # As a runnable, so that its model calls carry the job's labels and are traced together.
        result = await RunnableLambda(metered, name=job.arm).ainvoke(None, job.config)
        trial = _as_trial(result, meter.usage, meter.model)
        return {
            "trials": [trial],
            "status": verdict_status([trial]) or "out_of_trials",
            "usage": trial["usage"]["actor"],
            "charged_tokens": meter.charged_tokens,
            "charged_cost": meter.charged_cost,
        }

    async def state(self, job: Job) -> RunState:
        return {}

    async def forget(self, job: Job) -> None:
        pass

    async def probe(self, job: Job) -> float:
        return float((await self.run(job))["charged_cost"])


def _as_trial(result: object, usage: Usage, model: str | None) -> Trial:
    if isinstance(result, Evaluation):
        attempt, verdict = Attempt(), result
    elif isinstance(result, str | Attempt):
        attempt, verdict = Attempt(result) if isinstance(result, str) else result, Evaluation(None)
    else:
        raise TypeError(f"An arm must return text, an Attempt or an Evaluation, not {result!r:.100}.")
    return Trial(
        number=1,
        move=None,
        model=model,
        answer=attempt.answer,
        steps=attempt.steps,
        details=attempt.details,
        error=attempt.error,
        passed=verdict.passed,
        score=verdict.score,
        feedback=verdict.feedback,
        basis=verdict.basis,
        by_model=verdict.by_model,
        reflection=None,
        usage={"actor": usage, "evaluator": total(), "reflector": total()},
        best=1,
    )
