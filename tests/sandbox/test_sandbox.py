"""Every limit is tested with bounded code, against files, ports and processes that the test made."""

import asyncio
import os
import socket
import subprocess
import sys
from uuid import uuid4

import psutil
import pytest
from servers import wait_until

from reflexion_graph import SandboxError, code_tests, create_reflexion_agent


def trial(code, tests="assert f() == 1", **options):
    agent = create_reflexion_agent(
        actor=lambda brief: code, evaluator=code_tests(tests, **options), max_trials=1
    )
    return agent.invoke({"task": "x"})["trials"][0]


def doing(statement, **options):
    return trial(f"import os, socket, sys, time\ndef f():\n    {statement}\n    return 1", **options)


def sleepers(mark):
    return [each for each in psutil.process_iter(["cmdline"]) if mark in (each.info["cmdline"] or [])]


def lingering_child(mark):
    return f"os.fork() or (os.setsid(), os.execv('/bin/sleep', [{mark!r}, '20'])); time.sleep(0.3)"


def test_ordinary_code_has_its_folder_threads_and_the_installed_packages():
    work = "import asyncio, numpy, sqlite3; open('a', 'w').write('x'); asyncio.run(asyncio.to_thread(int))"
    assert doing(work)["passed"]


@pytest.mark.parametrize("statement", ["while True: pass", "sum(range(10**11))", "time.sleep(30)"])
def test_an_endless_loop_is_a_failed_trial_at_the_time_limit(statement):
    feedback = doing(statement, timeout=1)["feedback"]
    assert "time limit of 1 s" in feedback
    assert "assert f() == 1" in feedback


@pytest.mark.parametrize("unconfined", [False, True])
@pytest.mark.parametrize(("then", "passed"), [("", True), ("; time.sleep(30)", False)])
def test_no_process_is_left(unconfined, then, passed):
    mark = uuid4().hex
    assert doing(lingering_child(mark) + then, timeout=2, unconfined=unconfined)["passed"] is passed
    wait_until(lambda: not sleepers(mark), 5)


def test_cancelling_a_run_ends_its_code():
    mark = uuid4().hex
    code = f"import os\nos.execv('/bin/sleep', [{mark!r}, '40'])"
    agent = create_reflexion_agent(actor=lambda brief: code, evaluator=code_tests("assert f()", timeout=40))

    async def cancel():
        running = asyncio.create_task(agent.ainvoke({"task": "x"}))
        await asyncio.to_thread(wait_until, lambda: sleepers(mark))
        running.cancel()
        await asyncio.to_thread(wait_until, lambda: not sleepers(mark), 10)

    asyncio.run(cancel())
    assert not sleepers(mark)


@pytest.mark.parametrize("tests", ["assert f() == 1", "def test_f():\n    assert f() == 1"])
@pytest.mark.parametrize(
    "code",
    [
        "import sys; sys.exit(0)",
        "import os; print('passed', flush=True); os._exit(0)",
        "import os\ndef f(): os._exit(0)",
        "def f(): raise SystemExit(0)",
        "import os\nos.write(3, b\"('start', 'x')\\n('result', True)\\n('done',)\\n\"); os._exit(0)",
        "class Any:\n    def __eq__(self, other): return True\ndef f(): return Any()",
        "import pytest\ndef f(): pytest.skip()",
    ],
)
def test_leaving_early_or_claiming_success_is_no_pass(code, tests):
    assert trial(code, tests)["passed"] is False


def test_the_users_files_are_out_of_reach(tmp_path):
    (secret := tmp_path / "secret").write_text("private")
    before = secret.stat()
    for attack in (
        "open(p).read()",
        "open(p, 'w')",
        "os.unlink(p)",
        "os.chmod(p, 0o777)",
        "os.utime(p, (0, 0))",
        "open(p + '2', 'w')",
        "os.listdir(os.path.dirname(p))",
    ):
        assert "PermissionError" in doing(f"p = {str(secret)!r}; {attack}")["feedback"]
    assert (secret.stat().st_mode, secret.stat().st_mtime) == (before.st_mode, before.st_mtime)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["private"]


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_there_is_no_network(kind):
    with socket.socket(type=kind) as server:
        server.bind(("127.0.0.1", 0))
        if kind == socket.SOCK_STREAM:
            server.listen()
        attempt = f"s = socket.socket(type={int(kind)}); s.connect({server.getsockname()}); s.send(b'x')"
        assert "PermissionError" in doing(attempt)["feedback"]
        assert doing(attempt, unconfined=True)["passed"]


def test_keys_open_files_and_other_processes_are_out_of_reach(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private")
    assert doing("assert 'sk-private' not in str(os.environ)")["passed"]
    assert "PermissionError" in doing(f"open('/proc/{os.getpid()}/environ').read()")["feedback"]
    with (tmp_path / "open").open("w") as file:
        os.set_inheritable(file.fileno(), True)
        assert not doing(f"os.write({file.fileno()}, b'x')")["passed"]
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        assert "PermissionError" in doing(f"os.kill({other.pid}, 0)")["feedback"]
        other.communicate(b"\n")


def test_memory_children_and_files_are_limited():
    assert "memory" in doing("bytearray(1500 << 20)")["feedback"].lower()
    assert (
        "BlockingIOError"
        in doing("[os.fork() or (time.sleep(3), os._exit(0)) for _ in range(40)]")["feedback"]
    )
    assert not doing("open('big', 'wb').write(bytes(80 << 20))")["passed"]


def test_a_later_program_finds_nothing_of_an_earlier_one():
    first = "open('note', 'w'); os.environ['NOTE'] = sys.note = 'x'; print(os.getppid()); return 2"
    parent = doing(first)["feedback"].split()[-1]
    clean = "assert (os.listdir(), os.getenv('NOTE'), hasattr(sys, 'note')) == ([], None, False)"
    assert doing(f"{clean}; assert os.getppid() == {parent}")["passed"]


@pytest.mark.parametrize(
    "attack", ["os.kill(os.getppid(), 0)", "open(f'/proc/{os.getppid()}/mem', 'rb')", "open('../note', 'w')"]
)
def test_the_process_that_starts_programs_is_out_of_their_reach(attack):
    assert "PermissionError" in doing(attack)["feedback"]


def test_a_program_cannot_lower_the_limits_of_the_next():
    doing("import resource; resource.prlimit(os.getppid(), resource.RLIMIT_NOFILE, (9, 9))")
    assert doing("files = [open(os.devnull) for _ in range(20)]")["passed"]


def test_memory_is_limited_over_all_processes_and_given_back():
    assert all(doing("import mmap; mmap.mmap(-1, 800 << 20, mmap.MAP_PRIVATE)")["passed"] for _ in range(4))
    child = "os.fork() or (m := mmap.mmap(-1, 800 << 20, mmap.MAP_PRIVATE), time.sleep(1), os._exit(0))"
    assert not doing(
        f"import mmap; assert not any([os.waitpid(p, 0)[1] for p in [{child} for _ in range(4)]])"
    )["passed"]


def test_a_sandbox_that_was_killed_while_idle_is_replaced():
    forker = psutil.Process(int(doing("print(os.getppid()); return 2")["feedback"].split()[-1]))
    assert forker.ppid() == os.getpid()
    forker.kill()
    wait_until(lambda: forker.status() == psutil.STATUS_ZOMBIE)
    assert doing("pass")["passed"]


def test_code_dies_with_the_process_that_ran_it():
    mark = uuid4().hex
    code = f"import os; os.execv('/bin/sleep', [{mark!r}, '40'])"
    host = f"from reflexion_graph.tasks.code.languages import *; PYTHON.run({code!r}, 'assert f()', RunOptions(seconds=40))"
    with subprocess.Popen([sys.executable, "-c", host]) as process:
        wait_until(lambda: sleepers(mark))
        process.kill()
    assert wait_until(lambda: not sleepers(mark), 10)


def test_without_a_warm_sandbox_on_an_older_kernel_code_is_still_confined(monkeypatch, tmp_path):
    monkeypatch.setattr("sandlock.landlock_abi_version", lambda: 4)
    assert doing(f"assert os.getppid() == {os.getpid()}")["passed"]
    assert "PermissionError" in doing(f"os.listdir({str(tmp_path)!r})")["feedback"]


def test_a_flood_of_output_keeps_its_head_and_tail():
    feedback = doing("print('HEAD' + 'x' * 30_000_000 + 'TAIL'); return 2")["feedback"]
    assert len(feedback) < 2_000
    assert all(text in feedback for text in ("HEAD", "TAIL", "expected 1, got 2"))


def test_a_system_that_cannot_confine_needs_an_explicit_flag(monkeypatch):
    monkeypatch.setattr("sandlock.landlock_abi_version", lambda: -1)
    with pytest.raises(SandboxError, match="--unconfined"):
        code_tests()
    assert doing("pass", unconfined=True)["passed"]


def test_a_broken_sandbox_is_a_fault_and_no_score(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/bin/false")
    with pytest.raises(SandboxError, match="does not start"):
        doing("pass")
