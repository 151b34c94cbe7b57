"""Right code passes, and tests that cannot run cost no model call."""

from importlib.util import find_spec

import pytest

from reflexion_graph import code_tests, create_reflexion_agent, write_code
from reflexion_graph.testing import ScriptedModel

RIGHT, WRONG = "def slugify(text):\n    return text.lower()", "def slugify(text):\n    return text"
CASE = "class T(unittest.TestCase):\n    def test_it(self):\n        self.assertEqual(slugify('A'), 'a')\n"
CHECK = "assert slugify('A') == 'a'"


def trial(code, tests):
    agent = create_reflexion_agent(actor=lambda brief: code, evaluator=code_tests(tests), max_trials=1)
    return agent.invoke({"task": "x"})["trials"][0]


def saved(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / next(iter(files))


@pytest.mark.parametrize(
    "code",
    [
        "import asyncio, sqlite3, tempfile; asyncio.run(asyncio.to_thread(tempfile.mkdtemp))",
        "import multiprocessing as mp\ndef f(x): return -x\ndef main():\n    with mp.Pool() as p: assert p.map(f, [1]) == [-1]",
        "from concurrent.futures import ProcessPoolExecutor as P\nimport multiprocessing as mp\n"
        "def main(): assert P(2, mp.get_context('spawn')).submit(abs, -1).result() == 1",
        "import multiprocessing as mp\ndef main():\n    v = mp.Value('i', 0)\n"
        "    p = mp.Process(target=setattr, args=(v, 'value', 1)); p.start(); p.join(); assert v.value == 1",
        "import multiprocessing as mp\ndef main():\n    with mp.Manager() as m: assert m.list([1])[0] == 1",
        "import mimetypes; assert mimetypes.guess_type('a.html')[0] == 'text/html'",
        "import argparse; argparse.ArgumentParser().parse_args()",
        "import inspect, pathlib\ndef main(): assert inspect.getsource(main).strip() in pathlib.Path(__file__).read_text()",
        "import getpass, pathlib; getpass.getuser(); (pathlib.Path.home() / 'a').touch(); pathlib.Path('a').touch()",
        "import subprocess, sys; subprocess.run([sys.executable, '-c', 'import json'], check=True)",
        "import unittest\nclass T(unittest.TestCase):\n    def test(self): self.fail()\nunittest.main(\n)",
    ],
)
def test_ordinary_python_that_stays_in_its_folder_works(code):
    result = trial(f"{RIGHT}\n{code}", f"globals().get('main', int)()\n{CHECK}")
    assert (result["passed"], result["feedback"]) == (True, "")


@pytest.mark.parametrize(
    "tests",
    [
        f"import unittest\n{CASE}unittest.main()",
        f"import sys, unittest\nfrom unittest import main as go\n{CASE}sys.exit(go())",
        f"from __future__ import annotations\nfrom dataclasses import dataclass\n@dataclass\nclass A:\n    b: Later\n{CHECK}",
        f"from slug import slugify\n{CHECK}",
        f"from slug import *\n{CHECK}",
        f"from math import *\nfrom slug import slugify\nsolution = eval('1') + pi\n{CHECK}",
        f"from .slug import slugify\n{CHECK}",
        "import app.text.slug\nassert app.text.slug.slugify('A') == 'a'",
    ],
)
def test_tests_as_people_write_them_tell_right_from_wrong(tests):
    assert trial(RIGHT, tests)["passed"]
    assert trial(WRONG, tests)["basis"] == "1 test failed"


@pytest.mark.parametrize(
    "tests", ["bump()\nassert count == 1", "def test():\n    bump()\n    assert count == 1"]
)
def test_a_test_sees_a_global_that_the_code_rebinds(tests):
    assert trial("count = 0\ndef bump():\n    global count\n    count += 1", tests)["passed"]


def test_an_async_test_runs_with_its_plug_in():
    tests = f"import pytest\n@pytest.mark.anyio\nasync def test(): {CHECK}\n@pytest.fixture\ndef anyio_backend(): return 'asyncio'"
    assert trial(WRONG, tests)["feedback"].endswith("expected 'a', got 'A'")


@pytest.mark.parametrize(
    "read",
    [
        "open('data/a.txt').read()",
        "(Path(__file__).parent / 'data' / 'a.txt').read_text()",
        "open(f'data/{chr(97)}.txt').read()",
        "next(Path().glob('*/*.txt')).read_text()",
        "open('tests/data/a.txt').read()",
        "helpers.TEXT",
    ],
)
def test_tests_can_use_the_files_that_they_name(tmp_path, read):
    helper = "import helpers\n" * ("helpers" in read)
    tests = f"from pathlib import Path\nfrom slug import slugify\n{helper}assert slugify({read}) == 'a'"
    files = {"check.py": tests, "data/a.txt": "A", "helpers.py": "TEXT = open('data/a.txt').read()"}
    assert trial(RIGHT, saved(tmp_path / "tests", files))["passed"]


def test_no_other_file_is_copied(tmp_path):
    names = "['*', '.env', 'link', '../outside', 'private', '.']"
    tests = f"import os\n{names}\nassert slugify(' '.join(os.listdir())) == 'solution.py'"
    path = saved(
        tmp_path / "tests", {"t.py": tests, ".env": "", "notes": "", "private/a": "", "../outside": ""}
    )
    (path.parent / "link").symlink_to(tmp_path / "outside")
    assert trial(RIGHT, path)["passed"]


@pytest.mark.parametrize("name", ["test_slug.py", "check.py"])
def test_an_older_file_of_the_modules_name_is_never_taken_for_the_answer(tmp_path, name):
    path = saved(tmp_path, {name: f"from slug import slugify\n{CHECK}", "slug.py": RIGHT})
    assert trial(WRONG, path)["passed"] is False


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        pytest.param(
            f"async def test(): {CHECK}",
            "pytest-asyncio",
            marks=pytest.mark.skipif(bool(find_spec("pytest_asyncio")), reason="the plug-in is installed"),
        ),
        (f"def test(client): {CHECK}", "needs the fixture 'client'"),
        (f"import pytest\n@pytest.mark.skip\ndef test(): {CHECK}", "No test ran"),
        (f"import pytest\n@pytest.mark.parametrize('a', [1])\ndef test(): {CHECK}", "no argument 'a'"),
        (f"from json import absent\n{CHECK}", "cannot import name 'absent'"),
        (f"open('cases.json')\n{CHECK}", "cases.json"),
        (f"from absent_tool import given\ngiven()\n{CHECK}", "'absent_tool', which is not installed"),
        ("import one, two\nassert one.f() == two.f()", "any of 'one', 'two'"),
        ("from yaml import safe_load\nassert safe_load('1') == 1", "pass without any code"),
    ],
)
def test_tests_that_cannot_run_are_found_before_any_model_call(tests, message):
    model = ScriptedModel([RIGHT])
    agent = create_reflexion_agent(model, actor=write_code(), evaluator=code_tests())
    with pytest.raises(ValueError, match=message):
        agent.invoke({"task": {"prompt": "x", "data": {"tests": tests}}})
    assert model.requests == []


@pytest.mark.parametrize(
    "tests",
    [
        "assert save('out.txt')\nassert open('out.txt').read()",
        "assert open('written_on_import.txt').read()",
        "class Child(Base): pass\nassert Child().works",
        "from solution import __version__\nassert __version__",
    ],
)
def test_tests_that_only_the_code_can_make_run_are_accepted(tests):
    assert trial(WRONG, tests)["passed"] is False
