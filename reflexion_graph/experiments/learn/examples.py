"""The method `examples`: failed tasks with their right answers. It calls no model."""

from collections.abc import Sequence
from dataclasses import replace

from reflexion_graph.experiments.learn.candidates import Candidate, example_text
from reflexion_graph.experiments.learn.failures import grouped_failures, in_turn
from reflexion_graph.experiments.learn.outcomes import Outcome

MOST_EXAMPLES = 24


def with_examples(candidate: Candidate, runs: Sequence[Sequence[Outcome]], limit: int) -> Candidate:
    """Add examples from each cause of failure in turn, as far as they fit in `limit` characters.

    Args:
        candidate: The playbook so far.
        runs: Runs of the training tasks. The failures of the first are taken first.
        limit: The most characters of the whole playbook. An example is never cut to fit.
    """
    failures: dict[str, Outcome] = {}
    for outcomes in runs:
        for failure in in_turn(group.failures for group in grouped_failures(outcomes)):
            if failure.solution and len(example_text(failure)) <= limit // 2:
                failures.setdefault(failure.task, failure)
    for failure in failures.values():
        longer = replace(candidate, examples=(*candidate.examples, failure))
        if len(longer.text) <= limit:
            candidate = longer
        if len(candidate.examples) == MOST_EXAMPLES:
            break
    return candidate
