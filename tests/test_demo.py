"""The demo's launcher, with scripted replies. `benchmarks/real_models/demo_seeds.py` runs it on the real model."""

import json
import runpy

import pytest
from conftest import ROOT

from reflexion_graph import SandboxError, code_tests


def launch(*flags):
    return runpy.run_path(str(ROOT / "examples/demo/run.py"))["demo"](list(flags))


@pytest.fixture
def no_sandbox(monkeypatch):
    def only_unconfined(*tests, unconfined=False, **options):
        if not unconfined:
            raise SandboxError("No sandbox can start here.")
        return code_tests(*tests, unconfined=True, **options)

    monkeypatch.setattr("reflexion_graph.code_tests", only_unconfined)


def test_the_first_request_does_not_hold_the_unsaid_rule(provider, no_sandbox, capfd):
    provider.replies = ["def display_name(first, last): return first + ' ' + last"]
    status = launch("--unconfined", "--max-trials", "1", *provider.flags)
    assert status == 0
    assert "Lovelace" not in provider.requests[0]
    assert "2 of 2 tests failed" in capfd.readouterr().err


def test_without_a_sandbox_the_demo_says_so_and_writes_a_text(provider, no_sandbox, capfd):
    provider.replies = ["Closed on Monday.", "Give the address next time.", "Closed. Ask help@example.com."]
    launch("--json", *provider.flags)
    out, err = capfd.readouterr()
    assert "runs no code" in err
    assert [trial["passed"] for trial in json.loads(out)["trials"]] == [False, True]
    assert "help@" not in provider.requests[0]
