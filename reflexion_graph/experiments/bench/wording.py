"""A benchmark's findings in words, and its recommendation as code."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from reflexion_graph.experiments.report.words import SMALLEST_GAIN
from reflexion_graph.text import dollars

_MOVES = {
    "reflect": "reflect",
    "rethink": "reflect and start afresh",
    "revise": "revise from the feedback",
    "retry": "retry",
    "escalate": "escalate",
}


def verdict(summary: Mapping[str, Any]) -> str:
    """The headline comparison, in one sentence."""
    if summary["unfinished"]:
        return f"The benchmark is unfinished ({summary['unfinished']} to go), so it gives no verdict yet."
    if not summary["comparisons"]:
        return "One strategy was run, so there is nothing to compare."
    head = summary["comparisons"][0]
    if not head["tasks"]:
        return "No task could be scored: none had tests, an answer or a verdict of passed or failed."
    low, high = (f"{100 * end:+.1f}" for end in head["interval"])
    setting = f"At equal {head['matched']}" + (", with oracle feedback" if summary["oracle_feedback"] else "")
    figures = f"{100 * head['difference']:+.1f} points on {head['tasks']} tasks, 95% interval {low} to {high}"
    if head["verdict"] != "unclear":
        return (
            f"{setting}, {head['strategy']} {head['verdict']} compared with {head['baseline']} ({figures})."
        )
    gap = 100 * max(abs(head["difference"]), SMALLEST_GAIN)
    needed = round(head["tasks_needed"], 2 - len(str(head["tasks_needed"])))
    next_step = (
        f"it would take about {needed:,} tasks to show a gap of {gap:.0f} points"
        if head["tasks_needed"] > head["tasks"]
        else "any gap is small"
    )
    question = f"whether {head['strategy']} beats {head['baseline']}"
    return f"{setting}, it is unclear {question} ({figures}); {next_step}."


def option_name(option: Mapping[str, Any]) -> str:
    if option["max_trials"] > 1:
        return f"{option['strategy']}, {option['max_trials']} trials"
    model = " on the strong model" if option["starts_strong"] else ""
    return f"one attempt{model}{' with lessons' if option['lessons'] else ''}"


def advice(chosen: Mapping[str, Any]) -> str:
    """The recommendation, in a few sentences."""
    how = f" on {chosen['model']}" * chosen["starts_strong"] + " with lessons" * chosen["lessons"]
    limit = f"up to {chosen['max_trials']} trials"
    if not chosen["best"]["solved"]:
        return "No strategy solved any task. Read a few attempts in the report before you spend more."
    if chosen["max_trials"] == 1:
        what = f"One attempt{how} is enough."
    elif chosen["schedule"] == ["retry"]:
        what = f"Just retry{how}, {limit}."
    else:
        start = f"Start on {chosen['model']}. " if "escalate" in chosen["schedule"] else ""
        moves = ", then ".join(_MOVES[move] for move in chosen["schedule"])
        what = f"{start}After a failure, {moves}{how}, {limit}."
    price = f"{dollars(chosen['cost'])}" if chosen["cost"] else f"{chosen['tokens']:,.0f} tokens"
    spends = f", for {price} a task" if chosen["cost"] or chosen["tokens"] else ""
    text = f"{what} Expect about {chosen['solved']:.0%} solved{spends}."
    if chosen["may_lose"]:
        best = chosen["best"]
        text += (
            f" The best here ({option_name(best)}) solved {best['solved']:.0%} "
            f"against {chosen['measured']:.0%}, which is not clearly more; "
            f"the true gap may be up to {100 * chosen['may_lose']:.0f} points."
        )
    return text


def code(chosen: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    """The factory's call. A model that was given as an object is a variable in it."""
    lines = "".join(f"    {line}\n" for line in _arguments(chosen, settings))
    return f"agent = create_reflexion_agent(\n{lines})"


def _arguments(chosen: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator[str]:
    names, stronger = settings.get("model_names") or {}, settings.get("escalate_to") or []

    def spelt(role: str, variable: str) -> str:
        return json.dumps(names[role], ensure_ascii=False) if role in names else variable

    ladder = [
        spelt(f"escalate_to[{at}]", "strong_model" if at == len(stronger) - 1 else f"model_{at + 2}")
        for at in range(len(stronger))
    ]
    first = ladder[-1] if chosen["starts_strong"] else spelt("model", "model")
    at_url = settings["base_url"] and first.startswith('"')
    remarks = [f"at temperature {settings['temperature']}"] * (settings["temperature"] is not None)
    remarks += ["on the server that OPENAI_BASE_URL must name"] * bool(at_url)
    yield f"{first}," + (f"  # Measured {', '.join(remarks)}." if remarks else "")
    yield "evaluator=evaluator,  # And your other arguments."
    if chosen["max_trials"] > 1:
        yield f"schedule={json.dumps(chosen['schedule'])},"
    if settings["reflector_model"] and {"reflect", "rethink"} & set(chosen["schedule"]):
        yield f"reflector_model={spelt('reflector_model', 'reflector_model')},"
    if "escalate" in chosen["schedule"]:
        yield f"escalate_to={ladder[0]}," if len(ladder) == 1 else f"escalate_to=[{', '.join(ladder)}],"
    yield f"max_trials={chosen['max_trials']},"
    if chosen["lessons"]:
        yield "lessons=True,"
        yield "store=store,  # The lessons that were measured are in lessons.yaml."
