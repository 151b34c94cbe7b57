import random

import pytest

from reflexion_graph import code_tests, create_reflexion_agent, write_code
from reflexion_graph.tasks.code.python import PYTHON
from reflexion_graph.tasks.code.rust import RUST
from reflexion_graph.testing import ScriptedModel

ADD = "def add(a, b):\n    return a + b"
STUB = 'from typing import List\n\n\ndef add(a: int, b: int) -> List[int]:\n    """Add."""\n'


@pytest.mark.parametrize(
    "reply",
    [
        ADD,
        f"```python\n{ADD}\n```",
        f"```\n{ADD}\n```",
        f"```Python\n{ADD}",
        f"Here's how: ```py\n{ADD}```",
        f"Sure, here it is:\n\n{ADD}\n\nThis adds them, doesn't it?\nDone",
        f"```bash\npip install x\n```\n```python\n{ADD}\n```\nUse it:\n```python\nprint(add(1, 2))\n```\n```\n3\n```",
        f"Wrong:\n```python\ndef add(a, b):\n    return a - b\n```\nRight:\n```python\n{ADD}\n```",
        f"```python\n{ADD}\n```\n```python\ndef test_add():\n    assert add(1, 1) == 2\n```",
        f"```python\n{ADD}\n\n# Try it\nassert add(1, 1) == 3\nprint(add(1, 2))\n```",
        "1. The code:\n   ```python\n   def add(a, b):\n       return a + b\n   ```",
    ],
)
def test_the_right_code_is_taken(reply):
    assert PYTHON.extract(reply, "Add two numbers.") == ADD


@pytest.mark.parametrize(
    "reply",
    [
        "    c = a + b\n    return [c]",
        "c = a + b\nreturn [c]",
        "c = a + b\n    return [c]",
        "```python\n  c = a + b\n  return [c]\n```",
        "    return [a + b]\n\nassert add(1, 2",
        "    return wrap(a + b)\n\ndef wrap(c):\n    return [c]",
        "def add(a, b) -> List[int]:\n    return [a + b]",
        "```python\nimport operator\n```\n```python\ndef wrap(c):\n    return [c]\n```\n```python\ndef add(a, b):\n    return wrap(operator.add(a, b))\n```",
    ],
)
def test_bodies_helpers_and_imports_become_a_whole_module(reply):
    module = {}
    exec(PYTHON.extract(reply, STUB), module)
    assert module["add"](1, 2) == [3]


def test_prose_holds_no_code_and_a_broken_definition_stays_broken():
    assert PYTHON.extract("I cannot help with that.", "Add.") == ""
    assert PYTHON.extract("def add(a, b)\n    return a + b", "Add.") == "def add(a, b)\n    return a + b"


@pytest.mark.parametrize("seed", range(4))
def test_no_reply_makes_a_parser_raise(seed):
    pieces = [
        *"\n\n}2()[\"'\0\\é:#",
        "```",
        "python",
        "rust",
        "    ",
        "def add(a):",
        "fn add() {",
        "return 1",
    ]
    pieces += ["assert ", "add(1)", " == ", ">>> ", "assert_eq!(", ");", "x = "]
    chance = random.Random(seed)
    for _ in range(200):
        text = "".join(chance.choices(pieces, k=chance.randrange(25)))
        for language, stub in ((PYTHON, STUB), (RUST, "fn add() {")):
            assert isinstance(language.extract(text, chance.choice([stub, text, "Add."])), str)
            for test in language.examples(text) + language.usable_tests(text, stub, []):
                assert "assert" in test


SOLUTIONS = [
    (PYTHON, ADD, "def add(a, b):"),
    (
        PYTHON,
        "import operator\n\n\ndef add(a, b):\n    # Add them.\n    return operator.add(a, b)",
        "Add them.",
    ),
    (PYTHON, "def wrap(c):\n    return [c]\n\n\ndef add(a, b):\n    return wrap(a + b)[0]", "def add(a, b):"),
    (RUST, "fn add(a: i32, b: i32) -> i32 {\n    a + b\n}", "fn add(a: i32, b: i32) -> i32 {"),
    (RUST, "use std::ops::Add;\n\nfn add(a: i32, b: i32) -> i32 {\n    a.add(b)\n}", "Add them."),
]
FENCES = [
    "```{tag}\n{code}\n```",
    "```\n{code}\n```",
    "~~~{tag}\n{code}\n~~~",
    "Here: ````{tag}\n{code}\n````",
]
PROSE = [
    "Sure!",
    "It's `add`, as asked.",
    "## Solution",
    "- We return the sum.",
    "1. Add (a, b).",
    "Voilà 🎉",
]
OTHER_BLOCKS = [
    "```sh\nmake test\n```",
    '```json\n{"sum": 3}\n```',
    "```text\ndef add(): none\n```",
    "```\n3\n```",
]
USAGE = {
    "python": [
        "print(add(1, 2))",
        "assert add(1, 2) == 3",
        "def test_add():\n    assert add(1, 2) == 3",
        ">>> add(1, 2)\n3",
    ],
    "rust": [
        'fn main() {\n    println!("{}", add(1, 2));\n}',
        "assert_eq!(add(1, 2), 3);",
        "#[test]\nfn adds() {}",
    ],
}


def test_prose_copies_and_other_blocks_do_not_change_the_code():
    chance = random.Random(0)
    for _ in range(600):
        language, code, specification = chance.choice(SOLUTIONS)
        usage = [f"```{language.name}\n{each}\n```" for each in USAGE[language.name]]
        parts = [
            chance.choice(FENCES).format(tag=language.name, code=code) for _ in range(chance.randint(1, 2))
        ]
        parts += chance.choices([*PROSE, *OTHER_BLOCKS, *usage], k=chance.randint(0, 5))
        chance.shuffle(parts)
        reply = "\n\n".join(parts).replace("\n", chance.choice(["\n", "\r\n"]))
        assert language.extract(reply, specification) == code, reply


@pytest.mark.parametrize(("language", "code", "specification"), SOLUTIONS, ids=range(len(SOLUTIONS)))
def test_a_block_that_breaks_off_does_not_replace_a_whole_solution(language, code, specification):
    whole = f"```{language.name}\n{code}\n```"
    for end in range(len(whole)):
        assert language.extract(f"{whole}\nOnce more:\n{whole[:end]}", specification) == code, whole[:end]


def test_a_reply_that_runs_on_in_circles_is_still_read():
    blocks = "".join(f"```python\ndef f{n % 500}():\n    return {n}\n```\n" for n in range(1000))
    assert PYTHON.extract(blocks, "Write them.").split("\n\n\n") == [
        f"def f{n}():\n    return {500 + n}" for n in range(500)
    ]


@pytest.mark.parametrize(
    "wrap", ["{}", "```python\n{}\n```", "Here:\n\n````py\n{}\n````\nRun:\n```sh\nls\n```"]
)
@pytest.mark.parametrize(
    "code",
    [
        'def f():\n    """Use it so:\n\n    ```python\n    f()\n    ```\n    """\n    return 1',
        'def f():\n    return """\n```python\nx = 1\n```\n"""',
        'def f():\n  """Use:\n  ```\n  f()\n  ```\n  """\n  return 1',
        'def f(text):\n    return text.strip("```")  # Without ```',
    ],
)
def test_code_that_holds_three_backticks_stays_whole(code, wrap):
    assert PYTHON.extract(wrap.format(code), "Write f.") == code


def test_a_rust_string_that_holds_a_fence_stays_whole():
    code = 'fn f() -> String {\n    "\n```\nx\n```\n".into()\n}'
    assert RUST.extract(f"```rust\n{code}\n```\nDone.", "Write f.") == code


@pytest.mark.parametrize("specification", ["Add two numbers.", "def add(a, b):"])
@pytest.mark.parametrize(
    ("lead", "variant"),
    [
        ("Alternatively:", "def add(a, b):\n    return sum(a, b)"),
        ("Or, with a helper:", "def add(a, b):\n    return plus(a, b)"),
        ("### Option 2", "import numpy\n\ndef add(a, b):\n    return numpy.plus(a, b)"),
        ("Oder:", "def add(a, b):\n    ..."),
        ("", "def add(a, b):\n    check(a)\n    # ... the rest is the same"),
        ("", "def add(a, b):\n    pass"),
        ("", "def add(a, b:\n    return"),
    ],
)
def test_an_alternative_or_a_fragment_does_not_replace_the_solution(lead, variant, specification):
    assert PYTHON.extract(f"```python\n{ADD}\n```\n{lead}\n```python\n{variant}\n```", specification) == ADD


def test_an_alternative_does_not_replace_a_solution_that_is_only_a_body():
    reply = "```python\n    return a + b\n```\nAlternatively:\n```python\ndef add(a, b):\n    return 0\n```"
    assert PYTHON.extract(reply, "def add(a, b):") == ADD


def test_an_alternative_replaces_a_solution_that_does_not_parse():
    assert PYTHON.extract(f"```python\ndef add(a, b:\n```\nAlternatively:\n```python\n{ADD}\n```", "") == ADD


@pytest.mark.parametrize(("lead", "body"), [("Alternatively:", "a - b"), ("", "todo!()")])
def test_a_rust_alternative_does_not_replace_the_solution(lead, body):
    right, other = (f"fn add(a: i32, b: i32) -> i32 {{ {each} }}" for each in ("a + b", body))
    assert RUST.extract(f"```rust\n{right}\n```\n{lead}\n```rust\n{other}\n```", "Add.") == right


def test_a_rust_signature_with_an_array_is_whole():
    assert RUST.signatures("fn sum(all: [i32; 3]) -> i32 { 0 }") == ["fn sum(all: [i32; 3]) -> i32"]


STACK = "class Stack(list):\n    def push(self, item):\n        self.append(item)"


@pytest.mark.parametrize(
    "tests",
    [
        "s = Stack()\ns.push(1)\ns.push(2)\nassert s.pop() == 2\nassert s.pop() == 1",
        "Tests:\n1. `s = Stack(); s.push(1); assert s.pop() == 1`\n2. `s = Stack(); assert len(s) == 0`",
        "```python\nfrom solution import Stack\ndef test_a():\n    s = Stack()\n    for n in (1, 2):\n        s.push(n)\n"
        "    assert len(s) == 2\ndef test_b():\n    s = Stack()\n    try:\n        s.pop()\n        assert False\n"
        "    except IndexError:\n        pass\n```",
    ],
)
def test_self_written_tests_for_a_class_are_run_with_their_set_up(tests):
    model = ScriptedModel([STACK, tests])
    result = create_reflexion_agent(model, actor=write_code(), evaluator=code_tests()).invoke(
        {"task": "A stack."}
    )
    assert result["status"] == "passed"
    assert "2 self-written tests" in result["trials"][0]["basis"]


def test_a_self_written_test_takes_only_the_set_up_that_it_needs():
    reply = (
        "a = Stack()\nb = Stack()\na.push(1)\nb.push(2)\nassert b.pop() == 9\nassert not b\nassert c.pop()"
    )
    assert PYTHON.usable_tests(reply, STACK, [])[1:] == [
        "if True:\n    b = Stack()\n    b.push(2)\n    b.pop()\n    assert not b"
    ]


def test_self_written_rust_tests_keep_their_variables():
    reply = "let mut s = Stack::new();\ns.push(1);\nassert_eq!(s.pop(), Some(1));\nassert!(s.is_empty());"
    assert RUST.usable_tests(reply, "impl Stack { fn new() {} }", [])[1] == (
        "{ let mut s = Stack::new(); s.push(1); let _ = s.pop(); assert!(s.is_empty()); }"
    )
