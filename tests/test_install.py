import ast
import json
import os
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata

import pytest
from conftest import ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def brought_by(requirement):
    """The distributions that installing it brings. Our own requirements come from pyproject.toml."""
    seen, waiting = set(), [Requirement(requirement)]
    while waiting:
        wanted = waiting.pop()
        name = canonicalize_name(wanted.name)
        for extra in {"", *wanted.extras} - {extra for each, extra in seen if each == name}:
            seen.add((name, extra))
            if name == PROJECT["name"]:
                lines = PROJECT["optional-dependencies"][extra] if extra else PROJECT["dependencies"]
            else:
                lines = metadata.requires(name) or []
            needs = map(Requirement, lines)
            waiting += [each for each in needs if not each.marker or each.marker.evaluate({"extra": extra})]
    return {name for name, _ in seen}


@pytest.fixture
def plain(tmp_path):
    """Runs Python where only the plain install's distributions can be imported."""
    (site := tmp_path / "site").mkdir()
    for name in brought_by("reflexion-graph") - {"reflexion-graph"}:
        installed = metadata.distribution(name)
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(installed.locate_file(top))
    (site / "reflexion_graph").symlink_to(ROOT / "reflexion_graph")

    def run(*arguments):
        command, environment = [sys.executable, "-S", *arguments], os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


def test_the_built_wheel_finds_its_files_and_runs(tmp_path, provider):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
        assert "reflexion_graph/py.typed" in wheel.namelist()
    (tmp_path / "prompts.py").write_text("raise SystemExit('an app has modules of its own')")
    provider.replies = ["def one(): return 1", "assert one() == 1"]
    code = "import sys, reflexion_graph.cli as c; assert 'installed' in c.__file__; sys.exit(c.main())"
    command = [sys.executable, "-c", code, "code", "Write one().", *provider.flags]
    path = os.pathsep.join(["installed", os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"def one(): return 1\n")


def test_a_plain_install_has_at_most_66_distributions_and_no_numpy():
    names = brought_by("reflexion-graph")
    assert len(names | {"pip", "setuptools"}) <= 66
    assert "numpy" not in names


def test_the_dev_extra_has_every_package_that_the_tests_import():
    """CI also installs the games, which would hide a package that only they bring."""
    installed, owners = brought_by("reflexion-graph[dev]"), metadata.packages_distributions()
    imported = {
        (node.module if isinstance(node, ast.ImportFrom) else alias.name).partition(".")[0]
        for file in (ROOT / "tests").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0)
        for alias in node.names
    }
    sources = {module: set(map(canonicalize_name, owners[module])) for module in imported & owners.keys()}
    assert "pytest" in sources
    assert [module for module, names in sources.items() if not names & installed] == []


CORE = """
from importlib.util import find_spec
from langchain.agents import create_agent
import reflexion_graph as rg
from reflexion_graph.testing import ScriptedModel

assert not any(map(find_spec, ["numpy", "pytest", "selectolax", "jinja2"]))

def is_42(submission):
    return submission.answer == "42"

replies = ["41", "I was one short.", "42"]
agent = rg.create_reflexion_agent(ScriptedModel(replies), evaluator=is_42, log="runs.jsonl")
assert agent.invoke({"task": "Six times seven?"})["answer"] == "42"

agent = create_agent(ScriptedModel(replies), middleware=[rg.ReflexionMiddleware(is_42)])
assert agent.invoke({"messages": "Six times seven?"})["reflexion"]["status"] == "passed"

open("lessons.yaml", "w").write("- When you multiply by seven, check the product.")
model, store = ScriptedModel(["42"]), rg.load_lessons("lessons.yaml")
agent = rg.create_reflexion_agent(model, evaluator=is_42, lessons=rg.Lessons(frozen=True), store=store)
agent.invoke({"task": "Six times seven?"})
assert "check the product" in model.requests[0]

agent = rg.create_reflexion_agent(ScriptedModel(["5 March 2024"]), evaluator=rg.exact_match())
assert agent.invoke({"task": {"prompt": "When?", "reference": "2024-03-05"}})["status"] == "passed"
"""


def test_the_loop_the_middleware_and_lessons_run_with_no_extra(plain):
    done = plain("-c", CORE)
    assert done.returncode == 0, done.stderr


def test_help_needs_no_extra(plain):
    done = plain("-m", "reflexion_graph.cli", "--help")
    assert (done.returncode, "ask" in done.stdout) == (0, True), done.stderr


def test_with_no_extra_ask_searches_text_files_and_names_those_it_cannot_read(plain, provider, tmp_path):
    (docs := tmp_path / "docs").mkdir()
    (docs / "port.md").write_text("Tea is a drink. " * 100 + "\n\nSolheim built the harbour.")
    (docs / "page.html").write_text("<p>Text.</p>")
    (docs / "letter.docx").write_bytes(b"PK")
    provider.replies = ["Search[harbours]", "Finish[Solheim]"]
    ask = ["ask", "Who built it?", "--docs", "docs", "--expect", "Solheim", *provider.flags]
    done = plain("-m", "reflexion_graph.cli", *ask)
    assert done.returncode == 0, done.stderr
    assert "Solheim built the harbour." in provider.requests[1]
    said = " ".join(done.stderr.split())
    assert "Reading HTML needs the extra 'documents'" in said
    assert "Reading a Word file needs the extra 'documents'" in said


def test_with_no_extra_asserts_check_code_and_a_pytest_file_is_refused_at_once(plain, provider, tmp_path):
    (tmp_path / "asserts.py").write_text("assert one() == 1")
    (tmp_path / "test_one.py").write_text("def test_one():\n    assert one() == 1")
    code = ["-m", "reflexion_graph.cli", "code", "Write one().", *provider.flags, "--tests"]
    assert "needs the extra 'pytest'" in plain(*code, "test_one.py").stderr
    assert provider.requests == []
    provider.replies = ["def one(): return 1"]
    assert plain(*code, "asserts.py").returncode == 0


@pytest.mark.parametrize(
    ("origin", "command"),
    [
        (None, "pip install '.[documents]' in a clone"),
        (
            {"url": "file:///src/rg", "dir_info": {}},
            "pip install 'reflexion-graph[documents] @ file:///src/rg'",
        ),
        (
            {"url": "file:///my%20src/rg", "dir_info": {"editable": True}},
            "pip install --editable '/my src/rg[documents]'",
        ),
        (
            {"url": "https://example.com/rg.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "pip install 'reflexion-graph[documents] @ git+https://example.com/rg.git@abc'",
        ),
        (
            {"url": "file:///src/rg", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "pip install 'reflexion-graph[documents] @ git+file://localhost/src/rg@abc'",
        ),
    ],
    ids=["unknown", "path", "editable", "git", "local git"],
)
def test_a_missing_extra_is_to_be_installed_from_where_the_package_came(plain, tmp_path, origin, command):
    (record := tmp_path / "site/reflexion_graph-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: reflexion-graph\nVersion: 1")
    if origin:
        (record / "direct_url.json").write_text(json.dumps(origin))
    (tmp_path / "page.html").write_text("<p>Text.</p>")
    assert command in plain("-c", "import reflexion_graph as rg; rg.react(documents='page.html')").stderr
