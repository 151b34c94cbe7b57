"""Every limit is tested with bounded code, against files, ports and processes that the test made."""

import asyncio
import os
import shutil
import subprocess
import sys
from uuid import uuid4

import psutil
import pytest
from servers import wait_until

from reflexion_graph import SandboxError, code_tests, command_check, create_reflexion_agent, sandbox
from reflexion_graph.testing import ScriptedModel

# The start of a program that runs code in a process of its own.
HOST = """
import os, sys
from reflexion_graph import code_tests, create_reflexion_agent

def feedback(code):
    evaluator = code_tests("assert f()", timeout=40)
    agent = create_reflexion_agent(actor=lambda brief: code, evaluator=evaluator, max_trials=1)
    return agent.invoke({"task": "x"})["trials"][0]["feedback"]
"""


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


@pytest.mark.parametrize(
    "statement",
    [
        "while True: pass",
        "sum(range(10**11))",
        pytest.param(
            "[os.waitpid(os.fork() or (sum(range(10**6)), os._exit(0)), 0) for _ in range(2000)]",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="ended children are not counted"),
        ),
        "time.sleep(30)",
    ],
)
def test_an_endless_loop_is_a_failed_trial_at_the_time_limit(statement):
    feedback = doing(statement, timeout=0.2)["feedback"]
    assert "time limit of 0.2 s" in feedback
    assert "assert f() == 1" in feedback


def test_sleep_does_not_count_as_cpu_time():
    assert doing("time.sleep(0.6)", timeout=0.3)["passed"]


def test_time_spent_working_does_not_count_against_the_limit_on_sleep(tmp_path):
    policy = sandbox.Policy(seconds=0.5, cpu_seconds=10, unconfined=True)
    busy = "import time\nwhile time.process_time() < 0.8: pass"
    assert sandbox.run([sys.executable, "-c", busy], tmp_path, policy).exit_code == 0


ON_TWO_CORES = """
from concurrent.futures import ThreadPoolExecutor

os.sched_getaffinity = lambda process: {0, 1}
code = "import time; print(time.time(), time.sleep(0.1) or time.time())"
with ThreadPoolExecutor(8) as pool:
    for text in pool.map(feedback, [code] * 8):
        print(*text.split()[-2:])
"""


def test_runs_beyond_the_machines_capacity_wait_their_turn():
    printed = subprocess.check_output([sys.executable, "-c", HOST + ON_TWO_CORES], text=True)
    spans = [[float(word) for word in line.split()] for line in printed.splitlines()]
    assert len(spans) == 8
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) <= 2


def test_a_separate_test_that_hangs_leaves_time_for_the_others():
    code = "import time\ndef spin():\n    while True: pass\ndef nap(seconds):\n    return not time.sleep(seconds)"
    model = ScriptedModel([code, "assert spin()\nassert nap(30)\nassert nap(0)"])
    agent = create_reflexion_agent(model, evaluator=code_tests(timeout=1), max_trials=1)
    [result] = agent.invoke({"task": "x"})["trials"]
    assert result["basis"] == "2 of 3 self-written tests failed"
    assert result["feedback"].count("did not finish in time") == 2


@pytest.mark.parametrize("unconfined", [False, True])
@pytest.mark.parametrize(("then", "passed"), [("", True), ("; sum(range(10**11))", False)])
def test_no_process_is_left(unconfined, then, passed):
    mark = uuid4().hex
    assert doing(lingering_child(mark) + then, timeout=0.3, unconfined=unconfined)["passed"] is passed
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


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere no supervisor is used twice")
def test_a_later_program_finds_nothing_of_an_earlier_one():
    first = "open('note', 'w'); os.environ['NOTE'] = sys.note = 'x'; print(os.getppid()); return 2"
    parent = doing(first)["feedback"].split()[-1]
    clean = "assert (os.listdir(), os.getenv('NOTE'), hasattr(sys, 'note')) == (['solution.py'], None, False)"
    assert doing(f"{clean}; assert os.getppid() == {parent}")["passed"]


def test_a_folder_that_the_code_locked_is_removed_and_its_links_are_not_followed(tmp_path):
    (outside := tmp_path / "outside").mkdir(0o750)
    lock = f"os.mkdir('a'); os.symlink({str(outside)!r}, 'a/link'); os.chmod('a', 0); print(os.getcwd()); return 2"
    assert not os.path.exists(doing(lock)["feedback"].split()[-1])  # noqa: PTH110
    assert outside.stat().st_mode & 0o777 == 0o750


def test_a_fork_of_the_host_that_exits_leaves_the_hosts_sandbox_alone():
    host = (
        "parent = lambda: int(feedback('import os; print(os.getppid())').split()[-1])\n"
        "before = parent()\n"
        "assert os.waitpid(os.fork() or sys.exit(not parent()), 0)[1] == 0\n"
        "assert parent() == before or sys.platform != 'linux'"
    )
    subprocess.run([sys.executable, "-c", HOST + host], check=True)


def test_a_shell_pipeline_can_fork_while_its_children_end(tmp_path):
    pipelines = "for i in $(seq 60); do true | true | true; done"
    assert sandbox.run(["/bin/sh", "-c", pipelines], tmp_path, sandbox.Policy(cpu_seconds=10)).stderr == ""


def test_a_command_that_does_not_exist_is_an_error(tmp_path):
    with pytest.raises(SandboxError, match=r"could not start absent-program.*No such file"):
        sandbox.run(["absent-program"], tmp_path, sandbox.Policy())


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere no supervisor is used twice")
def test_a_sandbox_that_was_killed_while_idle_is_replaced():
    supervisor = psutil.Process(int(doing("print(os.getppid()); return 2")["feedback"].split()[-1]))
    assert supervisor.ppid() == os.getpid()
    supervisor.kill()
    wait_until(lambda: supervisor.status() == psutil.STATUS_ZOMBIE)
    assert doing("pass")["passed"]


def test_code_dies_with_the_process_that_ran_it():
    mark = uuid4().hex
    code = f"import os; os.execv('/bin/sleep', [{mark!r}, '40'])"
    with subprocess.Popen([sys.executable, "-c", f"{HOST}feedback({code!r})"]) as process:
        wait_until(lambda: sleepers(mark))
        process.kill()
    assert wait_until(lambda: not sleepers(mark), 10)


THREADS = """
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Barrier

def depth(n):
    return n and 1 + cache(depth)(n - 1)

def f():
    together = Barrier(128)
    with ThreadPoolExecutor(128) as pool:
        assert sorted(pool.map(lambda _: together.wait(), range(128))) == list(range(128))
        return pool.submit(depth, 400).result() // 400
"""


@pytest.mark.parametrize("tests", ["assert f() == 1", "def test_f():\n    assert f() == 1"])
def test_right_code_may_use_128_threads_at_once(tests):
    assert trial(THREADS, tests)["passed"]


@pytest.mark.confinement("linux")
@pytest.mark.parametrize(
    "statement",
    [
        "import threading; [threading.Thread(target=time.sleep, args=[9], daemon=True).start() for _ in range(600)]",
        "bytearray(1100 << 20)",
    ],
)
def test_the_feedback_names_the_limit_that_the_code_ran_into(statement):
    assert "1 GB of memory, of which each thread takes 2 MB" in doing(statement)["feedback"]


@pytest.mark.parametrize("unconfined", [False, True])
def test_windows_is_refused_at_once_with_advice_that_works_there(unconfined, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    for start in (
        lambda: code_tests("assert f()", unconfined=unconfined),
        lambda: command_check("true", folder=tmp_path, unconfined=unconfined),
        lambda: sandbox.run(["true"], tmp_path, sandbox.Policy(unconfined=unconfined)),
    ):
        with pytest.raises(SandboxError, match="WSL 2") as raised:
            start()
        assert "unconfined" not in str(raised.value)


def test_a_flood_of_output_keeps_its_head_and_tail():
    feedback = doing("print('HEAD' + 'x' * 30_000_000 + 'TAIL'); return 2")["feedback"]
    assert len(feedback) < 2_000
    assert all(text in feedback for text in ("HEAD", "TAIL", "expected 1, got 2"))


def test_a_broken_sandbox_is_an_error_and_no_score(monkeypatch):
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    with pytest.raises(SandboxError, match="does not start"):
        doing("pass")
