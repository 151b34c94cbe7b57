"""The nodes of the tree search. They steer the loop's own actor, evaluator and reflector nodes."""

import re
from dataclasses import replace
from typing import Any, cast

from reflexion_graph import nodes
from reflexion_graph.engine.loop.node_context import NodeContext
from reflexion_graph.engine.loop.side_effects import guarding_tools, with_results
from reflexion_graph.engine.loop.spending import charged, side_by_side, spending_of
from reflexion_graph.engine.messages.layout import reviewer_messages, trajectory
from reflexion_graph.engine.models.meter import Meter
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.engine.models.usage import total
from reflexion_graph.engine.runtime.driver import BuiltinRole, call
from reflexion_graph.engine.settings.context import Settings
from reflexion_graph.engine.storage.upgrades import upgraded_branch
from reflexion_graph.engine.validation.results import as_evaluation
from reflexion_graph.prompts import render
from reflexion_graph.roles import Attempt, Brief, Evaluation, Evaluator, Submission
from reflexion_graph.search.state import Branch, SearchState
from reflexion_graph.search.tree import Search, Tree, is_partial
from reflexion_graph.state import Pending, Update, has_no_gain


def check_schedule(settings: Settings) -> None:
    if set(settings["schedule"]) != {"reflect"}:
        raise ValueError("A search chooses its own moves, so it cannot follow a schedule. Leave that out.")


async def select(search: Search, state: SearchState, run: NodeContext) -> Update:
    """Choose the nodes to expand, and the failures to reflect on before that."""
    settings, trials = state["settings"], state["trials"]
    check_schedule(settings)
    if has_no_gain(state):
        return {"status": "stalled"}
    tree = Tree(trials, settings["patience"])
    if search.method == "lats":
        frontier = tree.by_uct(search)
    else:
        frontier = tree.last_beam(search.beam) if trials else [0]
    if trials:
        run.emit("selected", trials=frontier)
    room = max(0, settings["max_trials"] - len(trials))
    parents = [parent for parent in frontier for _ in range(min(search.width, room))][:room]
    if not parents or tree.depth[parents[0]] == search.max_depth:
        exhausted = frontier or search.max_depth in tree.depth.values()
        return {"status": "out_of_trials" if exhausted else "stalled"}
    newest = range(state["expanded"] + 1, len(trials) + 1) if trials else []
    candidates = newest if search.method == "lats" else frontier
    failed = [number for number in candidates if number and not is_partial(trials[number - 1])]
    unreflected = [number for number in failed if number not in tree.repeats]
    return {
        "parents": parents,
        "unreflected": unreflected,
        "expanded": len(trials),
        "children": None,
        "queue": [],
    }


async def actor(branch: Branch, run: NodeContext) -> Update:
    """Make one child, or several if the actor returns a list. Siblings run in parallel."""
    parent, window = branch["parent"], branch["settings"]["max_reflections"]
    lineage = upgraded_branch(branch, lambda trials: Tree(trials, None).lineage(parent, window))["lineage"]
    above = lineage["above"]
    carries_on = above is not None and is_partial(above)
    failed = None if carries_on else above
    brief = Brief(
        **await run.request("actor", branch),
        reflections=lineage["reflections"],
        previous=failed,
        prefix=above["steps"] if above and carries_on else [],
        max_steps=1,
        move="reflect" if failed else None,
        trial=lineage["trials"] + branch["slot"] + 1,
        repeated=lineage["repeated"],
        rejected_answers=lineage.get("rejected_answers", []),
    )

    async def make_children(meter: Meter) -> list[Pending]:
        result: object = await call(run.config.actor, brief)
        results = result if isinstance(result, list) else [result]
        first, *others = results or [Attempt(error=render(brief, "reply_empty"))]
        # One call made them all, so the first bears its cost.
        return [
            run.pending(first, brief, branch, meter.usage, meter.model),
            *(run.pending(each, brief, branch, total(), meter.model) for each in others),
        ]

    async with guarding_tools(branch, run.config, brief, parallel=True) as calls:
        made, meter = await nodes.act(branch, run, brief, make_children, announce={"parent": parent})
    attempts = [{**attempt, "parent": parent} for attempt in made or []]
    child = {"slot": branch["slot"], "attempts": attempts, "ending": meter.ending, **spending_of(meter)}
    return {"children": [{**child, "once_results": calls} if calls else child]}


async def gather(state: SearchState, run: NodeContext) -> Update:
    """Line the children up. They are evaluated one by one, because each evaluation may build on the last."""
    children = sorted(state["children"], key=lambda child: child["slot"])
    queue = [attempt for child in children for attempt in child["attempts"]]
    room = state["settings"]["max_trials"] - len(state["trials"])
    update = {"children": None, "queue": queue[:room], **charged(state, side_by_side(children))}
    update |= with_results(state, [each for child in children for each in child.get("once_results", [])])
    if not queue:
        update |= children[0].get("ending", {})
    return update


async def evaluator(search: Search, state: SearchState, run: NodeContext) -> Update:
    """A finished attempt goes to the evaluator. A partial one gets a value, which can never pass it."""
    attempt, queue = next(iter(state["queue"]), None), state["queue"][1:]
    if attempt and is_partial(cast(Any, attempt)):
        run = replace(run, config=replace(run.config, evaluator=search.value))
    return {**await nodes.evaluator(cast(SearchState, {**state, "attempt": attempt}), run), "queue": queue}


async def reflector(state: SearchState, run: NodeContext) -> Update:
    """Reflect on one of the failures that `select` listed."""
    number, *unreflected = state["unreflected"]
    return {**await nodes.reflector(state, run, number), "unreflected": unreflected}


@BuiltinRole
async def model_value(submission: Submission) -> float:
    """The model's guess, from 0 to 10, that the steps so far lead to the goal. An unreadable one is 5."""
    request = render(submission, "value_request", steps=trajectory(submission.steps) or submission.answer)
    reply = await ask(submission.model, reviewer_messages(submission, "value", request))
    text = re.sub(r"(?:/|out of) ?10\b|\b0 (?:to|-) 10\b", "", reply["text"])
    marks = re.findall(r"(?i)score\W+(\d+(?:\.\d+)?)", text) or re.findall(r"\A\W*(\d+(?:\.\d+)?)\b", text)
    return float(marks[-1]) / 10 if marks and float(marks[-1]) <= 10 else 0.5


def never_passing(value: Evaluator) -> BuiltinRole[Submission, Evaluation]:
    """The value as an evaluator. It scores a partial attempt, which cannot pass however good it looks."""

    async def evaluate(submission: Submission) -> Evaluation:
        verdict = as_evaluation(await call(value, submission), submission)
        feedback = verdict.feedback or render(submission, "unfinished")
        return Evaluation(False, verdict.score, feedback, "an estimate", by_model=True)

    return BuiltinRole(evaluate)
