import re
import shlex

import pytest
from conftest import ROOT

import reflexion_graph
from reflexion_graph.cli import build_parser

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_each_python_example_runs(code, provider, monkeypatch, tmp_path, capsys):
    def reply(request):
        return (
            "def double(x): return 2 * x"
            if "double" in request
            else "Finish[42]"
            if "Finish" in request
            else "42"
        )

    provider.replies = reply
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    exec(code.replace("openai:MODEL", f"openai:{provider.server_port}"), {})
    assert "assert " in code or (provider.requests and capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_parses_and_each_link_leads_somewhere(page):
    text = page.read_text()
    commands = re.findall(
        r"(?m)^reflexion (.+?)(?: > .*)?$", "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    )
    for command in commands + re.findall(r"\| `reflexion (bench .+?)` \|", text):
        assert build_parser().parse_args(shlex.split(command, comments=True)).run
    assert [
        link for link in re.findall(r"\]\((?!http|#)([^)#]+)", text) if not (page.parent / link).exists()
    ] == []


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs/reference.md").read_text()
    assert [
        name
        for name in reflexion_graph.__all__
        if not getattr(reflexion_graph, name) or f"`{name}`" not in reference
    ] == []
