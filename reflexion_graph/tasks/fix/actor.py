"""An actor that edits a project's files. Its answer is a diff."""

import os
from collections.abc import Iterable
from pathlib import Path

from reflexion_graph.prompts import render
from reflexion_graph.prompts.layout import actor_messages, paragraphs
from reflexion_graph.roles import Attempt, Brief
from reflexion_graph.runtime.driver import BuiltinRole, blocking
from reflexion_graph.runtime.replies import ask
from reflexion_graph.runtime.results import attempt_from
from reflexion_graph.tasks.fix.edits import EditError, apply_edits, diff, read_edits
from reflexion_graph.tasks.fix.files import editable_files, project_root, read_files


def edit_files(
    paths: Iterable[str | os.PathLike[str]], *, folder: str | os.PathLike[str] = "."
) -> BuiltinRole[Brief, Attempt]:
    """Have the model edit `paths`, which are relative to `folder`. No file is written.

    Each trial edits the files as they are on disk. `details["changes"]` has the new texts.
    """
    root = project_root(Path(folder))
    names = editable_files(paths, Path(folder), root)

    async def act(brief: Brief) -> Attempt:
        files = await blocking(lambda: read_files(root, names))
        shown = [
            render(brief, "edit_file", path=name, text=text.replace("\r\n", "\n").lstrip("\ufeff").rstrip())
            for name, text in files.items()
        ]
        material = paragraphs(*shown, render(brief, "edit_form", path=names[0]))
        reply = await ask(brief.model, actor_messages(brief, render(brief, "edit"), material))
        if reply["problem"]:
            return attempt_from(reply, brief)
        try:
            changed = apply_edits(files, read_edits(reply["text"]))
        except EditError as error:
            return Attempt(reply["text"], error=render(brief, error.prompt, **error.fields))
        return Attempt(diff(files, changed), details={"changes": changed})

    return BuiltinRole(act)
