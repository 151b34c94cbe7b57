"""An edit is applied exactly as meant, or refused."""

import random
import subprocess

import pytest

from reflexion_graph.tasks.fix.edits import apply_edits, diff
from reflexion_graph.tasks.fix.formats import Edit, EditError
from reflexion_graph.tasks.fix.replies import read_edits

CODE = "def f(x):\n    if x:\n        return 1\n    return 2\n"
TABS = CODE.replace("    ", "\t")
PAGE = "Install\n=======\n\nRun it.\n\nUsage\n=====\n\nCall it.\n"


def block(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


def edited(text, reply, name="a.py"):
    return apply_edits({name: text}, read_edits(reply))[name]


@pytest.mark.parametrize(
    ("text", "reply", "old", "new"),
    [
        (CODE, block("return 2", "    return 3"), "return 2", "return 3"),
        (CODE, block("return 2", "y = 3\nreturn y"), "return 2", "y = 3\n    return y"),
        (CODE, block("return 2", "y = 3\n    return y"), "return 2", "y = 3\n    return y"),
        (CODE, block("return 2", "if y:\n    return 3"), "return 2", "if y:\n        return 3"),
        (CODE, block("return 2", "if y:\n        return 3"), "return 2", "if y:\n        return 3"),
        (CODE, block("if x:\n    return 1", "if x:\n    return 3"), "return 1", "return 3"),
        (CODE, block("if x:\n        return 1", "if x:\n        return 3"), "return 1", "return 3"),
        (CODE, block("if x:\n    return 1", "    if x:\n        return 3"), "return 1", "return 3"),
        (CODE, block("\tif x:\n\t\treturn 1", "\tif x:\n\t\treturn 3"), "return 1", "return 3"),
        (TABS, block("    if x:\n        return 1", "    if x:\n        return 3"), "return 1", "return 3"),
        (TABS, block("  return 2", "  if y:\n    return 3"), "return 2", "if y:\n\t\treturn 3"),
        (CODE, block("    if x:\n        return", "    if y:\n        return"), "if x", "if y"),
        (CODE, block("f(x)", "f(x, y)"), "f(x)", "f(x, y)"),
        (CODE, block("return 2", "return 3") * 2, "return 2", "return 3"),
        (CODE, "@@ -0,0 +1 @@\n+import os\n", "def", "import os\ndef"),
        (
            CODE,
            "@@ -0,0 +1 @@\n+import os\n@@ -3,0 +5 @@\n+    g()\n",
            CODE,
            "import os\n" + CODE.replace("    return 2", "    g()\n    return 2"),
        ),
        (CODE, "@@ -4 +4 @@\n-    return 2\n+    return 3\n\n- It is 3 now.\n", "return 2", "return 3"),
        ("a\nb\na\n", "@@ -3 +3 @@\n-a\n+c\n", "b\na", "b\nc"),
        ("-- old\nb\n", "@@ -1,2 +1,2 @@\n--- old\n+-- new\n b\n", "old", "new"),
    ],
)
def test_a_careless_edit_is_applied_as_meant(text, reply, old, new):
    assert edited(text, reply) == text.replace(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Usage\n=====\n\nCall it.", "Usage\n=====\n\nCall me."),
        ("Install\n=======\n\nRun it.", "Install\n=======\n\nRun me."),
        ("Install\n=======", "Set it up\n========="),
        ("Install\n=======", "Prepare\n======="),
        ("Call it.", "Call it.\n\nLicence\n=======\n\nMIT."),
        ("Usage", "Using"),
    ],
)
def test_a_headings_underline_is_not_the_divider(old, new):
    assert edited(PAGE, block(old, new), "a.rst") == PAGE.replace(old, new)


@pytest.mark.parametrize(
    ("text", "reply", "problem"),
    [
        (CODE, block("    return 2", "    return 3\n======="), "malformed"),
        (CODE, block("    return 2", "    return 3\n=====\n"), "malformed"),
        (CODE, block("    return 2", "    return 3\n=======\n    return 4"), "malformed"),
        (
            CODE,
            block("return 1", "return 3") + "<<<<<<< SEARCH\nreturn 2\n=======\nreturn 4\n=======\n",
            "malformed",
        ),
        (CODE, "<<<<<<< SEARCH\nreturn 2\n=======\nreturn 4\n" + block("return 1", "return 3"), "malformed"),
        (CODE, block("return 1", "return 3") + "return 2\n=======\nreturn 4\n>>>>>>> REPLACE", "malformed"),
        (CODE, block("return 1", "return 3 >>>>>>> REPLACE"), "malformed"),
        (
            CODE,
            "@@ -1,4 +1,4 @@\n-def f(x):\n+def f(y):\nif x:\n-        return 1\n+        return 3\n",
            "malformed",
        ),
        (PAGE, block("Usage\n=====\n\nCall him.", "Call me."), "not_found"),
        (CODE, block("eturn 2", "eturn 3"), "not_found"),
        (CODE, block("return", "yield"), "ambiguous"),
        (CODE, block("return 1", "    return 3"), "indentation"),
        (TABS, block("\treturn 2", "    return 3"), "indentation"),
        (CODE, block("return 2", "return 2"), "changes_nothing"),
    ],
)
def test_an_edit_whose_meaning_is_unclear_is_refused(text, reply, problem):
    with pytest.raises(EditError) as refused:
        edited(text, reply)
    assert refused.value.prompt == f"edit_{problem}"


def test_lines_that_occur_twice_mean_those_that_were_shown():
    assert apply_edits({"a": "x\ny\nx\n"}, [Edit("a", "x\n", "z\n")], {"a": [range(1, 3)]}) == {
        "a": "x\ny\nz\n"
    }


@pytest.mark.parametrize(
    "lead",
    [
        "src/a.py",
        "**src/a.py**\n```python",
        "The file src/a.py (lines 3-9):",
        "In `src/a.py`, change this:",
        "```python\n# src/a.py",
        "```python src/a.py",
    ],
)
def test_the_path_is_found_before_the_block(lead):
    assert read_edits(f"{lead}\n{block('a', 'b')}")[0].path == "src/a.py"


def test_any_careless_reply_gives_the_meant_text_or_an_error():
    chance, applied = random.Random(0), 0
    for _ in range(3_000):
        unit = chance.choice(["    ", "  ", "\t"])
        lines = []
        for n in range(chance.randint(2, 9)):
            heading = chance.random() < 0.2
            lines += (
                [f"Title {n}", "=" * chance.choice([5, 7, 9])]
                if heading
                else [f"{unit * chance.randint(1, 3)}line({n})"]
            )
        start = chance.choice([at for at, line in enumerate(lines) if line[0] != "="])
        end = chance.randint(start + 1, len(lines))
        old = lines[start:end]
        new = [line.replace("line", "call").replace("Title", "Topic") for line in old]
        meant = "\n".join([*lines[:start], *new, *lines[end:], ""])
        slip = chance.choice(
            ["none", "dedent", "dedent search", "other whitespace", "second divider", "unclosed"]
        )
        if slip.startswith("dedent") and all(line.startswith(unit) for line in old):
            old = [line.removeprefix(unit) for line in old]
            new = [line.removeprefix(unit) for line in new] if slip == "dedent" else new
        elif slip == "other whitespace":
            old, new = (
                [line.replace(unit, "    " if unit == "\t" else "\t") for line in side] for side in (old, new)
            )
        reply = block("\n".join(old), "\n".join(new + ["======="] * (slip == "second divider")))
        try:
            result = edited(
                "\n".join([*lines, ""]),
                reply.replace(">>>>>>> REPLACE", "") if slip == "unclosed" else reply,
                chance.choice(["a.py", "a.rst"]),
            )
        except EditError:
            assert slip != "none", reply
        else:
            assert result == meant, reply
            applied += 1
    assert applied > 1_500


def test_git_applies_the_diff_of_any_edit(tmp_path):
    chance = random.Random(0)
    for _ in range(40):
        ending, name = chance.choice(["\n", "\r\n"]), chance.choice(["a.txt", "a b.txt", "é.txt"])
        lines = [
            f"{chance.choice(['', '  ', '-- ', chr(12)])}line {n}." for n in range(chance.randint(1, 12))
        ]
        text = chance.choice(["", "\ufeff"]) + ending.join(lines) + chance.choice(["", ending])
        target = chance.choice(lines)
        changed = apply_edits({name: text}, [Edit(name, f"{target}\n", "new\n")])
        (tmp_path / name).write_bytes(text.encode())
        patch = diff({name: text}, changed).encode()
        subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, check=True, cwd=tmp_path)
        assert (tmp_path / name).read_bytes().decode() == text.replace(target, "new")
