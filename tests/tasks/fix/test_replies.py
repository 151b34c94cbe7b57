"""A reply changes exactly the files that it names, with all of its edits, or nothing at all."""

import random

import pytest
from tasks.fix.projects import write

from reflexion_graph import Brief, edit_files
from reflexion_graph.tasks.fix.edits import apply_edits
from reflexion_graph.tasks.fix.formats import EditError
from reflexion_graph.tasks.fix.replies import read_edits
from reflexion_graph.testing import ScriptedModel

FILES = {
    "a.py": "def one():\n    return 0\n\n\ndef two():\n    return 0\n",
    "b.py": "RATE = 1\n",
    "my notes.md": "Old.\n",
}
RATE = {"b.py": "RATE = 2\n"}
NEW = {"rates.py": "X = 1\n"}


def block(old="RATE = 1", new="RATE = 2"):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


def patch(*sections):
    return "\n".join(["*** Begin Patch", *sections, "*** End Patch"])


CREATE = block("", "X = 1")
HUNK = "@@ -1 +1 @@\n-RATE = 1\n+RATE = 2\n"


@pytest.fixture(scope="module")
def attempt(tmp_path_factory):
    """What the actor makes of a reply."""
    folder = tmp_path_factory.mktemp("project")
    write(folder, FILES)
    actor, task = edit_files([*FILES, "."], folder=folder), {"prompt": "x", "history": [], "data": {}}
    return lambda reply: actor(Brief(task=task, model=ScriptedModel([reply])))


@pytest.mark.parametrize(
    ("reply", "changes"),
    [
        (
            patch("*** Update File: b.py\n@@\n-RATE = 1\n+RATE = 2", "*** Add File: rates.py\n+X = 1"),
            RATE | NEW,
        ),
        (patch("*** Update File: b.py\n-RATE = 1\n+RATE = 2\n*** End of File"), RATE),
        (patch("*** Add File: pkg/__init__.py"), {"pkg/__init__.py": ""}),
        (
            patch("*** Update File: a.py\n@@ def two():\n-    return 0\n+    return 2"),
            {"a.py": "def one():\n    return 0\n\n\ndef two():\n    return 2\n"},
        ),
        (f"b.py\n{block()}*** Add File: rates.py\n+X = 1", RATE | NEW),
        (f"<source>rates.py</source>\n{CREATE}", NEW),
        (f"```python\n<source>rates.py\n{CREATE}</source>\n```", NEW),
        (f'<file path="rates.py">\n{CREATE}</file>', NEW),
        (f"Mend b.py\n{block()}", RATE),
        (f"Create rates.py\n{CREATE}", NEW),
        (f"**New file:** `rates.py`\n{CREATE}", NEW),
        (f"my notes.md\n{block('Old.', 'New.')}", {"my notes.md": "New.\n"}),
        (f"`new notes.md`\n{CREATE}", {"new notes.md": "X = 1\n"}),
        (f"b.py\n{block()}\nAs a diff:\n```diff\n--- a/b.py\n+++ b/b.py\n{HUNK}```", RATE),
        (f"b.py\n{block()}--- /dev/null\n+++ b/rates.py\n@@ -0,0 +1 @@\n+X = 1", RATE | NEW),
        (f"This is wrong:\n```python\nRATE = 1  # too low\n```\n{block()}Run:\n```sh\npytest -q\n```", RATE),
        (f"In `b.py`: ```python\n{block()}```\n\n---\n- **Why:** it was too low.", RATE),
        (
            f"b.py\n{block(new='RATE = 1' + chr(10) + 'X = 1')}Again:\n{block(new='RATE = 1' + chr(10) + 'X = 1')}",
            {"b.py": "RATE = 1\nX = 1\n"},
        ),
    ],
)
def test_every_edit_reaches_its_file(attempt, reply, changes):
    made = attempt(reply)
    assert (made.error, made.details) == (None, {"changes": changes})


@pytest.mark.parametrize(
    ("reply", "feedback"),
    [
        (patch("*** Update File: a.py\n@@\n-RATE = 1\n+RATE = 2"), "not in a.py"),
        (f"<source>a.py</source>\n{block()}", "not in a.py"),
        (f"a.py\n{HUNK}", "not in a.py"),
        (f"The bug is in a.py.\n\nChange this:\n{block()}", "not in a.py"),
        (block().replace("SEARCH", "SEARCH a.py"), "not in a.py"),
        (patch("*** Add File: b.py\n+RATE = 2"), "exists already"),
        ("--- /dev/null\n+++ b/b.py\n@@ -0,0 +1 @@\n+RATE = 2", "exists already"),
        (f"b.py\n{block()}*** Delete File: a.py", "cannot be deleted"),
        (patch("*** Update File: b.py\n*** Move to: c.py\n@@\n-RATE = 1\n+RATE = 2"), "or renamed"),
        (f"--- a/a.py\n+++ b/b.py\n{HUNK}", "or renamed"),
        (f"b.py\n{block()}diff --git a/a.py b/a.py\nold mode 100644\nnew mode 100755", "incomplete"),
        (f"b.py\n{block()}\nrates.py\nX = 1", "rates.py"),
        (f"b.py\n{block()}\nAlso add:\n```python\nX = 1\n```", "X = 1"),
        (f"b.py\n{block()}```sh\nrm a.py\n```", "rm a.py"),
        (f"b.py\n{block()}Add a licence:\n{CREATE}", "names no file"),
        (f"Behold rates.py\n{CREATE}", "names no file"),
        (f"```diff\n{HUNK}", "break off"),
    ],
)
def test_a_reply_that_cannot_be_applied_whole_changes_nothing(attempt, reply, feedback):
    made = attempt(reply)
    assert feedback in made.error
    assert not made.details


# The files are alike, so an edit that goes to the wrong one is not stopped by its lines.
TWINS = dict.fromkeys(["a.py", "src/b.py", "c.py"], "x = 1\ny = 2\nz = 3\n")
EDITED = "x = 1\ny = 20\nz = 3\n"
BLOCK, LINES = block("y = 2", "y = 20"), " x = 1\n-y = 2\n+y = 20\n z = 3\n"
KNOWN_FORMATS = [
    f"NAME\n{BLOCK}",
    f"### NAME\n\n```python\n{BLOCK}```\n",
    f"In `NAME`, change this:\n```\n{BLOCK}```\n",
    f"<source>NAME</source>\n{BLOCK}",
    f'<edit path="NAME">\n{BLOCK}</edit>\n',
    f"```python:NAME\n{BLOCK}```\n",
    f"--- a/NAME\n+++ b/NAME\n@@ -1,3 +1,3 @@\n{LINES}",
    f"```diff\ndiff --git a/NAME b/NAME\nindex 1..2 100644\n--- a/NAME\n+++ b/NAME\n@@ -1,9 +1,9 @@\n{LINES}```\n",
    f"*** Begin Patch\n*** Update File: NAME\n@@\n{LINES}*** End Patch\n",
]
UNKNOWN_FORMATS = [
    f"NAME\n```python\n{EDITED}```\n",
    f"NAME\n{EDITED}",
    f"Then write NAME anew, like this:\n\n{EDITED}",
    "NAME\n<<<<<<< ORIGINAL\ny = 2\n=======\ny = 20\n>>>>>>> UPDATED\n",
    "Then, in NAME:\n------- SEARCH\ny = 2\n=======\ny = 20\n+++++++ REPLACE\n",
    '{"path": "NAME", "old": "y = 2", "new": "y = 20"}\n',
    "<replace>\n<path>NAME</path>\n<old>y = 2</old>\n<new>y = 20</new>\n</replace>\n",
    "```sh\nsed -i 's/y = 2/y = 20/' NAME\n```\n",
    f"```diff\n--- a/NAME\n+++ b/NAME\n{LINES}```\n",
]
PROSE = [
    "",
    "Here is the fix.",
    "- It was too small.",
    "## Why",
    "1. Find it.",
    "**Done!** 🎉",
    "---",
    "Voilà.",
]


def outcome(reply):
    try:
        return apply_edits(TWINS, read_edits(reply, shown=TWINS["a.py"]))
    except EditError:
        return None


def test_prose_copies_and_mixed_formats_give_the_meant_files_or_an_error():
    chance = random.Random(0)
    for _ in range(1_000):
        names = chance.sample(list(TWINS), chance.randint(1, 3))
        formats = [chance.choice(UNKNOWN_FORMATS if chance.random() < 0.15 else KNOWN_FORMATS) for _ in names]
        edits = [each.replace("NAME", name) for each, name in zip(formats, names, strict=True)]
        reply = "".join(f"{chance.choice(PROSE)}\n\n{edit}\n" for edit in edits * chance.randint(1, 2))
        reply = (reply + chance.choice(PROSE)).replace("\n", chance.choice(["\n", "\r\n"]))
        is_known = set(formats) <= set(KNOWN_FORMATS)
        assert outcome(reply) == (dict.fromkeys(names, EDITED) if is_known else None), reply


@pytest.mark.parametrize("form", KNOWN_FORMATS)
def test_a_reply_that_breaks_off_inside_an_edit_is_refused(form):
    first = f"c.py\n{BLOCK}\n"
    second = form.replace("NAME", "a.py")
    for end in range(len(second)):
        assert outcome(second[:end]) in (None, {"a.py": EDITED}), second[:end]
        # Before its first marker, a second edit cannot be told from prose. The finish reason shows that cut.
        if any(marker in second[:end] for marker in ("<<", "@@", "+++", "*** B")):
            assert outcome(first + second[:end]) in (None, {"a.py": EDITED, "c.py": EDITED}), second[:end]
