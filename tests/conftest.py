import asyncio
import gc
import json
import os
import subprocess
import sys
import tarfile
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from langsmith import run_trees
from langsmith.utils import get_env_var
from langsmith_server import LangSmith
from servers import Provider

from reflexion_graph.cli import main
from reflexion_graph.engine.text import is_secret

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("REFLEXION_TEST_DATA", ROOT.parent / "shared/data"))

# No test can reach a real provider or LangSmith, whatever the developer's shell holds.
for name in list(os.environ):
    if is_secret(name) or name.startswith(("OPENAI_", "LANGSMITH_", "LANGCHAIN_", "REFLEXION_")):
        del os.environ[name]


def pytest_collection_finish():
    gc.freeze()  # So that the garbage collector does not go through every imported library again and again.


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("REFLEXION_HOME", str(folder))
    return folder


@pytest.fixture(autouse=True)
def no_embedding_model(request, monkeypatch):
    """`learn` tries the local embedding model if it is installed. Only tests of a real model may load it."""
    if not request.node.get_closest_marker("real_model"):
        monkeypatch.setitem(sys.modules, "fastembed", None)


@pytest.fixture(autouse=True)
def forget_langsmith_settings():
    """LangSmith caches the variables that it reads, which would carry one test's over to the next."""
    get_env_var.cache_clear()


@pytest.fixture(scope="session")
def data():
    """The folder of the public data sets. Only `REFLEXION_TEST_DATA=none` lets CI go without it."""
    if str(DATA) == "none":
        pytest.skip("REFLEXION_TEST_DATA is none")
    need(DATA.is_dir(), f"the public data ({DATA}, or the folder in REFLEXION_TEST_DATA)")
    return DATA


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture
def langsmith(monkeypatch):
    """A fake LangSmith, to which the SDK's default client connects. Tracing is not turned on."""
    with LangSmith() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(run_trees, "_CLIENT", None)  # The SDK keeps one client for the process.
        get_env_var.cache_clear()
        yield server


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs `reflexion` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capfd.readouterr()
        try:
            status = main([str(each) for each in arguments])
        except SystemExit as exit:
            status = exit.code
        out, err = capfd.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, json=lambda: json.loads(out))

    return run


@pytest.fixture(params=["invoke", "ainvoke"])
def invoke(request):
    """Calls a graph, once each way."""
    if request.param == "invoke":
        return lambda graph, *args, **kwargs: graph.invoke(*args, **kwargs)
    return lambda graph, *args, **kwargs: asyncio.run(graph.ainvoke(*args, **kwargs))


def overridden(arguments, flags):
    """The `arguments` and the `flags`, which take the place of those of the same name and their values."""
    kept = list(arguments)
    for name in {each for each in flags if str(each).startswith("--") and each in kept}:
        del kept[kept.index(name) : kept.index(name) + 2]
    return [*kept, *flags]


def need(present, what):
    """Skip where something optional is missing, but never in CI."""
    if present:
        return
    reason = f"{what} is not installed; see docs/development.md"
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def text_game(tmp_path_factory):
    """A small TextWorld game, and the commands that win it."""
    need(find_spec("textworld"), "the extra 'games'")
    path = tmp_path_factory.mktemp("game") / "game.z8"
    make = [Path(sys.executable).with_name("tw-make"), "custom", "--world-size", "2", "--quest-length", "2"]
    subprocess.run(
        [*make, "--nb-objects", "3", "--seed", "1", "--output", path], check=True, capture_output=True
    )
    return path, json.loads(path.with_suffix(".json").read_text())["metadata"]["walkthrough"]


@pytest.fixture(scope="session")
def alfworld(data, tmp_path_factory):
    need(find_spec("alfworld"), "the extra 'games'")
    folder = tmp_path_factory.mktemp("alfworld")
    with tarfile.open(data / "games/alfworld-valid-unseen.tar.xz") as archive:
        archive.extractall(folder, archive.getmembers()[:2], filter="data")
    return folder
