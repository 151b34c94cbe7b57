"""The method `examples`: failed tasks with their right answers. It calls no model."""

from collections.abc import Sequence
from dataclasses import replace

from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest
from reflexion_graph.experiments.learn.candidates import Candidate
from reflexion_graph.experiments.learn.failures import grouped_failures, in_turn, labels_of
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.roles import Example

MOST_EXAMPLES = 24


def with_examples(
    under_test: AgentUnderTest, candidate: Candidate, runs: Sequence[Sequence[TaskRun]]
) -> Candidate:
    """Add examples from each cause of failure in turn, as far as they fit. None is ever cut to fit.

    Args:
        under_test: It has the limit on the playbook, and says which tasks may be quoted.
        candidate: The playbook so far.
        runs: Runs of the training tasks. The failures of the first are taken first.
    """
    limit = under_test.options.playbook_limit
    failures: dict[str, TaskRun] = {}
    for outcomes in runs:
        for failure in in_turn(group.failures for group in grouped_failures(outcomes)):
            if failure.solution and len(candidate.example_text(failure)) <= limit // 2:
                failures.setdefault(failure.task_with_data, failure)
    for failure in _with_counterexamples(list(failures.values()), runs[-1]):
        quoted = Example(id=failure.id, prompt=failure.task_with_data, answer=failure.solution or "")
        # Text cannot show an image, and without it the example would teach a wrong reason for its answer.
        if failure.view.media or not under_test.may_quote(quoted, from_production=failure.from_production):
            continue
        longer = replace(candidate, examples=(*candidate.examples, failure))
        is_known = candidate.example_text(failure) in candidate.earlier_examples
        if len(longer.text) <= limit and not is_known:
            candidate = longer
        if len(candidate.examples) == MOST_EXAMPLES:
            break
    return candidate


def _with_counterexamples(failures: list[TaskRun], training: Sequence[TaskRun]) -> list[TaskRun]:
    """Of two labels, give the rarer every third example. Else they teach to answer the other every time."""
    labels = sorted(labels_of(training))
    if len(labels) != 2:
        return failures
    rare, common = sorted(([each for each in failures if each.right_answer == x] for x in labels), key=len)
    if len(common) <= 2 * len(rare):
        return failures
    rare += [
        each
        for each in training
        if each.first_solved and each.right_answer not in (None, common[0].right_answer) and each not in rare
    ]
    return in_turn([common[::2], common[1::2], rare[: (len(common) + 1) // 2]])
