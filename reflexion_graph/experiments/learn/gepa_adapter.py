"""The method `gepa`: the package of that name searches, and our runner makes and remembers every call.

It sees only the training tasks. Half are its own validation set, so that ours can judge it fairly.
"""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch
from langchain_core.messages import HumanMessage

from reflexion_graph.engine.messages.layout import paragraphs
from reflexion_graph.engine.runtime.driver import blocking, cancelled
from reflexion_graph.engine.text import clip
from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest
from reflexion_graph.experiments.learn.candidates import Candidate
from reflexion_graph.experiments.learn.rule_writer import policy_contacts, texts_in
from reflexion_graph.experiments.learn.showing import Display, correction_parts, task_parts
from reflexion_graph.experiments.learn.task_runs import TaskRun, merit
from reflexion_graph.experiments.report.transcripts import room_for
from reflexion_graph.memory.privacy import leaks
from reflexion_graph.prompts import fill

T = TypeVar("T")

MINIBATCH = 3  # gepa's default.
COMPONENT = "playbook"


async def search_with_gepa(under_test: AgentUnderTest, baseline: Sequence[TaskRun]) -> Candidate:
    """The playbook that gepa likes best, within the number of runs that `rules` may make."""
    scored = [each for each in baseline if each.solved is not None]
    trainset, valset = scored[::2], scored[1::2]
    if not valset:
        return under_test.candidate("gepa")
    adapter = _Adapter(under_test, asyncio.get_running_loop(), baseline)
    budget = under_test.options.rounds * len(baseline)
    runs_in_a_step = 2 * MINIBATCH + len(valset)

    def should_stop(state: Any) -> bool:
        """gepa's own limit is checked only after a step has gone past it."""
        spent = state.total_num_evals - len(valset)  # Its first validation is among the baseline's runs.
        if spent + runs_in_a_step > budget:
            return True
        has_one_to_test = len(state.program_candidates) > 1
        return has_one_to_test and not adapter.wait_for(under_test.can_afford(runs_in_a_step))

    def search() -> Any:
        arguments: dict[str, Any] = {"adapter": adapter, "stop_callbacks": should_stop, "logger": adapter}
        return optimize(
            {COMPONENT: ""},
            trainset,
            valset,
            reflection_lm=adapter.reflect,
            reflection_minibatch_size=MINIBATCH,
            seed=under_test.options.seed,
            **arguments,
        )

    try:
        result = await blocking(search)
    except _Problem as problem:
        raise problem.error from None
    best = adapter.candidate(result.best_candidate)
    return replace(best, prose="") if adapter.is_private(best) else best


class _Problem(BaseException):
    """Carries an error past gepa, which takes any `Exception` for a failed proposal and goes on."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


@dataclass
class _Adapter:
    """What gepa calls, from a thread of its own. A task is given to it as its outcome in the baseline."""

    under_test: AgentUnderTest
    loop: asyncio.AbstractEventLoop
    training: Sequence[TaskRun]
    propose_new_texts: None = None  # gepa uses its own prompt.

    def candidate(self, texts: Mapping[str, str]) -> Candidate:
        return replace(self.under_test.candidate("gepa"), prose=texts[COMPONENT].strip())

    def is_private(self, candidate: Candidate) -> bool:
        return leaks(candidate.prose, texts_in(self.training), policy_contacts(self.training))

    def evaluate(
        self, batch: list[TaskRun], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[TaskRun, None]:
        playbook = self.candidate(candidate)
        is_too_long = len(playbook.text) > self.under_test.options.playbook_limit
        if is_too_long or self.is_private(playbook):
            return EvaluationBatch([None] * len(batch), [0.0] * len(batch), batch)
        ran = self.wait_for(self.under_test.attempt(playbook, [each.id for each in batch], "gepa"))
        # gepa needs a score for every task. After an error the baseline's stands in, and nothing is learnt.
        scores = [
            merit([old if new.solved is None else new]) / 2 for old, new in zip(batch, ran, strict=True)
        ]
        return EvaluationBatch([None] * len(batch), scores, ran)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: EvaluationBatch[TaskRun, None], components: list[str]
    ) -> dict[str, list[dict[str, str]]]:
        display, room = (
            Display(self.under_test.prompts),
            room_for(self.under_test.reflector) // (2 * MINIBATCH),
        )
        records = [
            {
                "Inputs": display.text(task_parts(each), room),
                "Generated Outputs": clip(each.view.reply or each.attempt, room),
                "Feedback": f"Wrong.\n{display.text(correction_parts(each), room)}"
                if each.failed
                else "Right.",
            }
            for each in eval_batch.trajectories or []
            if each.failed or each.first_solved
        ]
        return {COMPONENT: records}

    def reflect(self, prompt: Any) -> str:
        room = self.under_test.options.playbook_limit - len(self.under_test.corrected.text)
        request = paragraphs(prompt, fill(self.under_test.prompts["learn_gepa_limit"], limit=room))
        return self.wait_for(self.under_test.ask([HumanMessage(request)]))

    def log(self, message: str) -> None:
        """gepa would print every step to standard output."""

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        if cancelled():
            work.close()
            raise _Problem(asyncio.CancelledError())
        try:
            return asyncio.run_coroutine_threadsafe(work, self.loop).result()
        except Exception as error:
            raise _Problem(error) from error
