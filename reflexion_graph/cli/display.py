"""What a run looks like in a terminal. Text from users and models is never markup."""

import json
import signal
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from reflexion_graph.engine.messages.layout import trajectory
from reflexion_graph.engine.text import clip, dollars, printable, storable
from reflexion_graph.roles import Usage

progress = Console(stderr=True, soft_wrap=True, markup=False, highlight=False, emoji=False)
output = Console(soft_wrap=True, markup=False, highlight=False, emoji=False)

_VERDICTS = {True: ("Passed", "green"), False: ("Failed", "red"), None: ("Not verified", "yellow")}


def note(text: str, style: str = "dim") -> None:
    """Print a line for the user, on standard error."""
    progress.print(printable(text), style=style)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_answer(text: str) -> None:
    """Exactly the answer for a pipe or a file, and harmless in a terminal."""
    text = printable(text) if sys.stdout.isatty() else text
    sys.stdout.buffer.write(text.removesuffix("\n").encode() + b"\n")
    sys.stdout.flush()


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*headers, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(" ".join(printable(str(cell)).split())) for cell in row))
    Console(width=None if output.is_terminal else 1000).print(table)


def cost(usage: Usage) -> str:
    read, written = usage["input_tokens"], usage["output_tokens"]
    tokens = (
        "tokens not reported" if read is None or written is None else f"{read:,} tokens in, {written:,} out"
    )
    calls = "1 model call" if usage["calls"] == 1 else f"{usage['calls']} model calls"
    price = "cost unknown" if usage.get("cost") is None else dollars(usage["cost"])
    return f"{calls}, {tokens}, {price}, {usage['seconds']:.1f} s"


def trial_title(number: int, move: str | None) -> str:
    return f"Trial {number} ({move})" if move else f"Trial {number}"


def show_section(console: Console, title: str, text: str, style: str = "bold") -> None:
    console.print(printable(title), style=style)
    if text:
        console.print("\n".join(f"  {line}" for line in printable(text).split("\n")))


def show_trial(console: Console, trial: Mapping[str, Any]) -> None:
    if trial["steps"]:
        show_section(console, "Steps", trajectory(trial["steps"]))
    title = f"Attempt by {trial['model']}" if trial.get("model") else "Attempt"
    show_section(console, title, clip(trial["answer"], 20_000))
    verdict, colour = _VERDICTS[trial["passed"]]
    title = f"{verdict}: {trial['basis']}".removesuffix(": ")
    show_section(console, title, trial["feedback"], f"bold {colour}")


def show_reflection(console: Console, reflection: str | None, reason: str | None = None) -> None:
    show_section(console, "Reflection", reflection or f"(none was kept) {reason or ''}".strip(), "bold cyan")


def show_lessons(console: Console, lessons: Sequence[Mapping[str, Any]]) -> None:
    lines = [
        f"{each['id']}: {each['text'] if each['shown'] else '(hidden from the actor, to measure its effect)'}"
        for each in lessons
    ]
    if lines:
        show_section(console, "Lessons", "\n".join(lines), "bold magenta")


def show_tree(console: Console, trials: Sequence[Mapping[str, Any]]) -> None:
    nodes = [Tree("Search")]
    for number, trial in enumerate(trials, 1):
        partial = trial["details"].get("ended") is False
        verdict, colour = ("Partial", "none") if partial else _VERDICTS[trial["passed"]]
        gist = " ".join(printable(trial["answer"].strip().rpartition("\n")[2]).split())[:60]
        best = " (best)" if number == trials[-1]["best"] else ""
        label = f"{number}. {verdict} {trial['score'] or 0:.2f}{best}: {gist}"
        nodes.append(nodes[trial["parent"]].add(Text(label, colour)))
    console.print()
    console.print(nodes[0])


def ask_person(question: Mapping[str, Any]) -> str | None:
    """A line from standard input, or `None` if there is none or the person presses Ctrl-C."""
    show_section(progress, "Draft", question["answer"])
    progress.print(question["question"], style="bold", end=" ")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return storable(next((line.strip() for line in sys.stdin if line.strip()), "")) or None
    except (KeyboardInterrupt, OSError):
        return None
    finally:
        signal.signal(signal.SIGINT, handler)


class Watcher:
    """Draws a run on standard error from its `custom` events, and in a terminal its tokens too."""

    def __init__(self) -> None:
        self.live = Live(console=progress, transient=True, refresh_per_second=8)
        self.spinner, self.draft = Spinner("dots", "working"), ""

    def token(self, text: str) -> None:
        self.draft = (self.draft + text)[-2000:]
        tail = "\n".join(printable(self.draft).split("\n")[-12:])
        self.live.update(Group(Text(tail, style="dim"), self.spinner))

    def event(self, event: Mapping[str, Any]) -> None:
        self.draft = ""
        self.live.update(self.spinner if progress.is_terminal else "")
        match event["event"]:
            case "recalled":
                show_lessons(progress, event["lessons"])
            case "learned":
                if lesson := event["lesson"]:
                    show_section(progress, f"Learnt {lesson['id']}", lesson["text"], "bold magenta")
                if event["retired"]:
                    note(f"Retired as harmful: {', '.join(event['retired'])}")
            case "trial_started" if "parent" not in event:
                progress.print(f"\n{trial_title(event['trial'], event.get('move'))}", style="bold reverse")
            case "evaluated":
                if "parent" in event:  # Siblings start together, so each is announced with its result.
                    parent = event["parent"] or "the start"
                    progress.print(f"\nTrial {event['trial']}, from {parent}", style="bold reverse")
                show_trial(progress, event)
            case "reflected":
                show_reflection(progress, event["reflection"], event.get("reason"))
