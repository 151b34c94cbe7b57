"""The manual's examples run and print what it shows. docs/development.md says how to write one."""

import doctest
import itertools
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from conftest import ROOT, overridden

import reflexion_graph
from reflexion_graph.cli import build_parser

PAGES = [
    *(ROOT / name for name in ("README.md", "CHANGELOG.md", "benchmarks/README.md")),
    *sorted((ROOT / "docs").rglob("*.md")),
]

EXAMPLE = re.compile(r"(?:<!-- replies: (?P<replies>[^\n]*) -->\n+)?```python\n(?P<code>.*?)```", re.DOTALL)
FILE = re.compile(r'```\w+ title="(?P<name>[^"]+)"\n(?P<text>.*?)```', re.DOTALL)
OWN_TEST = re.compile(r"^<!-- run by (\S+) -->$", re.MULTILINE)

EXAMPLES = [
    pytest.param(page, example, id=f"{page.stem}-{number}")
    for page in PAGES
    if not OWN_TEST.search(page.read_text())
    for number, example in enumerate(EXAMPLE.finditer(page.read_text()))
]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def usual_reply(request):
    if "double" in request:
        return "def double(x): return 2 * x"
    if "Finish[" in request:
        return "Finish[42]"
    return "42"


def shown_output(code):
    return "\n".join(re.findall(r"(?m)^\s*#> ?(.*)$", code))


def agrees(shown, printed):
    """Whether the output is the one shown, in which `...` stands for any text."""
    if not shown.replace("...", "").strip():
        return not printed
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, printed, flags)


@pytest.mark.parametrize(("page", "example"), EXAMPLES)
def test_each_python_example_prints_what_it_shows(page, example, provider, monkeypatch, tmp_path, capsys):
    provider.replies = json.loads(example["replies"]) if example["replies"] else usual_reply
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    # A name of its own, so that no model that was loaded for another example is used again.
    model = f"openai:{provider.server_port}"
    for file in FILE.finditer(page.read_text()):
        (tmp_path / file["name"]).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file["name"]).write_text(file["text"].replace("openai:MODEL", model))
    if "examples/" in example["code"]:
        shutil.copytree(ROOT / "examples", tmp_path / "examples")

    names = {"__name__": "example"}
    exec(example["code"].replace("openai:MODEL", model), names)
    for name, test in names.items():
        if name.startswith("test_"):
            test()

    shown, printed = shown_output(example["code"]), capsys.readouterr().out
    assert agrees(shown, printed), f"The example's `#>` lines show:\n{shown}\nIt printed:\n{printed}"
    assert printed or "assert " in example["code"], "The example neither prints nor asserts anything."


def test_other_output_than_the_shown_one_is_noticed():
    assert agrees("passed 42 ...", "passed 42 None\n")
    assert not agrees("passed 42 ...", "stalled 41 None\n")
    assert not agrees("...", "anything\n")


def commands_in(text):
    """The words of each line of the shell blocks."""
    scripts = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", " ")
    lines = [line.partition(" > ")[0] for line in scripts.splitlines()]
    return [words for line in lines if (words := shlex.split(line, comments=True))]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_each_command_parses(page):
    text = page.read_text()
    in_tables = [shlex.split(each) for each in re.findall(r"\| `(reflexion bench .+?)` \|", text)]
    for program, *arguments in commands_in(text) + in_tables:
        if program == "reflexion":
            assert build_parser().parse_args(arguments).run


def missing_files(text):
    """The paths that commands read, which a fresh clone lacks and no earlier command has made."""
    made, missing = [], []
    for words in commands_in(text):
        if words[0] == "make":
            assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
            made.append(".venv")
        for before, word in itertools.pairwise(words):
            path = word.partition(":")[0]
            if before in ("new", "--out", "-o"):
                made.append(path)
            elif re.search(r"/|\.[a-z]+$", path) and not any(map(Path(path).is_relative_to, made)):
                missing += [] if (ROOT / path).exists() else [path]
    return missing


def test_each_file_that_a_readme_command_names_exists_or_was_made_by_an_earlier_one():
    assert missing_files((ROOT / "README.md").read_text()) == []
    learning = "```sh\nreflexion learn lost.csv --out a\nreflexion ask Why? --playbook a/playbook.md\n```"
    assert missing_files(learning) == ["lost.csv"]


def test_the_readmes_experiments_run_as_typed_without_a_model(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    dry_runs = [words for words in commands_in((ROOT / "README.md").read_text()) if "--dry-run" in words]
    assert dry_runs
    for _, *arguments in dry_runs:
        done = cli(*overridden(arguments, ["--out", tmp_path]))
        assert done.status == 0, done.err


def anchors(page):
    """The names that GitHub gives a page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"(?m)^#+ (.+)$", prose)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_each_link_leads_to_a_file_and_a_heading_that_exist(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_a_page_that_has_a_test_of_its_own_is_named_in_it():
    for page in PAGES:
        for test in OWN_TEST.findall(page.read_text()):
            assert page.name in (ROOT / test).read_text()


def test_each_script_that_the_manual_names_exists():
    named = {name for page in PAGES for name in re.findall(r"-m (benchmarks\.[a-z_.]+)", page.read_text())}
    assert [name for name in named if not (ROOT / f"{name.replace('.', '/')}.py").exists()] == []


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs/reference/api.md").read_text()
    for name in reflexion_graph.__all__:
        assert getattr(reflexion_graph, name)
        assert f"`{name}`" in reference


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [name_of(page) for page in PAGES[1:] if f"]({name_of(page)})" not in readme] == []
