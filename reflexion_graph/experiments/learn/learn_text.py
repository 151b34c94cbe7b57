"""What learning found, in the sentences that the terminal and the page share."""

import json
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from reflexion_graph.engine.text import dollars
from reflexion_graph.experiments.report.formatting import (
    SMALLEST_GAIN,
    counted,
    listed,
    number,
    percent,
    points,
    points_range,
)
from reflexion_graph.memory.playbook import Playbook

Summary = Mapping[str, Any]

JUDGED_BY_MODEL = (
    "Only a model's judgement decides what is solved, so the gain may be that judge's weakness: a playbook "
    "can learn to please it. Check the judge with `reflexion audit`, or give the ground truth with --scorer."
)
QUOTES_TASKS = (
    "This playbook quotes your tasks. Names cannot be filtered out, so read it before you commit it."
)
NOT_QUOTED = (
    "Only rules are learnt from runs in production, since an example shows one user's text to others."
)
TRY_IT_LIVE = "To try it on a tenth of your live traffic, give your agent a log and this argument"
CUT_SHORT = "The search ended early, to leave enough of the budget for the test."


def headline(summary: Summary) -> str:
    """Whether the playbook is adopted, and why."""
    if summary["out_of_budget"]:
        return "Not adopted yet: the budget ended before the test did."
    if summary["method"] is None:
        return f"Not adopted: {_why_nothing(summary)}"
    if summary["unproven"]:
        failures = counted(summary["training"]["failed"], "failure")
        return f"Not adopted: the playbook from {failures} is unproven. {summary['unproven']}"
    if not summary["tasks"]:
        return "Not adopted: no test task could be scored both without and with the playbook."
    playbook = f"the playbook from {summary['method']}"
    if summary["gain"] == "solved":
        return f"Adopted: with {playbook}, clearly more tasks are {summary['solved_means']}."
    if summary["gain"] == "score":
        return f"Adopted: with {playbook}, the mean score is clearly higher."
    if summary["gain"]:
        return f"Adopted: with {playbook}, clearly more tasks need only one attempt."
    if summary["verdict"] == "hurts":
        return f"Not adopted: {playbook} makes the agent worse."
    if summary["harmed"]:
        return f"Not adopted: {playbook} clearly does worse on {listed(summary['harmed'])}."
    if summary["verdict"] == "helps":
        return f"Not adopted: the gain of {playbook} is unclear once the unscored tasks count against it."
    if summary["first_attempts"]["verdict"] == "helps":
        return f"Not adopted: {playbook} improves first attempts, but may solve fewer tasks in the end."
    return f"Not adopted: {playbook} shows no clear gain."


def _why_nothing(summary: Summary) -> str:
    training = summary["training"]
    if training["recorded"] and not training["failed"]:
        return "no recorded run is known to have failed, so there is nothing to learn."
    if not training["tasks"]:
        return "no row could be an example."
    if training["unscored"] == training["tasks"]:
        return "no training task could be scored."
    if not training["failed"]:
        return "the agent got every training task right at once, so there is nothing to learn."
    if left_out := summary["rules_left_out"]:
        return f"the reflector wrote {counted(len(left_out), 'rule')}, and none could be kept."
    return (
        f"no method made a playbook from the {counted(training['failed'], 'failure')}. Rules need a usable "
        "reply from the reflector, and examples need a right answer or a trial that passed."
    )


def next_steps(summary: Summary) -> list[str]:
    """What to do about a playbook that was not adopted."""
    if summary["adopted"]:
        return []
    if summary["out_of_budget"]:
        return ["Run the same command with a higher --cost-budget. It goes on from here."]
    if summary["method"] is None:
        return [_to_learn_anything(summary)]
    kept = f"The best candidate is in {summary['playbook']}."
    if summary["unproven"]:
        return [f"{kept} Read it before you try it, since nothing has tested it."]
    if not summary["tasks"] or (summary["verdict"] == "helps" and not summary["harmed"]):
        return [kept, "Fix the errors that the page shows for the test tasks, and try again with new ones."]
    if summary["harmed"] or summary["verdict"] == "hurts" or summary["difference"] < 0:
        return [
            kept,
            "See on the page which tasks it broke. Edit or delete the lines that did that, and check the "
            "result on new tasks with `reflexion compare`.",
        ]
    if summary["difference"] <= SMALLEST_GAIN:
        return [
            kept,
            "It changed next to nothing. Try a stronger --reflector-model, feedback that says what is wrong, "
            "or rows with right answers.",
        ]
    return [
        kept,
        f"It takes about {summary['tasks_needed']:,} test tasks to show a gain of this size, and there were "
        f"{summary['tasks']:,}. Give reflexion compare so many new ones and --playbook "
        f"{shlex.quote(summary['playbook'])}, or try it on live traffic with {summary['live_line']}.",
    ]


def _to_learn_anything(summary: Summary) -> str:
    training = summary["training"]
    if training["recorded"] and not training["failed"]:
        return (
            "Mark the wrong runs with add_feedback, or name the column of outcomes with --columns score=NAME."
        )
    if training["unscored"] == training["tasks"]:
        return "Give the rows right answers, or the agent an evaluator that can tell, and fix any errors."
    if not training["failed"]:
        return "Add tasks that the agent gets wrong, or a stricter --scorer."
    return "Try a stronger --reflector-model or a higher --max-tokens, or give the rows right answers."


def changed(summary: Summary) -> list[str]:
    """What became of the earlier round's rules and examples, and of the rules that could not be kept."""
    lines = []
    for each in summary["changes"]:
        if each["of"] == "rule" and each["before"] and each["after"]:
            lines.append(f"Reworded: {each['before']} \u2192 {each['after']}")
        elif each["of"] == "rule" and each["before"]:
            lines.append(f"Retired: {each['before']}")
    if examples := [each for each in summary["changes"] if each["of"] == "example" and each["after"]]:
        lines.append(f"Replaced {counted(len(examples), 'example')} whose answer was corrected.")
    if left_out := summary["rules_left_out"]:
        lines.append(f"{counted(len(left_out), 'rule')} could not be kept. The page says why.")
    return lines


def taken_as_learnt(rules: int) -> str:
    return (
        f"The playbook's list of rules has the form that `learn` writes, so its {counted(rules, 'rule')} may "
        "be reworded or retired. Lines of your own are safe under any other heading."
    )


def live_line(own: Playbook, candidate: Path) -> str:
    """The argument that shares the traffic between the playbook so far and the candidate."""
    first = json.dumps(str(own.path), ensure_ascii=False) if own.path else "None"
    if own.path is None and (own.text or own.examples):
        first = "your_playbook"
    return f"playbook={{{first}: 0.9, {json.dumps(str(candidate), ensure_ascii=False)}: 0.1}}"


def figures(summary: Summary) -> list[str]:
    """Before and after, what changed, and what it cost."""
    if not summary["tasks"]:
        return []
    lines = [f"{summary['solved_means'].capitalize()}: {_change(summary)}"]
    if summary["max_trials"] > 1:
        lines.append(f"At the first attempt: {_change(summary['first_attempts'])}")
    if summary["scores"]:
        lines.append(f"Mean score: {_change(summary['scores'])}")
    once = summary["counted_once"]
    lines.append(f"It fixed {counted(once['fixed'], 'task')} and broke {once['broke']:,}.")
    if once["rows"] > summary["tasks"]:
        lines.append(f"The test has {once['rows']:,} rows. Those that are related count as one task.")
    return [*lines, *_about_retrieval(summary), payback(summary)]


def _about_retrieval(summary: Summary) -> Iterator[str]:
    if retrieval := summary["retrieval"]:
        search = "meaning, which needs the extra `embeddings`" if retrieval["embeddings"] else "their words"
        examples = counted(retrieval["examples"], "example")
        yield f"A task gets the nearest {retrieval['count']} of {examples}, by {search}."
    if summary["nearest"] is not None:
        yield f"Copying the nearest example's answer, with no model, solves {percent(summary['nearest'])}."


def _change(figures: Summary) -> str:
    return (
        f"{percent(figures['before'])} before and {percent(figures['after'])} after, on "
        f"{counted(figures['tasks'], 'unseen task')}: {points(figures['difference'])} points, "
        f"95% interval {points_range(figures['interval'])}."
    )


def payback(summary: Summary) -> str:
    if not (unit := summary["payback_unit"]):
        return "What a task costs is unknown."
    before, after = (amount(summary["per_task"][side][unit], unit) for side in ("before", "after"))
    learning = amount(summary["learning_spent"][unit], unit)
    costs = f"A task takes {before} before and {after} after. Learning took {learning}"
    if summary["payback_tasks"] is None:
        return f"{costs}, and the playbook saves none of that."
    return f"{costs}, which is saved again after {counted(summary['payback_tasks'], 'task')}."


def amount(value: float, unit: str) -> str:
    if unit == "cost":
        return dollars(value)
    return f"{number(value)} {'tokens' if unit == 'tokens' else 'model calls'}"


def line_to_paste(agent: Mapping[str, Any], path: Path, *, has_examples: bool) -> tuple[str, str]:
    """Where the playbook goes in the agent that is so described, and the line."""
    shape, quoted = agent["shape"], json.dumps(str(path), ensure_ascii=False)
    if shape == "middleware":
        return "Add this argument to your ReflexionMiddleware", f"playbook={quoted}"
    if shape == "wired":
        return "Add this argument to your Reflexion(...)", f"playbook={quoted}"
    if shape == "graph" and has_examples:
        keys = "".join(
            f", {name}={json.dumps(agent[name])}" for name in ("task_key", "answer_key") if agent[name]
        )
        arguments = f"actor=graph{keys}, evaluator=bool, max_trials=1, playbook={quoted}"
        line = f"graph = create_reflexion_agent({arguments})"
        return "Make your graph the actor of one trial, as it was tested", line
    if shape == "graph" and agent["task_key"]:
        line = f'advice = Path({quoted}).read_text("utf-8")'
        return "Put its text where your nodes call get_advice(), as it was tested", line
    if shape == "graph":
        line = f'request = Path({quoted}).read_text("utf-8") + "\\n" + request'
        return "Put it ahead of the request that your graph gets, as it was tested", line
    flag = f"--playbook {shlex.quote(str(path))}"
    return f"Pass {flag} to a command, or add this argument to create_reflexion_agent", f"playbook={quoted}"
