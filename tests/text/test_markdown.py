import random
import textwrap

import pytest

from reflexion_graph.engine.text.markdown import Block, code_blocks


@pytest.mark.parametrize(
    "text",
    [
        "```py\nif x:\n\ty\n```",
        "~~~Py title=a.py\r\nif x:\r\n\ty\r\n~~~",
        "```py\nif x:\n\ty",
        "```py\nif x:\n\ty```\nThat is all.",
        "Like so: ```py\nif x:\n\ty\n```",
        "<answer>\n```py\nif x:\n\ty\n```\n</answer>",
        "> ```py\n> if x:\n> \ty\n> ```",
        "Like so:\n    ```py\n    if x:\n    \ty\n    ```",
        "1. Like so:\n   ```py\nif x:\n\ty\n```",
    ],
)
def test_a_block_is_found_however_it_is_fenced(text):
    assert [(block.language, block.code) for block in code_blocks(text)] == [("py", "if x:\n\ty")]


def test_blocks_of_other_languages_are_left_out():
    text = "```sh\nls\n```\nThen:\n```py\na\n```\n```\nb\n```"
    assert code_blocks(text, ["py"]) == [Block("py", "a", "Then:"), Block("", "b", "")]


@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_fenced_comes_back_unchanged(seed):
    chance = random.Random(seed)
    lines = ["a = 1", "    b", "", "```", "```py", "# c", "- d", "> e", "<f>", "| g | h |", "say: ```", "é"]
    for _ in range(100):
        codes = ["\n".join(["x", *chance.choices(lines, k=5), "y"]) for _ in range(chance.randint(1, 3))]
        lead, indent = chance.choice([("", ""), ("Text.\n", ""), ("- Item:\n", "  "), ("<code>\n", "")])
        text = "\n".join(lead + textwrap.indent(f"````py\n{code}\n````", indent) for code in codes)
        assert [block.code for block in code_blocks(text)] == codes
