"""Compile Rust code with its tests, and run them, both in the sandbox."""

import re
import secrets
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from reflexion_graph.engine.text import clip
from reflexion_graph.tasks import sandbox
from reflexion_graph.tasks.code.language import Report, Result, RunOptions, policy_for, why_unfinished
from reflexion_graph.tasks.code.rust.source import ASSERT, MAIN, masked, pieces

COMPILE_SECONDS = 60

_INSTALL = "Install Rust from https://rustup.rs, with a C linker (cc), and put it on the PATH."
_SYNTAX_ERROR = re.compile(
    r"^error(?:\[E07\d\d\])?: ((?:expected|unexpected|mismatched closing|unterminated|.* unclosed) .*)",
    re.MULTILINE,
)
_PANIC = re.compile(
    r"^thread '[^\n]*panicked at [^\n]*\n(.*?)(?=^note: |^thread '|\Z)", re.DOTALL | re.MULTILINE
)


def check(tests: str | None) -> None:
    _toolchain(shutil.which("rustc"))
    if tests is not None and not (ASSERT.search(masked(tests)) or "#[test]" in masked(tests)):
        raise ValueError(
            "there are no tests. Write assert_eq!(...); lines, a main with them, or #[test] functions."
        )


def rehearse(tests: str, options: RunOptions) -> None:
    """Without the code most errors are expected, but not those of syntax."""
    if error := _SYNTAX_ERROR.search(run("", tests, options).problem):
        raise ValueError(f"the tests are not valid Rust: {error[1]}. Correct the test file.")


def run(code: str, tests: str | Sequence[str], options: RunOptions) -> Report:
    token = secrets.token_hex(8)
    with sandbox.scratch_folder() as folder:
        if isinstance(tests, str) and "#[test]" in masked(tests):
            return _run_test_functions(folder, code, tests, token, options)
        items, statements = _split(tests) if isinstance(tests, str) else ("", list(tests))
        broken: set[int] = set()
        while True:
            program = _program(
                items, ["" if at in broken else each for at, each in enumerate(statements)], token
            )
            errors = _compile(folder, code, program, options)
            # A separate test that does not compile fails alone, unless the error is in the code.
            fresh = _tests_with_errors(program, errors) - broken
            if isinstance(tests, str) or not fresh or len(broken | fresh) == len(statements):
                break
            broken |= fresh
        outcome = None if errors else _execute(folder, [], options)

    checks = [(at, each.strip()) for at, each in enumerate(statements) if ASSERT.search(masked(each))]
    if outcome is None:
        return Report([Result(test, False) for _, test in checks], _compiler_problem(errors, token))
    results = []
    for at, test in checks:
        report = re.search(rf"{token} start {at}\n(.*?)\n{token} (true|false)\n", outcome.stderr, re.DOTALL)
        if report:
            results.append(_result(test, report[2] == "true", report[1]))
        else:
            message = "was running" if f"{token} start {at}\n" in outcome.stderr else ""
            results.append(Result(test, False, message, usable=at not in broken))
    problem = ""
    if f"{token} done" not in outcome.stderr:
        last_words = outcome.stderr.rpartition(token)[2].partition("\n")[2]
        problem = f"{why_unfinished(outcome, options)}\n{clip(last_words, 600)}"
    return Report(results, problem.strip(), outcome.stdout)


def _split(tests: str) -> tuple[str, list[str]]:
    """A test file's items, and the statements of its `main` or its top level."""
    items, statements = [], []
    for piece in pieces(tests):
        if MAIN.match(code := masked(piece)):
            statements += pieces(piece[code.index("{") + 1 : code.rindex("}")])
        elif re.match(r"\s*(?:#\[|(?:pub )?(?:use|fn|struct|enum|impl|const|static|mod)\b)", code):
            items.append(piece)
        else:
            statements.append(piece)
    return _without_solution_imports("".join(items)), statements


def _without_solution_imports(tests: str) -> str:
    return re.sub(r"(?m)^\s*(?:mod solution|use (?:crate::)?solution::[^;]*);", "", tests)


def _program(items: str, statements: Sequence[str], token: str) -> str:
    """A `main.rs` that reports each assertion under `token`, and goes on after one that panics."""
    lines = [
        f'::std::eprintln!("\\n{token} start {at}"); let passed_ = ::std::panic::catch_unwind('
        f"::std::panic::AssertUnwindSafe(|| {{\n{each.strip()} // test {at}\n;}})).is_ok(); "
        f'::std::eprintln!("\\n{token} {{}}", passed_);'
        if ASSERT.search(masked(each))
        else each
        for at, each in enumerate(statements)
    ]
    # The tests get a module of their own, so that their imports cannot clash with the solution's.
    head = 'include!("solution.rs"); fn main() { checks::run() } mod checks { use super::*; pub fn run() {'
    return "\n".join([head, *lines, f'::std::eprintln!("\\n{token} done"); }}', items, "}"])


def _tests_with_errors(program: str, errors: str) -> set[int]:
    """The numbers of the tests at whose lines the compiler found errors."""
    lines = program.split("\n")
    numbers = re.findall(r"^error.*\n *--> main\.rs:(\d+)", errors, re.MULTILINE)
    marks = (re.search(r"// test (\d+)$", "\n".join(lines[int(at) - 1 :]), re.MULTILINE) for at in numbers)
    return {int(mark[1]) for mark in marks if mark}


def _run_test_functions(folder: Path, code: str, tests: str, token: str, options: RunOptions) -> Report:
    # Tests run in the order of their names, so this one's result shows that all the others ran.
    last = f"zz_{token}"
    program = (
        f'include!("solution.rs"); #[test] fn {last}() {{}} '
        f"mod checks {{ use super::*;\n{_without_solution_imports(tests)}\n}}"
    )
    if errors := _compile(folder, code, program, options, "--test"):
        return Report(problem=_compiler_problem(errors, token))
    outcome = _execute(folder, ["--test-threads=1", "checks::", last], options)
    results = []
    for name, verdict in re.findall(r"^test checks::(\S+)[^\n]* \.\.\. (ok|FAILED|$)", outcome.stdout, re.M):
        log = outcome.stdout.partition(f"---- checks::{name} stdout ----")[2].partition("\n---- ")[0]
        results.append(
            _result(name, verdict == "ok", log.partition("\nfailures:")[0] if verdict else "was running")
        )
    if f"test {last} ... ok" not in outcome.stdout:
        return Report(results, why_unfinished(outcome, options))
    return Report(results, "" if results else "No test ran: none was found, or all were ignored.")


def _result(test: str, passed: bool, log: str) -> Result:
    message = (panic[1] if (panic := _PANIC.search(log)) else log).strip()
    if sides := re.search(r"left == right` failed(.*)\n *left: (.*)\n *right: (.*)", message):
        return Result(test, False, clip(f"expected {sides[3]}, got {sides[2]}{sides[1]}", 800))
    return Result(test, passed, "" if passed else clip(message, 800))


def _compiler_problem(errors: str, token: str) -> str:
    return f"The code does not compile:\n{clip(errors.replace(token, ''), 3_000)}"


def _compile(folder: Path, code: str, program: str, options: RunOptions, *flags: str) -> str:
    """The compiler's errors; empty if it made the program. It is confined too: `include_str!` reads files."""
    sysroot = _toolchain(shutil.which("rustc"))
    # Inner attributes are not allowed in an included file.
    (folder / "solution.rs").write_text(re.sub(r"(?m)^(?:#!\[.*\]|//!.*)$", "", code), encoding="utf-8")
    (folder / "main.rs").write_text(program, encoding="utf-8")
    policy = policy_for(
        COMPILE_SECONDS, options, memory=None, readable=[str(sysroot / "bin"), str(sysroot / "lib")]
    )
    command = [str(sysroot / "bin/rustc"), "--edition=2021", "-Awarnings", "--sysroot", str(sysroot), *flags]
    outcome = sandbox.run([*command, "main.rs", "-o", "program"], folder, policy)
    if outcome.timed_out:
        return why_unfinished(outcome, replace(options, seconds=COMPILE_SECONDS))
    if outcome.exit_code and not re.search(r"--> |undefined (?:symbol|reference)", outcome.stderr):
        raise sandbox.SandboxError(
            f"rustc does not work here: {' '.join(outcome.stderr.split())[:300]} {_INSTALL}"
        )
    return outcome.stderr if outcome.exit_code else ""


def _execute(folder: Path, arguments: list[str], options: RunOptions) -> sandbox.Outcome:
    for source in ("main.rs", "solution.rs"):
        (folder / source).unlink()
    return sandbox.run([str(folder / "program"), *arguments], folder, policy_for(options.seconds, options))


@cache
def _toolchain(rustc: str | None) -> Path:
    """The toolchain's own folder. rustup's `rustc` is a proxy, which would need the user's home."""
    if rustc:
        found = subprocess.run([rustc, "--print", "sysroot"], capture_output=True, text=True, check=False)
        if found.returncode == 0:
            return Path(found.stdout.strip())
    raise sandbox.SandboxError(f"No working Rust compiler (rustc) was found. {_INSTALL}")
