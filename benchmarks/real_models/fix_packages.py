"""Run `reflexion fix`, with no paths, on bugs that were planted in well-known packages.

    python -m benchmarks.real_models.fix_packages CACHE
    python -m benchmarks.real_models.fix_packages CACHE --real NAME -- FLAGS

The first has a scripted model that knows the right edit. The second has the real one that `fix`'s FLAGS name.
Downloads, bugs and results are kept in CACHE, so a stopped run goes on where it was.
The count of tokens needs `pip install 'tokenizers>=1'`.
"""

import argparse
import contextlib
import io
import json
import os
import re
import statistics
import sys
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.fake_models import servers
from benchmarks.real_models import planted_bugs as planting
from benchmarks.real_models.planted_bugs import Bug
from reflexion_graph.cli import main as reflexion
from reflexion_graph.engine.models.replies import ask

TOKENIZER = "HuggingFaceTB/SmolLM3-3B"


def fix(cache: Path, root: Path, bug: Bug, flags: list[str]) -> dict[str, Any]:
    """The command's result, as a user in the package's folder gets it, and the actor's first request."""
    out, err = io.StringIO(), io.StringIO()
    with (
        contextlib.chdir(root),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        patch("reflexion_graph.tasks.fix.actor.ask", wraps=ask) as asked,
    ):
        status = reflexion(["fix", "--check", planting.check_command(cache, bug.package), "--json", *flags])
    if not out.getvalue():  # An error or an interrupt is no result, and the next run repeats this bug.
        raise SystemExit(f"{bug.name} ended with status {status}: {err.getvalue()[-500:]}")
    messages = asked.call_args_list[0].args[1] if asked.called else []
    return {**json.loads(out.getvalue()), "request": "\n\n".join(message.text for message in messages)}


def right_edit(root: Path, bug: Bug) -> str:
    """With as many lines before and after as make it unique."""
    text = (root / bug.file).read_text("utf-8")
    lines, at = text.split("\n"), bug.line - 1
    for around in range(len(lines)):
        before, after = lines[max(at - around, 0) : at], lines[at + 1 : at + 1 + around]
        old = "\n".join([*before, bug.wrong, *after])
        if text.count(old) == 1:
            break
    new = "\n".join([*before, bug.right, *after])
    return f"{bug.file}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE"


def holds_buggy_line(request: str, bug: Bug) -> bool:
    """The very line, among the editable ones. The same text elsewhere, or in a traceback, does not count."""
    excerpt = rf"The file {re.escape(bug.file)}(?: \(lines (\d+)-\d+\))?:\n```\n(.*?)\n```(?:\n|\Z)"
    return any(
        dict(enumerate(text.split("\n"), int(first or 1))).get(bug.line, "").rstrip() == bug.wrong.rstrip()
        for first, text in re.findall(excerpt, request, re.S)
    )


def scripted(cache: Path, root: Path, bug: Bug, flags: list[str]) -> dict[str, Any]:
    with servers.Provider() as provider:
        provider.replies = [right_edit(root, bug)]
        return fix(cache, root, bug, [*provider.flags, "--max-trials", "1", *flags])


def report_scripted(results: dict[Bug, dict[str, Any]]) -> None:
    from huggingface_hub import hf_hub_download

    file = hf_hub_download(TOKENIZER, "tokenizer.json")
    tokenizer = import_module("tokenizers").Tokenizer.from_file(file).compile()
    print("| Package | Bugs | Buggy line shown | Median tokens | Most | The right edit passes |")
    print("|---|---|---|---|---|---|")
    for package in [*dict.fromkeys(bug.package for bug in results), "All"]:
        some = {bug: result for bug, result in results.items() if package in (bug.package, "All")}
        tokens = [len(tokenizer.encode(result["request"])) for result in some.values()]
        held = sum(holds_buggy_line(result["request"], bug) for bug, result in some.items())
        passed = sum(result["status"] == "passed" and bool(result["trials"]) for result in some.values())
        cells = [len(some), held, round(statistics.median(tokens)), max(tokens), passed]
        print(f"| {package} | {' | '.join(f'{each:,}' for each in cells)} |")
    for bug, result in results.items():
        if not holds_buggy_line(result["request"], bug) or result["status"] != "passed":
            print(f"{bug.name}, {bug.file}:{bug.line}: {result['status']}, {bug.wrong.strip()}")


def report_real(results: dict[Bug, dict[str, Any]]) -> None:
    for bug, result in results.items():
        shown = "shown" if holds_buggy_line(result["request"], bug) else "not shown"
        print(f"{bug.name} ({bug.kind}, {shown}): {result['status']} in trial {len(result['trials'])}")
    print(f"Fixed {sum(result['status'] == 'passed' for result in results.values())} of {len(results)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--packages", nargs="+", choices=planting.PACKAGES, default=list(planting.PACKAGES))
    parser.add_argument("--bugs", type=int, default=5, help="for each package (default: 5)")
    parser.add_argument("--real", metavar="NAME", help="use a real model, and keep its results under NAME")
    parser.add_argument("--only", nargs="+", metavar="BUG", help="such as toolz-2")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments, flags = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    cache = arguments.cache.resolve()
    folder = cache / "results" / (arguments.real or "".join(["scripted", *flags]))
    folder.mkdir(parents=True, exist_ok=True)
    attempt, report = (fix, report_real) if arguments.real else (scripted, report_scripted)
    os.environ["REFLEXION_HOME"] = str(cache / "home")
    results = {}
    for package in arguments.packages:
        for bug in planting.bugs_of(cache, package, arguments.bugs):
            if arguments.only and bug.name not in arguments.only:
                continue
            kept = folder / f"{bug.name}.json"
            if not kept.exists():
                root = planting.checkout(cache, package)
                with planting.planted(root, bug):
                    kept.write_text(json.dumps(attempt(cache, root, bug, flags)))
            results[bug] = json.loads(kept.read_text())
    report(results)


if __name__ == "__main__":
    main()
