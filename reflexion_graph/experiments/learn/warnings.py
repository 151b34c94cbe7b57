"""What a user should know before trusting the result of `learn`."""

from collections.abc import Mapping
from typing import Any

from reflexion_graph.experiments.learn import learn_text
from reflexion_graph.experiments.learn.agent_runs import AgentRuns
from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest
from reflexion_graph.experiments.learn.corrections import Corrections
from reflexion_graph.experiments.learn.learning import Learnt
from reflexion_graph.experiments.report.formatting import counted


def warnings_for(
    summary: Mapping[str, Any],
    learnt: Learnt,
    under_test: AgentUnderTest,
    runs: AgentRuns,
    corrections: Corrections,
) -> list[str]:
    warnings = []
    if runs.disputed:
        warnings.append(
            f"The rows' answers disagree with your evaluator on {counted(len(runs.disputed), 'task')}. "
            "The figures go by the evaluator. To go by something else, give a --scorer."
        )
    if runs.judged_by_model:
        warnings.append(learn_text.JUDGED_BY_MODEL)
    if summary["may_quote_tasks"]:
        warnings.append(learn_text.QUOTES_TASKS)
    if under_test.private:
        left_out = counted(len(under_test.private), "task")
        warnings.append(f"No example was made of {left_out} with personal data, a secret or an instruction.")
    if private := [each for each in under_test.left_out if each["text"] is None]:
        rules = counted(len(private), "rule")
        warnings.append(
            f"Left out: {rules} with personal data or a secret. Put a public address in --playbook."
        )
    if removed := [each for each in under_test.corrected.corrections if each.after is None]:
        warnings.append(
            f"Removed {counted(len(removed), 'example')} whose answer was corrected. A correction from "
            "production takes an example's place only with --quote-runs, and if it holds nothing private."
        )
    if kept := corrections.kept:
        warnings.append(
            f"Kept {counted(len(kept), 'example')} that may be yours, although a row has another answer: "
            f"{', '.join(kept):.200}. Delete an example to have it learnt again."
        )
    if unscored := summary["training"]["unscored"]:
        warnings.append(f"Nothing was learnt from {counted(unscored, 'task')} with an error or no verdict.")
    if summary["unscored"]:
        warnings.append(
            f"The figures leave out {counted(summary['unscored'], 'test task')} with an error or no verdict, "
            f"which count against adoption. For {learnt.proof.lost_to_faults:,}, that happened only with "
            "the playbook."
        )
    if under_test.unusable_replies:
        replies = counted(under_test.unusable_replies, "reply", "replies")
        warnings.append(f"{replies} of the reflector could not be used: empty, refused or cut off.")
    if under_test.cut_short:
        warnings.append(learn_text.CUT_SHORT)
    return warnings
