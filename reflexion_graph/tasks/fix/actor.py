"""An actor that edits a project's files. Its answer is a diff."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage

from reflexion_graph.engine.messages.conversation import joined, media
from reflexion_graph.engine.messages.layout import actor_messages, paragraphs
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.engine.runtime.driver import BuiltinRole, blocking, role_factory
from reflexion_graph.engine.validation.results import attempt_from
from reflexion_graph.prompts import render
from reflexion_graph.roles import Attempt, Brief, Step
from reflexion_graph.tasks.fix.edits import apply_edits, diff
from reflexion_graph.tasks.fix.formats import Edit, EditError
from reflexion_graph.tasks.fix.project import Project
from reflexion_graph.tasks.fix.replies import read_edits, read_requests
from reflexion_graph.tasks.fix.scope import Paths, Scope
from reflexion_graph.tasks.fix.view import View, listed

SOURCE_LIMIT = 24_000
MAX_READS = 3  # Replies that ask for more, in one trial.
MAX_KEPT_READS = 6


@role_factory
def edit_files(
    paths: Paths | None = None, *, folder: str | os.PathLike[str] = ".", source_limit: int = SOURCE_LIMIT
) -> BuiltinRole[Brief, Attempt]:
    """An actor that has the model edit a project. No file is written.

    The model sees the tests and the source that the task and the last feedback point to, and can ask for
    more. Beside `command_check` it also sees how the check fails, and the code that the failing tests run.
    Each trial edits the files as they are on disk. The answer is a diff, and `details["changes"]` has the
    new texts.

    Args:
        paths: The files and folders that may change, by default the whole project. Tests and the check's
            configuration may change only if they are named one by one.
        folder: A folder of the project, which `paths` are relative to.
        source_limit: About how many characters of tests and source the first request holds.
    """
    return editor(Scope.of(paths, Path(folder)), source_limit)


def editor(scope: Scope, source_limit: int) -> BuiltinRole[Brief, Attempt]:
    if source_limit < 1_000:
        raise ValueError(f"source_limit must be at least 1,000 characters, not {source_limit}.")

    async def act(brief: Brief) -> Attempt:
        brief = _with_failure(brief)
        view = View(await blocking(lambda: Project(scope)), brief)
        asked = list(brief.previous["details"].get("read", [])) if brief.previous else []
        material = await blocking(lambda: _material(view, brief, asked, source_limit))
        messages = actor_messages(brief, render(brief, "edit"), material)
        steps: list[Step] = []
        while True:
            reply = await ask(brief.model, messages, save_as=f"edit_{len(steps)}")
            wanted = read_requests(reply["text"])
            asked += wanted
            if reply["problem"] or not wanted or len(steps) == MAX_READS:
                break
            shown = await blocking(partial(_requested, view, wanted, source_limit // 2))
            heading = shown.partition("\n")[0]
            steps.append(Step(thought="", action=f"READ {', '.join(wanted)}", observation=heading))
            cue = render(brief, "read_last" if len(steps) == MAX_READS else "read_done")
            messages = [*messages, AIMessage(reply["text"]), HumanMessage(paragraphs(shown, cue))]
        if reply["problem"]:
            attempt = attempt_from(reply, brief)
        else:
            sent = paragraphs(*(message.text for message in messages if message.type == "human"))
            attempt = await blocking(lambda: _edited(view, brief, reply["text"], sent))
        read = {"read": list(dict.fromkeys(asked))[-MAX_KEPT_READS:]} if asked else {}
        return replace(attempt, steps=steps, details=attempt.details | read)

    return BuiltinRole(act)


def _with_failure(brief: Brief) -> Brief:
    """The brief with the check's command and output in its task, if `command_check` has found a failure."""
    failure = brief.task["data"].get("fix_failure")
    if not failure:
        return brief
    task = brief.task.copy()
    task["prompt"] = render(brief, "fix", **failure)
    if "content" in task:
        task["content"] = {
            **task["content"],
            "prompt": joined(task["prompt"], media(task["content"]["prompt"])),
        }
    return replace(brief, task=task)


def _material(view: View, brief: Brief, asked: Sequence[str], limit: int) -> str:
    """What every trial sees comes first, for the provider's cache. Then what the last trial brought up."""
    first = view.add_relevant(brief.task["prompt"], brief.task["data"].get("fix_suspects", ()), limit)
    others = view.others()
    example = next((name for name in view.shown if view.project.scope.covers(name)), "path/to/file")
    return paragraphs(
        first,
        render(brief, "edit_files_are", files=others) if others else "",
        render(brief, "edit_form", path=example),
        render(brief, "edit_more"),
        _requested(view, asked, limit // 2),
        view.add_relevant(brief.previous["feedback"], (), limit // 2) if brief.previous else "",
    )


def _requested(view: View, wanted: Sequence[str], limit: int) -> str:
    return paragraphs(*(view.add_requested(each, max(limit // len(wanted), 1_000)) for each in wanted))


def _edited(view: View, brief: Brief, reply: str, sent: str) -> Attempt:
    project = view.project
    try:
        edits = [_with_real_paths(view, edit) for edit in read_edits(reply, sent)]
        if not edits:
            raise EditError("edit_missing")
        names = [name for name in view.shown if project.scope.covers(name)]
        names += [name for edit in edits for name in (edit.path, *edit.candidates)]
        files = {name: text for name in names if (text := project.text(name)) is not None}
        changed = apply_edits(files, edits, view.ranges())
    except EditError as error:
        return Attempt(reply, error=render(brief, error.prompt, **error.fields))
    return Attempt(diff(files, changed), details={"changes": changed})


def _with_real_paths(view: View, edit: Edit) -> Edit:
    """The edit with its file, or its candidates, as paths from the project's top."""
    project = view.project
    if not edit.path:
        files = [name for word in edit.candidates for name in _editable(project, word)]
        return replace(edit, candidates=tuple(dict.fromkeys(files)))
    last_word = edit.path.rpartition(" ")[2]
    if edit.old.strip() and not project.matching(edit.path) and project.matching(last_word):
        edit = replace(edit, path=last_word)  # It was a short sentence, and not a name with spaces.
    if _creates_file(project, edit):
        name = _new_file(project, edit.path)
        if project.scope.may_create(name):
            return replace(edit, path=name)
    elif not project.matching(edit.path) and project.scope.may_create(edit.path):
        raise EditError("edit_no_file", path=edit.path)

    allowed = _editable(project, edit.path)
    if not allowed:
        raise EditError("edit_forbidden", path=edit.path, allowed=str(project.scope))
    meant = [name for name in allowed if name in view.shown] or allowed
    if len(meant) > 1:
        raise EditError("edit_which_file", path=edit.path, files=listed(meant))
    return replace(edit, path=meant[0])


def _editable(project: Project, path: str) -> list[str]:
    found = [path] if path in project.names else project.matching(path)
    return [name for name in found if project.scope.covers(name) and project.text(name) is not None]


def _creates_file(project: Project, edit: Edit) -> bool:
    exists = edit.path in project.names or project.here + edit.path in project.names
    if edit.old.strip() or exists:
        return False
    inserts_into_a_file = edit.line is not None and not edit.creates and bool(project.matching(edit.path))
    return not inserts_into_a_file


def _new_file(project: Project, path: str) -> str:
    """Paths are shown from the project's top, but the check's output has them from the user's folder."""
    root, folder = project.scope.root, project.scope.folder
    name = os.path.normpath(path.removeprefix(f"{root}/"))
    top = name.partition("/")[0]
    is_from_here = top != name and not (root / top).exists() and (folder / top).exists()
    return project.here + name if is_from_here else name
