import pytest

RIGHT, WRONG = "def add(a, b):\n    return a + b", "def add(a, b):\n    return a - b"


@pytest.fixture
def hidden(provider, tmp_path):
    (tmp_path / "tests.py").write_text("assert add(7341, 0) == 7341\nassert add(1, 2) == 3\n")
    provider.replies = [WRONG, "I subtracted where I should add.", RIGHT]
    return ["code", "Write add(a, b).", "--tests", "tests.py", "--hide-tests", *provider.flags]


def test_hidden_tests_reach_the_model_only_as_failures(cli, hidden, provider):
    done = cli(*hidden)
    assert done.status == 0
    assert "7341" in done.err
    assert "1 of 2 tests failed" in done.err
    assert "all 2 tests passed" in done.err
    assert "7341" not in "".join(provider.requests)
    assert "add(1, 2)" not in provider.requests[0]
    assert "expected 3, got -1" in provider.requests[2]


def test_hidden_tests_stay_hidden_and_in_force_after_a_resume_and_in_an_export(
    cli, hidden, provider, tmp_path
):
    run_id = cli(*hidden, "--pause", "--json").json()["run_id"]
    (tmp_path / "tests.py").unlink()
    assert "all 2 tests passed" in cli("runs", "resume", run_id).err
    assert "7341" not in "".join(provider.requests)
    assert cli("export", "runs", "--format", "sft", "--holdout", 0, "-o", "out.jsonl").status == 0
    assert "7341" not in (tmp_path / "out.jsonl").read_text()


def test_hiding_needs_tests(cli, provider):
    done = cli("code", "Write add(a, b).", "--hide-tests", *provider.flags)
    assert done.status == 2
    assert "--tests FILE" in done.err


def test_tests_that_cannot_run_are_bad_input_and_leave_no_run(cli, provider, tmp_path):
    (tmp_path / "tests.py").write_text("def test_add(client):\n    assert add(1, 2) == 3\n")
    done = cli("code", "Write add(a, b).", "--tests", "tests.py", *provider.flags)
    assert done.status == 2
    assert "tests.py: the tests cannot run" in done.err
    assert provider.requests == []
    assert cli("runs", "list", "--json").json() == []


def test_the_output_file_names_the_module_that_the_tests_import(cli, provider, tmp_path):
    (tmp_path / "tests.py").write_text("import sums, cases\nassert sums.add(*cases.PAIR) == 3\n")
    (tmp_path / "cases.py").write_text("PAIR = 1, 2\n")
    (tmp_path / "sums.py").write_text(WRONG)
    provider.replies = [RIGHT]
    assert (
        cli(
            "code", "Write add(a, b).", "--tests", "tests.py", "-o", "sums.py", "--force", *provider.flags
        ).status
        == 0
    )
