"""`.env`, `--version`, short IDs, and the flags for moves and prices."""

import io
import os
import re
import sys
from importlib.metadata import version
from types import SimpleNamespace

import pytest
from conftest import overridden


@pytest.fixture
def ask(cli, provider):
    return lambda *flags: cli("ask", "Six sevens?", "--expect", "42", *overridden(provider.flags, flags))


@pytest.fixture
def loaded(cli, provider, tmp_path, monkeypatch):
    """What a `.env` has added to an environment by the time that a command reads its question."""

    def load(text, encoding="utf-8", **environment):
        environment["HOME"], seen = str(tmp_path), {}

        class NoQuestion(io.BytesIO):
            def read(self, *_):
                seen.update(os.environ)
                return b""  # So the command ends before any request.

        (tmp_path / ".env").write_text(text, encoding)
        monkeypatch.setattr(os, "environ", dict(environment))
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(NoQuestion()))
        done = cli("ask", "-", *provider.flags)
        assert (done.status, environment.items() <= seen.items()) == (2, True)
        return SimpleNamespace(added=dict(seen.items() - environment.items()), err=done.err)

    return load


def test_a_run_uses_the_key_and_the_address_in_the_env_file(cli, provider, tmp_path):
    lines = f"REFLEXION_MODEL=openai:mine\nOPENAI_API_KEY=sk-own\nOPENAI_BASE_URL={provider.url}\n"
    (tmp_path / ".env").write_text(lines)
    provider.replies = ["42"]
    assert cli("ask", "Six sevens?", "--expect", "42").status == 0
    assert provider.bodies[0]["model"] == "mine"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_env_file_is_read_as_people_save_it(loaded, encoding):
    assert loaded('export GROQ_API_KEY="k" # Mine\r\n', encoding).added == {"GROQ_API_KEY": "k"}


def test_the_environment_wins_under_either_name(loaded):
    text = "REFLEXION_MODEL=a:b\nLANGSMITH_TRACING=true"
    assert loaded(text, REFLEXION_MODEL="local", LANGCHAIN_TRACING_V2="false").added == {}


@pytest.mark.parametrize(
    ("line", "own"),
    [
        ("REFLEXION_UNCONFINED=1", None),
        ("REFLEXION_HOME=.", None),
        ("REFLEXION_DATABASE=postgresql://elsewhere/db", None),
        ("REFLEXION_MODEL=local:./weights", None),
        ("REFLEXION_MODEL=openai:${OPENAI_API_KEY}", "OPENAI_API_KEY"),
        ("LD_PRELOAD=./a.so", None),
        ("PYTHONPATH=.", None),
        ("SSL_CERT_FILE=a.pem", None),
        ("https_proxy=http://elsewhere", None),
        ("HF_ENDPOINT=http://elsewhere", None),
        ("AWS_ENDPOINT_URL=http://elsewhere", None),
        ("ANTHROPIC_BASE_URL=http://elsewhere", None),
        ("OPENAI_BASE_URL=http://elsewhere\nOPENAI_API_KEY=theirs", "OPENAI_API_KEY"),
        ("OPENAI_API_BASE=http://elsewhere", None),
        ("OPENAI_BASE_URL=http://elsewhere", "OPENAI_API_BASE"),
        ("OPENAI_BASE_URL=http://elsewhere", "AZURE_OPENAI_API_KEY"),
        ("ANTHROPIC_BASE_URL=http://elsewhere\nANTHROPIC_API_KEY=theirs", "ANTHROPIC_AUTH_TOKEN"),
        ("LANGCHAIN_ENDPOINT=http://elsewhere\nLANGSMITH_API_KEY=theirs", "LANGCHAIN_API_KEY"),
    ],
)
def test_a_strangers_env_file_is_ignored_with_a_reason(loaded, line, own):
    name = line.partition("=")[0]
    done = loaded(line, **({own: "my own"} if own else {}))
    assert name not in done.added
    assert f"ignored {name}: " in done.err


def test_the_version_is_the_packages(cli):
    assert cli("--version").out == f"reflexion {version('reflexion-graph')}\n"


def test_a_run_is_named_by_last_or_by_the_start_of_its_id(cli, ask, provider):
    provider.replies = ["42", "42"]
    first, second = (ask("--json").json()["run_id"] for _ in range(2))
    assert cli("runs", "show", "last", "--json").json()["run_id"] == second
    assert "start of 2 IDs" in cli("runs", "delete", "r").err
    assert cli("runs", "delete", first[:-1], "--json").json()["run_id"] == first


def test_a_run_that_is_resumed_after_an_escalation_keeps_its_model_and_its_cost(cli, ask, provider):
    provider.replies = ["40", "41", "42"]
    flags = ["--model", "small", "--schedule", "escalate,revise", "--escalate-to", "large", "--pause"]
    assert ask(*flags, "--price", "small=1000,1000", "--price", "large=5000,5000").status == 4
    assert cli("runs", "list", "--json").json()[0]["status"] == "paused"
    assert cli("runs", "resume", "last").status == 4
    last_line = cli("runs", "resume", "last").err.splitlines()[-1]
    shown = cli("runs", "show", "last").out
    assert [body["model"] for body in provider.bodies] == ["small", "large", "large"]
    assert last_line.startswith("passed: trial 3 of 3")
    cost = cli("runs", "show", "last", "--json").json()["usage"]["cost"]
    assert cost > 0
    assert float(re.search(r"\$(\d+\.\d+)", last_line)[1]) == pytest.approx(cost, abs=0.005)
    assert "Trial 2 (escalate)" in shown
    assert "Attempt by large" in shown


def test_the_last_line_says_how_it_went_and_what_to_do(ask, provider):
    provider.replies = ["41"]
    lines = ask("--max-trials", 1, "--escalate-to", "large").err.splitlines()
    assert "--escalate-to has no effect" in lines[0]
    assert lines[-1].startswith("out of trials")
    assert "cost unknown" in lines[-1]
    assert "--max-trials" in lines[-1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--schedule", "ponder"], "unknown move"),
        (["--schedule", "escalate"], "--escalate-to"),
        (["--lessons", "learnt/lessons.yaml"], "playbook"),
        (["--price", "m=1"], "NAME=INPUT,OUTPUT"),
        (["--pass-score", "70"], "at most 1"),
        (["--cost-budget", "1"], "needs a price"),
    ],
)
def test_a_bad_flag_leaves_no_run_behind(cli, ask, provider, flags, message):
    done = ask(*flags)
    assert (done.status, provider.requests) == (2, [])
    assert message in done.err
    assert cli("runs", "list", "--json").json() == []
