"""The manual's examples run and print what it shows. docs/development.md says how to write one."""

import doctest
import json
import re
import shlex
import shutil

import pytest
from conftest import ROOT

import reflexion_graph
from reflexion_graph.cli import build_parser

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

EXAMPLE = re.compile(r"(?:<!-- replies: (?P<replies>[^\n]*) -->\n+)?```python\n(?P<code>.*?)```", re.DOTALL)
FILE = re.compile(r'```\w+ title="(?P<name>[^"]+)"\n(?P<text>.*?)```', re.DOTALL)
OWN_TEST = re.compile(r"^<!-- run by (\S+) -->$", re.MULTILINE)

EXAMPLES = [
    pytest.param(page, example, id=f"{page.stem}-{number}")
    for page in PAGES
    if not OWN_TEST.search(page.read_text())
    for number, example in enumerate(EXAMPLE.finditer(page.read_text()))
]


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_parses(page):
    text = page.read_text()
    scripts = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", " ")
    commands = re.findall(r"(?m)^reflexion (.+?)(?: > .*)?$", scripts)
    for command in commands + re.findall(r"\| `reflexion (bench .+?)` \|", text):
        assert build_parser().parse_args(shlex.split(command, comments=True)).run


def anchors(page):
    """The names that GitHub gives a page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"(?m)^#+ (.+)$", prose)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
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
    reference = (ROOT / "docs/reference.md").read_text()
    for name in reflexion_graph.__all__:
        assert getattr(reflexion_graph, name)
        assert f"`{name}`" in reference
