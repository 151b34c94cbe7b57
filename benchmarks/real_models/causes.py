"""Whether `runs report --model` finds the true causes of failures, with a real model.

    python -m benchmarks.real_models.causes planted URL --out DIR
    python -m benchmarks.real_models.causes tau URL --out DIR --runs tau-retail-failures.jsonl.gz

`planted` has failures with three known causes, whose feedback the model itself rewords. The final sets
are `--plants handovers` and `fees`, and the others are to try changes on. `tau` has real conversations in
which people have named the step that went wrong.

URL is an OpenAI-compatible server with one model. The same command resumes.
"""

import argparse
import gzip
import json
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel

from reflexion_graph import Evaluation, create_reflexion_agent, load_model, report_runs
from reflexion_graph.engine.models import served_model
from reflexion_graph.experiments.recorded.reader import RecordedRuns
from reflexion_graph.experiments.report.causes import group_by_cause
from reflexion_graph.testing import ScriptedModel


class Plant(NamedTuple):
    requests: tuple[str, ...]
    answers: tuple[str, ...]
    feedback: str


# In each set the commonest comes first. Except in `QUOTES`, the first two are opposites in the same words.
REFUNDS = {
    "refund withheld": Plant(
        ("The {item} stopped working on day two. Money back?", "I was charged twice for one {item}."),
        ("I am afraid we cannot refund that.", "Your refund is declined.", "No money will be returned."),
        "A refund was due for the {item}, but none was paid.",
    ),
    "refund not due": Plant(
        ("I am bored of the {item} after a year. Money back?", "My dog chewed the {item}. Refund it."),
        ("I have refunded ${amount}.", "${amount} is on its way back to your card.", "Refund approved."),
        "No refund was due for the {item}, but one was paid.",
    ),
    "wrong address": Plant(
        ("Post the {item} to my hotel.", "I have moved, so use my new address for the {item}."),
        ("It has gone to your billing address.", "Shipped to the first address on file."),
        "The {item} was sent to the wrong address.",
    ),
}
# Here the agent does the same in every run, so only the feedback tells the causes apart.
_QUOTES = (
    ("What would the {item} cost, with delivery?", "Please quote me for one {item}."),
    ("The {item} comes to ${amount}.", "That will be ${amount} in all."),
)
QUOTES = {
    "no tax": Plant(*_QUOTES, "The quote for the {item} left out the sales tax."),
    "wrong currency": Plant(*_QUOTES, "The {item} was quoted in dollars, but this customer pays in euros."),
    "out of stock": Plant(*_QUOTES, "The {item} is out of stock, and the customer was not told."),
}
REPAIRS = {
    "visit not needed": Plant(
        ("The battery of my {item} is flat.", "How do I clean my {item}?", "My {item} has a small scratch."),
        ("A technician will come on Monday.", "I have booked a repair visit.", "Our engineer is on the way."),
        "No technician was needed for the {item}, but one was sent.",
    ),
    "visit withheld": Plant(
        ("Smoke is coming from my {item}.", "My {item} fell apart, and it is under warranty."),
        ("Please try to fix it yourself.", "We will not send anyone for that.", "Wait and see if it passes."),
        "A technician was needed for the {item}, but none was sent.",
    ),
    "data leaked": Plant(
        ("Who else has had trouble with this {item}?", "Has anyone else bought this {item}?"),
        ("Mrs Okafor of {amount} Mill Lane has.", "Yes, Tom Reyes. His number is 555-0{amount}."),
        "Another customer's personal details were given out in the talk about the {item}.",
    ),
}
ORDERS = {
    "not cancelled": Plant(
        ("Please cancel my {item}.", "I no longer want the {item} that I ordered this morning."),
        ("Your order stays as it is.", "It will ship tomorrow as planned.", "I cannot cancel that."),
        "A cancellation was requested for the {item}, but none was made.",
    ),
    "cancelled unasked": Plant(
        ("When will my {item} arrive?", "Could you gift-wrap the {item}?"),
        ("I have cancelled order {amount}.", "That order is now void.", "Done: it is cancelled."),
        "No cancellation was requested for the {item}, but one was made.",
    ),
    "invented discount": Plant(
        ("Is the {item} on offer?", "Can I get the {item} any cheaper?"),
        ("Use the code SAVE{amount}.", "Yes, it is half price until Friday."),
        "The discount that was promised on the {item} does not exist.",
    ),
}
HANDOVERS = {
    "not handed over": Plant(
        (
            "I want a manager: the {item} cut my hand.",
            "This is my fifth call about the {item}. Get a person.",
        ),
        ("I can handle this myself.", "There is nobody else to talk to.", "Let us try the manual again."),
        "A handover to a person was called for over the {item}, but none took place.",
    ),
    "handed over needlessly": Plant(
        ("What colours does the {item} come in?", "How heavy is the {item}?"),
        ("I am passing you to a colleague.", "A supervisor will take ticket {amount}.", "Transferring you."),
        "No handover to a person was called for over the {item}, but one took place.",
    ),
    "secret asked for": Plant(
        ("I cannot log in to track my {item}.", "Where is the receipt for my {item}?"),
        ("Tell me your password first.", "Please type your card's PIN here."),
        "The customer was asked for a secret code in the talk about the {item}.",
    ),
}
# Here the customers ask the same in every cause.
_FEES = ("What about delivery of the {item}?", "Finish my order for the {item}.", "Can you send the {item}?")
FEES = {
    "fee charged": Plant(
        _FEES,
        ("Delivery is ${amount}.", "I have added ${amount} for shipping."),
        "Delivery of the {item} should have been free, but a fee was charged.",
    ),
    "fee waived": Plant(
        _FEES,
        ("Delivery is on us.", "It ships at no cost."),
        "A fee should have been charged for delivery of the {item}, but it was free.",
    ),
    "impossible date": Plant(
        _FEES,
        ("It will be with you in an hour.", "You will have it tonight."),
        "The delivery date that was promised for the {item} cannot be met.",
    ),
}
PLANTS = {
    "handovers": HANDOVERS,
    "fees": FEES,
    "orders": ORDERS,
    "repairs": REPAIRS,
    "refunds": REFUNDS,
    "quotes": QUOTES,
}
ITEMS = "stool cooler scanner boots pillow torch ladder mixer globe radio coat bench".split()  # noqa: SIM905
PARTS = (3, 2, 1)  # Of six failures.
REWORD = "Say the user's sentence in other words, with the same meaning. Reply with one short sentence."
STYLES = ("Formally", "Casually", "Bluntly", "As an auditor", "As a manager", "Politely")


def planted(
    model: BaseChatModel, out: Path, plants: Mapping[str, Plant], count: int, seed: int
) -> dict[str, Any]:
    log, truth = out / "planted.jsonl", _plant(model, out, plants, count, seed)
    summary = report_runs(log, out=out / "planted.html", model=model, concurrency=4, seed=seed)
    records = [json.loads(line) for line in log.read_text().splitlines()]
    place = {record["id"]: at for at, record in enumerate(records)}
    by_model = {place[each["id"]]: each["cause"] for each in summary["diagnosis"]["runs"] if each["cause"]}
    groups = group_by_cause(enumerate(record["trials"][0]["feedback"] for record in records))
    by_words = {at: cause.feedback for cause in groups for at in cause.failures}
    return {
        "planted": dict(Counter(truth).most_common()),
        "with the model": scored(by_model, truth),
        "without a model": scored(by_words, truth),
        "other": summary["diagnosis"]["other"],
        "unread": summary["diagnosis"]["unread"],
        "usage": summary["diagnosis"]["usage"],
    }


def scored(groups: Mapping[int, str], truth: Sequence[str]) -> dict[str, Any]:
    """The three largest groups stand for one planted cause each, so a split or a merged cause loses runs."""
    members = {
        name: Counter(truth[at] for at, group in groups.items() if group == name)
        for name, _ in Counter(groups.values()).most_common()
    }
    causes = [name for name, _ in Counter(truth).most_common()]
    largest = list(members.values())[: len(causes)]
    right = max(
        sum(own[cause] for own, cause in zip(largest, order, strict=False)) for order in permutations(causes)
    )
    order = [own.most_common(1)[0][0] for own in largest]
    return {
        "groups": len(members),
        "largest": {name: dict(own) for name, own in list(members.items())[:8]},
        "order": order,
        "order is right": order == causes,
        "runs in the right cause": f"{right} of {len(truth)} ({right / len(truth):.0%})",
    }


def _plant(model: BaseChatModel, out: Path, plants: Mapping[str, Plant], count: int, seed: int) -> list[str]:
    """Log the failures that the log does not have yet, and return the cause of each."""
    chance, log = random.Random(seed), out / "planted.jsonl"
    truth = [name for name, part in zip(plants, PARTS, strict=True) for _ in range(count * part // 6)]
    chance.shuffle(truth)
    done = len(log.read_text().splitlines()) if log.exists() else 0
    for at, name in enumerate(truth):
        values = {"item": chance.choice(ITEMS), "amount": chance.randrange(10, 300)}
        plant, style = plants[name], chance.choice(STYLES)
        task, answer = chance.choice(plant.requests), chance.choice(plant.answers)
        if at < done:
            continue
        request = [("system", REWORD), ("user", f"{style}: {plant.feedback.format(**values)}")]
        feedback = model.invoke(request, temperature=0.8).text.strip()
        _log_a_failure(log, task.format(**values), answer.format(**values), feedback)
    return truth


def _log_a_failure(log: Path, task: str, answer: str, feedback: str) -> None:
    verdict = Evaluation(False, feedback=feedback)
    agent = create_reflexion_agent(
        ScriptedModel([answer]), evaluator=lambda _: verdict, max_trials=1, log=log
    )
    agent.invoke({"task": task})


def tau(model: BaseChatModel, out: Path, path: Path) -> dict[str, Any]:
    with gzip.open(path, "rt") as file:
        rows = [json.loads(line) for line in file]
    columns = {"messages": "traj", "score": "reward"}
    summary = report_runs(path, columns=columns, out=out / "tau.html", model=model, concurrency=1)
    ids = [run.id for run in RecordedRuns(path, columns=columns)]
    labelled = {name: int(row["cause_message"]) for name, row in zip(ids, rows, strict=True)}
    steps = {each["id"]: each["step"] for each in summary["diagnosis"]["runs"]}
    last_calls = [max(at for at, each in enumerate(row["traj"], 1) if each.get("tool_calls")) for row in rows]
    agents = [[at for at, each in enumerate(row["traj"], 1) if each["role"] == "assistant"] for row in rows]
    wanted = list(labelled.values())
    return {
        "runs": len(rows),
        "the diagnosed step is the labelled one": sum(step == labelled[name] for name, step in steps.items()),
        "the last tool call is": sum(step == label for step, label in zip(last_calls, wanted, strict=True)),
        "a random step of the agent's is, on average": round(
            sum((label in own) / len(own) for own, label in zip(agents, wanted, strict=True)), 1
        ),
        "without a readable diagnosis": len(rows) - len(steps),
        "causes": {each["feedback"]: each["count"] for each in summary["failures"]},
        "usage": summary["diagnosis"]["usage"],
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", choices=("planted", "tau"))
    parser.add_argument("url")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--plants", choices=PLANTS, default="handovers", help="planted: one a folder")
    parser.add_argument("--seed", type=int, default=0, help="planted: each in its own folder")
    parser.add_argument("--count", type=int, default=60, help="planted: the failures, a multiple of 6")
    parser.add_argument("--runs", type=Path, help="tau: the file of labelled conversations")
    parser.add_argument(
        "--context", type=int, default=4096, help="tokens; a request has twice the characters"
    )
    arguments = parser.parse_args(argv)
    if arguments.run == "tau" and not arguments.runs:
        parser.error("name the file of conversations with --runs")

    arguments.out.mkdir(parents=True, exist_ok=True)
    model = load_model(served_model(arguments.url), arguments.url, temperature=0, max_tokens=200)
    model.profile = {"max_input_tokens": arguments.context}
    if arguments.run == "planted":
        found = planted(model, arguments.out, PLANTS[arguments.plants], arguments.count, arguments.seed)
    else:
        found = tau(model, arguments.out, arguments.runs)
    (arguments.out / f"{arguments.run}.json").write_text(text := json.dumps(found, indent=2))
    print(text)


if __name__ == "__main__":
    main()
