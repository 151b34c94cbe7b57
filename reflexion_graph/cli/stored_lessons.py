"""What the actions of `reflexion lessons` do."""

import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

from reflexion_graph.cli.display import note, output, print_answer, print_json, print_table, show_section
from reflexion_graph.cli.exits import explain
from reflexion_graph.cli.models import flagged_models, warm_up
from reflexion_graph.cli.options import writable
from reflexion_graph.engine.text import write_atomically
from reflexion_graph.memory.lessons.consolidation import Change, apply, propose
from reflexion_graph.memory.lessons.credit import Credit, credit_of
from reflexion_graph.memory.lessons.distilling import keep
from reflexion_graph.memory.lessons.exchange import checked_text, exported, imported
from reflexion_graph.memory.lessons.lesson import Lesson, new_lesson, reworded, short_id, with_status
from reflexion_graph.memory.lessons.store import LessonStore


async def list_lessons(arguments: Namespace, lesson_store: LessonStore) -> None:
    used = await lesson_store.all("counts")
    rows = [
        await _measured(lesson_store, lesson, used=lesson["id"] in used)
        for lesson in await lesson_store.lessons()
    ]
    if arguments.json:
        print_json(rows)
    elif not rows:
        note("No lessons yet. Run a command with --lessons, or add one with: reflexion lessons add TEXT")
    else:
        cells = (
            (row["id"], _status(row), row["shown"], row["withheld"], _effect(row), row["text"])
            for row in rows
        )
        print_table(("ID", "Status", "Shown", "Withheld", "Effect, points", "Lesson"), cells)


async def show_lessons(arguments: Namespace, lesson_store: LessonStore) -> None:
    lesson = await _find(arguments, lesson_store)
    origins = [lesson["origin"], *(await lesson_store.all(f"origins-{lesson['id']}-")).values()]
    row = await _measured(lesson_store, lesson)
    row["origins"] = origins
    if arguments.json:
        print_json(row)
        return
    show_section(output, f"{row['id']}: {_status(row)}", row["text"])
    counts = "{shown_wins} of {shown} passed with it, {withheld_wins} of {withheld} without".format(**row)
    show_section(output, "First attempts", f"{counts}. Effect in points: {_effect(row)}")
    for origin in origins:
        show_section(output, f"Origin: {origin['kind']}, {origin['created']}", origin["task"])
    for text in row["earlier_texts"]:
        show_section(output, "Earlier wording", text)


async def add_lessons(arguments: Namespace, lesson_store: LessonStore) -> None:
    text = checked_text(arguments.text)
    lesson = await keep(
        lesson_store, new_lesson(short_id(text, len(await lesson_store.lessons())), text, "person")
    )
    if lesson["text"] != text or lesson["status"] != "active":
        note(f"Merged into a copy of it, which is {lesson['status']}: {lesson['text']}")
    if arguments.json:
        print_json(lesson)
    else:
        print(lesson["id"])


async def edit_lessons(arguments: Namespace, lesson_store: LessonStore) -> None:
    if arguments.text is None and not arguments.status:
        raise ValueError("Give the new text, --retire or --restore.")
    lesson = await _find(arguments, lesson_store)
    if arguments.text is not None:
        lesson = reworded(lesson, checked_text(arguments.text))
    await lesson_store.save(with_status(lesson, arguments.status or lesson["status"]))
    await show_lessons(arguments, lesson_store)


async def remove_lessons(arguments: Namespace, lesson_store: LessonStore) -> None:
    await lesson_store.remove((await _find(arguments, lesson_store))["id"])
    _report(arguments, [f"Removed {arguments.id}"])


async def export_lessons(arguments: Namespace, lesson_store: LessonStore) -> None:
    lessons = await lesson_store.lessons()
    if path := writable(arguments.output, force=arguments.force):
        write_atomically({Path(path): exported(lessons).encode()})
        _report(arguments, [f"Wrote {len(lessons)} lessons to {path}"])
    elif arguments.json:
        print_json({"lessons": lessons})
    else:
        print_answer(exported(lessons))


async def import_lessons(arguments: Namespace, lesson_store: LessonStore) -> None:
    changed = imported(arguments.file, {each["id"]: each for each in await lesson_store.lessons()})
    await lesson_store.save(*changed)
    _report(arguments, [f"Added or changed {len(changed)} lessons"])


async def consolidate_lessons(arguments: Namespace, lesson_store: LessonStore) -> None:
    path = writable(arguments.output, force=arguments.force)
    models = flagged_models(arguments)
    warm_up(models)
    try:
        proposal = await propose(lesson_store, models["model"])
    except ValueError as error:  # A provider's malformed reply is an error, not bad input.
        raise RuntimeError(explain(error)) from error
    if not (arguments.preview or path):
        made = await apply(lesson_store, proposal)
        _report(arguments, [_describe(change) for change in made] or ["Nothing changed."])
        return
    _report(arguments, [_preview(change) for change in proposal.changes] or ["Nothing would change."])
    if path:
        changed = {each["id"]: each for change in proposal.changes for each in change.after}
        write_atomically({Path(path): exported(changed.values()).encode()})
        command = shlex.join(["reflexion", "lessons", "import", path, "--lessons", arguments.lessons])
        note(f"No lesson has changed. To apply exactly this, run: {command}")
    elif proposal.changes:
        note("No lesson has changed. Another call may propose other changes: -o FILE saves them to import.")


def _describe(change: Change) -> str:
    first, *others = (each["id"] for each in change.after)
    text = change.after[0]["text"]
    return {
        "ADD": f"Added {first}: {text}",
        "EDIT": f"Edited {first}: {text}",
        "MERGE": f"Merged {', '.join(others)} into {first}: {text}",
        "CONFLICT": f"Flagged as contradicting each other: {', '.join([first, *others])}",
    }[change.operation]


def _preview(change: Change) -> str:
    """The change, with the texts that it would replace."""
    old = [f"  {each['id']}: {each['text']}" for each in change.before]
    if change.operation == "CONFLICT":
        return "\n".join(["Would flag as contradicting each other:", *old])
    return "\n".join([f"Would {change.operation.lower()}:", *old, f"  New text: {change.after[0]['text']}"])


def _report(arguments: Namespace, lines: list[str]) -> None:
    if arguments.json:
        print_json({"changes": lines})
    else:
        note("\n".join(lines), "none")


async def _find(arguments: Namespace, lesson_store: LessonStore) -> Lesson:
    lesson: Lesson | None = await lesson_store.get("texts", arguments.id)
    if lesson is None:
        raise ValueError(
            f"There is no lesson {arguments.id!r} in {arguments.lessons!r}. See: reflexion lessons list"
        )
    return lesson


async def _measured(lesson_store: LessonStore, lesson: Lesson, *, used: bool = True) -> dict[str, Any]:
    credit = await credit_of(lesson_store, lesson) if used else Credit()
    interval = None if credit.effect is None else credit.interval
    return {**lesson, **vars(credit), "uses": credit.shown, "effect": credit.effect, "interval": interval}


def _status(row: dict[str, Any]) -> str:
    flags = [] if row["confirmed"] else ["unconfirmed"]
    flags += [f"contradicts {other}" for other in row["contradicts"]]
    return ", ".join([row["status"], *flags])


def _effect(row: dict[str, Any]) -> str:
    if row["effect"] is None:
        return "unknown"
    return "{:+.0f} ({:+.0f} to {:+.0f})".format(*(100 * each for each in (row["effect"], *row["interval"])))
