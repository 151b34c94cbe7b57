"""`reflexion new`, from a wheel that is unpacked outside the checkout."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
import zipfile

import pytest
from conftest import ROOT

SLOGANS = ["Our bread is the very best bread in town", "I used too many words.", "Bread at its best"]
GIT = {"url": "https://example.com/a.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    return folder


@pytest.fixture
def python(installed, tmp_path):
    def run(*arguments, cwd=tmp_path, **variables):
        environment = os.environ | {"PYTHONPATH": str(installed), **variables}
        command = [sys.executable, "-m", *arguments]
        return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)

    return run


@pytest.fixture
def new(installed, python):
    def run(origin):
        record = next(installed.glob("*.dist-info")) / "direct_url.json"
        record.write_text(json.dumps(origin) if origin else "")
        return python("reflexion_graph.cli", "new", "shop")

    return run


def test_the_project_passes_its_tests_and_runs(new, python, provider, tmp_path):
    assert new(GIT).returncode == 0
    project = tmp_path / "shop"
    assert "2 passed" in python("pytest", cwd=project).stdout
    assert list(json.loads((project / "langgraph.json").read_text())["graphs"]) == ["my_agent"]
    assert sum(len(file.read_text().splitlines()) for file in project.rglob("*.py")) < 200

    provider.replies = list(SLOGANS)
    (project / ".env").write_text(f"REFLEXION_MODEL=openai:fake\nOPENAI_BASE_URL={provider.url}\n")
    printed = python("my_agent", "A slogan for a bakery.", cwd=project).stdout
    assert "I used too many words." in printed
    assert printed.endswith("passed: Bread at its best\n")
    assert ".env" in (project / ".gitignore").read_text().split()


@pytest.mark.parametrize(
    ("origin", "url"),
    [
        (GIT, "git+https://example.com/a.git@abc"),
        (GIT | {"subdirectory": "lib"}, "git+https://example.com/a.git@abc#subdirectory=lib"),
        ({"url": "file:///my%20wheels/a.whl", "archive_info": {}}, "file:///my%20wheels/a.whl"),
    ],
)
def test_it_depends_on_the_place_that_the_package_came_from(new, tmp_path, origin, url):
    new(origin)
    project = tomllib.loads((tmp_path / "shop/pyproject.toml").read_text())["project"]
    wanted = [*project["dependencies"], *project["optional-dependencies"]["dev"]]
    assert [each.partition(" @ ")[2] for each in wanted if each.startswith("reflexion")] == [url, url]


def test_it_never_depends_on_the_bare_name(new, tmp_path):
    done = new(None)
    assert (done.returncode, "git URL" in done.stderr, (tmp_path / "shop").exists()) == (2, True, False)


def test_a_folder_with_files_in_it_is_left_alone(cli, tmp_path):
    (tmp_path / "README.md").write_text("Mine")
    assert cli("new", ".").status == 2
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("README.md", "Mine")]


def test_the_experiments_in_its_readme_run_as_typed(cli, provider, monkeypatch, tmp_path):
    def model(request):
        if "study a slogan" in request or "Write" in request:
            return "Use six words at most."
        return SLOGANS[2] if "six words" in request else SLOGANS[0]

    assert cli("new", "shop").status == 0
    provider.replies = model
    monkeypatch.chdir(tmp_path / "shop")
    monkeypatch.setenv("REFLEXION_MODEL", "openai:fake")
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    commands = re.findall(r"(?m)^reflexion (.+)$", (tmp_path / "shop/README.md").read_text())
    done = [cli(*shlex.split(each, comments=True)) for each in commands]
    assert [each.status for each in done] == [0, 0], done[0].err
    assert "six words" in (tmp_path / "shop/learnt/playbook.md").read_text()
