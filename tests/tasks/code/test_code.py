import gzip
import json
import shutil

import pytest

from reflexion_graph import (
    Brief,
    Language,
    Report,
    Result,
    SandboxError,
    Submission,
    code_tests,
    create_reflexion_agent,
    write_code,
)
from reflexion_graph.testing import ScriptedModel

RIGHT, WRONG = "def add(a, b):\n    return a + b", "def add(a, b):\n    total = a - b\n    return total"
RUST_RIGHT, RUST_WRONG = (f"fn add(a: i32, b: i32) -> i32 {{\n    a {sign} b\n}}" for sign in "+-")

needs_rust = pytest.mark.skipif(not shutil.which("rustc"), reason="rustc is not installed")


def solve(replies, tests=None, task="Write add(a, b).", language="python", **options):
    model = ScriptedModel(replies)
    loop = {"max_trials": options.pop("max_trials", 1), "max_reflections": 0}
    evaluator = code_tests(tests, language=language, **options)
    agent = create_reflexion_agent(model, actor=write_code(language), evaluator=evaluator, **loop)
    result = agent.invoke({"task": task})
    return result | result["trials"][0] | {"answer": result["answer"], "requests": model.requests}


@pytest.mark.parametrize(
    "tests",
    [
        "assert add(1, 2) == 3",
        "from solution import add\nassert 3 == add(1, 2), 'a note'",
        "import solution\nif __name__ == '__main__':\n    assert solution.add(1, 2) == 3",
        "for a, b, c in [(1, 2, 3)]:\n    assert add(a, b) == c",
        "def check(f):\n    assert f(1, 2) == 3\ncheck(add)",
        "from __future__ import annotations\ndef test_add():\n    assert add(1, 2) == 3",
        "class TestAdd:\n    def test_it(self):\n        assert add(1, 2) == 3",
        "import pytest\nfrom solution import add\n@pytest.fixture\ndef one(): return 1\n"
        "@pytest.mark.parametrize('b', [0, 2])\ndef test_add(one, b, tmp_path, capsys):\n    assert add(one, b) == 1 + b",
    ],
)
def test_feedback_has_the_actual_and_the_expected_value(tests):
    assert "expected 3, got -1" in solve([WRONG], tests)["feedback"]
    assert solve([RIGHT], tests)["status"] == "passed"


def test_feedback_names_each_failing_test_and_the_score_counts_them():
    result = solve(
        [WRONG],
        ["assert add(1, 0) == 1", "assert add(1, 1) == 2", "assert add(1, 'a')", "assert add(2, 1) > 2"],
    )
    assert (result["score"], result["basis"]) == (0.25, "3 of 4 tests failed")
    assert result["feedback"] == (
        "These tests failed:\nassert add(1, 1) == 2\n  expected 2, got 0\n"
        "assert add(1, 'a')\n  raised TypeError: unsupported operand type(s) for -: 'int' and 'str', at line 2: total = a - b\n"
        "assert add(2, 1) > 2\n  expected > 2, got 1"
    )


def test_unittest_cases_and_pytest_raises_run():
    tests = (
        "import unittest, pytest\nclass Add(unittest.TestCase):\n    def test_sum(self):\n        self.assertEqual(add(1, 2), 3)\n"
        "def test_text():\n    with pytest.raises(TypeError):\n        add(1, 'a')"
    )
    result = solve([WRONG], tests)
    assert (result["basis"], "-1 != 3" in result["feedback"]) == ("1 of 2 tests failed", True)


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        ("", "no tests"),
        ("x = 1", "no tests"),
        ("def check():\n    assert 0", "no tests"),
        ("assert (", "not valid Python"),
        ("import mine\nassert 1", "'mine'"),
    ],
)
def test_tests_that_cannot_check_anything_are_refused(tests, message):
    with pytest.raises(ValueError, match=message):
        code_tests(tests)


def test_tests_that_the_code_skips_are_no_pass():
    code = "import pytest\ndef add(a, b): pytest.skip()\ndef test_own(): pass"
    assert "No test ran" in solve([code], "def test_add(): assert add(1, 2) == 3")["feedback"]


def test_code_that_does_not_load_is_feedback():
    assert "SyntaxError" in solve(["def add(a, b)\n    return 1"], "assert add(1, 0)")["feedback"]
    assert (
        "cannot import name 'add'"
        in solve(["def plus(): pass"], "from solution import add\ndef test(): pass")["feedback"]
    )


@pytest.mark.parametrize(
    "example",
    [
        ">>> add(1, 2)\n3",
        "add(1, 2) == 3",
        "`add(1, 2)` returns `3`.",
        "* add(1, 2) => 3 # easy",
        "add(1, 2) ➞ 3",
        "Input: a = 1, b = 2\nOutput: 3",
    ],
)
def test_examples_are_read_without_a_model(example):
    result = solve([WRONG], task=f"Complete def add(a, b):\n{example}", self_tests=False)
    assert (result["basis"], len(result["requests"])) == ("1 example failed", 1)
    assert "\nassert add(1, 2) == 3\n" in result["feedback"]


@pytest.mark.parametrize(
    "text",
    [
        "F(0) = 0",
        "f(n) == 3",
        "f(1) == 1 + 2",
        "1 + f(1) == 4",
        "len('a') == 1",
        "f(1) returns 3 apples",
        "f(__import__('os')) == 1",
    ],
)
def test_what_only_looks_like_an_example_is_none(text):
    assert "no examples" in solve(["def f(n):\n    return n"], task=text, self_tests=False)["basis"]


def test_self_written_tests_are_filtered_and_written_once_without_seeing_the_code():
    written = ["add(1, 1) == 2", "add(1, 2) == 4", "1 == 1", "add(x, 1) == 2", "add(1,", "add(1,1)==2"]
    reply = "\n".join(f"assert {test}" for test in written)
    result = solve([WRONG, reply, RIGHT], task="Write add. add(1, 2) == 3", max_trials=2)
    assert result["status"] == "passed"
    assert result["trials"][1]["basis"] == "1 example passed and 1 self-written test passed"
    assert "a - b" not in result["requests"][1]
    assert "The test may be the one that is wrong" in result["requests"][2]


def test_a_correct_function_survives_a_wrong_self_written_test():
    tests = "assert add(1, 1) == 2\nassert add(2, 2) == 4\nassert add(2, 3) == 6"
    result = solve([RIGHT, tests, "def add(a, b):\n    return a * b"], max_trials=2)
    assert (result["answer"], result["status"]) == (RIGHT, "out_of_trials")


def test_an_example_outranks_self_written_tests():
    result = solve(
        [WRONG, "assert add(5, 1) == 4\nassert add(5, 2) == 3", RIGHT], task="add(1, 2) == 3", max_trials=2
    )
    assert result["answer"] == RIGHT


def test_agreement_with_a_later_attempt_reranks_an_earlier_one():
    tests = "assert add(2, 1) == 1\nassert add(2, 2) == 4"
    result = solve([WRONG, tests, RIGHT, "def add(a, b):\n    return b + a"], max_trials=3)
    assert [trial["best"] for trial in result["trials"]] == [1, 1, 2]


def test_with_nothing_to_check_against_the_status_is_unverified():
    assert solve([RIGHT, "I have no tests."])["status"] == "unverified"


def test_a_trace_shows_the_lines_of_the_failing_test():
    assert (
        "line 3: return total  # a=1, b=2, total=-1"
        in solve([WRONG], "assert add(1, 2) == 3", trace=True)["feedback"]
    )


def test_an_explanation_can_fail_code_but_never_pass_it():
    result = solve(
        [WRONG, "Line 2 subtracts.", "FAIL", RIGHT, "It adds.", "PASS"],
        self_tests=False,
        explain=True,
        max_trials=2,
    )
    assert "Line 2 subtracts." in result["feedback"]
    assert (result["status"], result["answer"]) == ("unverified", RIGHT)


def test_a_language_is_one_value():
    def run(code, tests, options):
        return Report([Result(word, word in code, "is missing") for word in tests.split()])

    words = Language(name="words", extract=lambda reply, specification: reply, run=run)
    assert solve(["one three"], "one two", language=words)["basis"] == "1 of 2 tests failed"


def test_all_canonical_humaneval_solutions_pass_in_the_sandbox(data):
    with gzip.open(data / "code/HumanEval.jsonl.gz") as lines:
        tasks = [json.loads(line) for line in lines]

    def passes(row):
        task = {"prompt": row["prompt"], "history": [], "data": {}}
        model = ScriptedModel([row["canonical_solution"]])
        attempt = write_code()(Brief(task=task, model=model))
        evaluator = code_tests(f"{row['test']}\ncheck({row['entry_point']})")
        return evaluator(Submission(task=task, model=model, answer=attempt.answer)).passed

    failed = [row["task_id"] for row in tasks if not passes(row)]
    assert (len(tasks), failed) == (164, [])


@needs_rust
@pytest.mark.parametrize(
    "tests",
    [
        "assert_eq!(add(1, 0), 1);\nassert_eq!(add(1, 2), 3);",
        "use std::collections::HashMap;\nfn main() {\n    let f = add; // }\n    assert!(f(0, 0) == 0);\n    assert_eq!(f(1, 2), 3)\n}",
        "#[cfg(test)]\nmod tests {\n    use super::*;\n    #[test]\n    fn a() { assert_eq!(add(1, 2), 3); }\n    #[test]\n    fn b() {}\n}",
    ],
)
def test_rust_assertions_are_feedback(tests):
    result = solve(
        [f"```rust\n{RUST_WRONG}\nfn main() {{}}\n```", RUST_RIGHT], tests, language="rust", max_trials=2
    )
    assert (result["basis"], result["status"]) == ("1 of 2 tests failed", "passed")
    assert "expected 3, got -1" in result["feedback"]


@needs_rust
def test_rust_compiler_errors_are_feedback():
    assert (
        "mismatched types"
        in solve(['fn add() -> i32 { "a" }'], "assert_eq!(add(), 1);", language="rust")["feedback"]
    )


@needs_rust
@pytest.mark.confinement
def test_the_rust_compiler_is_confined(tmp_path):
    (secret := tmp_path / "secret").write_text("private")
    stealing = f'fn add() -> String {{ include_str!("{secret}").into() }}'
    assert "couldn't read" in solve([stealing], 'assert_eq!(add(), "");', language="rust")["feedback"]


@needs_rust
def test_rust_tests_that_do_not_parse_are_found_before_any_model_call():
    with pytest.raises(ValueError, match="not valid Rust"):
        solve([], "#[test]\nfn a() { let = 1; assert_eq!(add(1, 2), 3); }", language="rust")


@needs_rust
@pytest.mark.parametrize("tests", ["assert_eq!(add(), 1);", "#[test]\nfn a() { assert_eq!(add(), 1); }"])
def test_rust_that_exits_early_is_no_pass(tests):
    assert solve(["fn add() -> i32 { std::process::exit(0) }"], tests, language="rust")["passed"] is False


@needs_rust
def test_rust_examples_count_and_a_self_written_test_that_does_not_compile_is_dropped():
    task = "/// Add.\n/// >>> add(1, 2)\n/// 3\nfn add(a: i32, b: i32) -> i32 {\n"
    tests = 'assert_eq!(add(1, 2), 4);\nassert_eq!(add("a", 1), 2);\nassert_eq!(add(2, 2), 4);'
    result = solve(["    a + b\n}", tests], task=task, language="rust")
    failed = solve([RUST_WRONG], task=task, language="rust", self_tests=False)
    assert (failed["basis"], "\nassert_eq!(add(1, 2), 3);\n" in failed["feedback"]) == (
        "1 example failed",
        True,
    )
    assert (result["status"], result["basis"]) == (
        "passed",
        "1 example passed and 1 self-written test passed",
    )


def test_a_missing_toolchain_is_an_error_that_says_how_to_install_it(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SandboxError, match="rustup"):
        code_tests(language="rust")
