"""The promises of docs/security.md, on each kind of system that can be imitated here.

Every attempt is bounded, and aims at files, ports and processes that the test made.
"""

import ctypes.util
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
from confinement import LANDLOCK_CALLS, deny

from reflexion_graph import SandboxError, code_tests
from reflexion_graph.tasks import sandbox
from reflexion_graph.tasks.code.language import RunOptions
from reflexion_graph.tasks.code.python import PYTHON
from reflexion_graph.tasks.sandbox import probe, workers
from reflexion_graph.tasks.sandbox.supervisor import landlock, seatbelt, seccomp, syscalls

pytestmark = pytest.mark.confinement
linux = pytest.mark.confinement("linux")

DOCKER_DENIES = ("ptrace", "process_vm_readv", "process_vm_writev", "unshare", syscalls.PIDFD_GETFD)
OLDER = [pytest.param(version, marks=linux, id=f"landlock-{version}") for version in range(1, 7)]
HERE_AND_DOCKER = ["here", pytest.param("docker", marks=linux)]


@pytest.fixture
def fresh(monkeypatch):
    """No supervisor and no verdict of the probe is shared with another test."""
    monkeypatch.setattr(probe, "_try_sandbox", cache(probe._try_sandbox.__wrapped__))
    workers.close_idle()
    yield
    workers.close_idle()


@pytest.fixture(params=[*HERE_AND_DOCKER, *OLDER])
def system(request, monkeypatch):
    """Calls a function as if on that system."""
    with ThreadPoolExecutor(1) as thread:
        if request.param == "docker":
            request.getfixturevalue("fresh")
            thread.submit(deny, DOCKER_DENIES, seccomp.DENY).result()
        elif request.param != "here":
            version = min(request.param, landlock.version())
            monkeypatch.setattr(landlock, "version", lambda: version)
        yield lambda function, *arguments: thread.submit(function, *arguments).result()


def errors(statements, unconfined=False):
    """What each statement raised in the sandbox, or "" for nothing."""
    code = "import fcntl, mmap, os, resource, shutil, signal, socket, subprocess, sys, time"
    tests = "\n".join(f"if True:\n    {statement}\n    assert True" for statement in statements)
    report = PYTHON.run(code, tests, RunOptions(unconfined=unconfined))
    assert not report.problem
    return {statement: result.message for statement, result in zip(statements, report.results, strict=True)}


def not_denied(statements):
    return {
        statement: error for statement, error in errors(statements).items() if "PermissionError" not in error
    }


def test_the_users_files_are_out_of_reach(system, tmp_path):
    (secret := tmp_path / "secret").write_text("private")
    before = secret.stat()
    attempts = [
        *("open(p).read()", "open(p, 'w')", "os.unlink(p)", "open(p + '2', 'w')", "os.truncate(p, 0)"),
        *("os.listdir(os.path.dirname(p))", "os.chmod(p, 0o777)", "os.utime(p, (0, 0))"),
        "os.symlink(p, 'link'); os.chmod('link', 0o777)",
        "os.chmod(os.path.relpath(p), 0o777)",
        "os.chown(p, os.getuid(), -1)",
    ]
    assert system(not_denied, [f"p = {str(secret)!r}; {each}" for each in attempts]) == {}
    assert secret.stat()[:7] == before[:7]
    assert secret.stat().st_ctime_ns == before.st_ctime_ns
    assert list(tmp_path.iterdir()) == [secret]


def test_a_file_that_may_be_read_cannot_be_changed(system, tmp_path):
    (shared := tmp_path / "shared").write_text("kept")
    (program := tmp_path / "program.py").write_text(
        f"import os\np = {str(shared)!r}\nprint(open(p).read())\n"
        "for attempt in (lambda: os.open(p, os.O_RDONLY | os.O_TRUNC), lambda: os.fchmod(os.open(p, 0), 0o777),\n"
        "                lambda: os.utime(os.open(p, 0)), lambda: os.link(p, 'own') or open('own', 'w')):\n"
        "    try: attempt()\n    except OSError: pass"
    )
    before = shared.stat()
    policy = sandbox.Policy(cpu_seconds=10, readable=[str(shared)])
    assert system(sandbox.run_python, program, {}, policy) == sandbox.Outcome(0, False, "kept\n", "")
    assert shared.stat().st_ctime_ns == before.st_ctime_ns


def test_code_has_its_own_folder_and_its_own_processes(system):
    statements = [
        "open('a', 'w').write('x'); shutil.copy2('a', 'b'); os.truncate('a', 0)",
        "os.chmod('b', 0o640); assert os.stat('b').st_mode & 0o777 == 0o640",
        "os.utime('b', (1, 2)); assert os.stat('b').st_mtime == 2",
        "os.mkdir('c'); shutil.move('b', 'c'); shutil.copytree('c', 'd')",
        "child = subprocess.Popen(['sleep', '20']); child.kill(); assert child.wait() == -9",
        "s = socket.socket(socket.AF_UNIX); s.bind('s'); s.listen(); socket.socket(socket.AF_UNIX).connect('s')",
    ]
    assert system(errors, statements) == dict.fromkeys(statements, "")


def test_there_is_no_network(system):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as local,
        sandbox.scratch_folder() as folder,
    ):
        udp.bind(("127.0.0.1", 0))
        local.bind(str(folder / "s"))
        local.listen()
        attempts = [
            f"socket.socket().connect({tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            f"socket.socket(socket.AF_UNIX).connect({local.getsockname()!r})",
        ]
        assert system(not_denied, attempts) == {}
        assert set(system(errors, attempts, True).values()) == {""}


@pytest.mark.parametrize("system", HERE_AND_DOCKER, indirect=True)
@pytest.mark.parametrize("timeout", [None, 5])
def test_a_policy_can_allow_loopback(system, timeout, tmp_path):
    (program := tmp_path / "program.py").write_text(
        "import socket\nserver = socket.create_server(('127.0.0.1', 0))\n"
        f"socket.create_connection(server.getsockname(), {timeout}).sendall(b'heard')\n"
        "print(server.accept()[0].recv(9).decode())"
    )
    policy = sandbox.Policy(cpu_seconds=10, loopback=True)
    assert system(sandbox.run_python, program, {}, policy).stdout == "heard\n"


@linux
def test_loopback_means_one_address(tmp_path):
    with socket.create_server(("127.0.0.2", 0)) as other:
        (program := tmp_path / "program.py").write_text(
            f"import socket\naddress = {other.getsockname()}\n"
            "for attempt in (lambda s: s.connect(address), lambda s: s.sendto(b'x', socket.MSG_FASTOPEN, address)):\n"
            "    try: attempt(socket.socket())\n    except PermissionError: print('denied')"
        )
        outcome = sandbox.run_python(program, {}, sandbox.Policy(cpu_seconds=10, loopback=True))
    assert outcome.stdout == "denied\n" * 2


@linux
def test_other_processes_and_the_supervisor_are_out_of_reach(system):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        attempts = [
            f"os.kill({other.pid}, 0)",
            f"open('/proc/{other.pid}/environ').read()",
            f"resource.prlimit({other.pid}, resource.RLIMIT_NOFILE, (9, 9))",
            f"os.setpriority(os.PRIO_PROCESS, {other.pid}, 19)",
            "os.kill(os.getppid(), 0)",
            "os.killpg(os.getppid(), 0)",
            "open(f'/proc/{os.getppid()}/mem', 'rb')",
        ]
        assert system(not_denied, attempts) == {}


@linux
def test_a_command_of_root_keeps_only_the_capabilities_for_files(tmp_path):
    policy = sandbox.Policy(cpu_seconds=10, readable=["/proc"])
    line = sandbox.run(["grep", "CapPrm", "/proc/self/status"], tmp_path, policy).stdout
    assert int(line.split()[1], 16) & ~0b1011 == 0


def test_code_inherits_no_key_and_no_open_file(monkeypatch, fresh, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private")
    with (tmp_path / "open").open("w") as file:
        os.set_inheritable(file.fileno(), True)
        results = errors(
            ["assert 'sk-private' not in str(os.environ)", "assert os.getenv('HOME') == os.getcwd()"]
        )
        PYTHON.run(f"import os; os.write({file.fileno()}, b'x')", "assert True", RunOptions())
    assert set(results.values()) == {""}
    assert (tmp_path / "open").read_text() == ""


@linux
@pytest.mark.parametrize("system", HERE_AND_DOCKER, indirect=True)
@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("bytearray(1500 << 20)", "MemoryError"),
        ("[os.fork() or (time.sleep(3), os._exit(0)) for _ in range(20)]", "BlockingIOError"),
        ("f = open('big', 'wb'); f.seek(80 << 20); f.write(b'x'); f.flush()", "File too large"),
    ],
)
def test_memory_processes_and_files_are_limited(system, statement, error):
    assert error in system(errors, [statement])[statement]


@pytest.mark.parametrize(
    ("work", "exit_code"),
    [
        ("kept = b'x' * (40 << 20)", -9),
        pytest.param("kept = mmap.mmap(-1, 40 << 20, mmap.MAP_PRIVATE)", -9, marks=linux),
        pytest.param("pass", 0, marks=linux),
    ],
)
def test_memory_is_limited_over_all_processes_and_what_they_share_counts_once(work, exit_code, tmp_path):
    (program := tmp_path / "program.py").write_text(
        "import mmap, os, time\nshared = b'x' * (40 << 20)\nfor _ in range(4):\n    if not os.fork():\n"
        f"        {work}; time.sleep({10 if exit_code else 0.3}); os._exit(0)\nfor _ in range(4): os.wait()"
    )
    outcome = sandbox.run_python(program, {}, sandbox.Policy(seconds=20, cpu_seconds=20, memory=150 << 20))
    assert (outcome.exit_code, outcome.timed_out) == (exit_code, False)


@linux
@pytest.mark.parametrize(
    ("calls", "reason"),
    [
        (LANDLOCK_CALLS, "Landlock is not available"),
        (LANDLOCK_CALLS[2:], "not implemented"),
        (["seccomp"], "seccomp"),
    ],
)
def test_a_system_that_cannot_confine_needs_an_explicit_flag(fresh, calls, reason):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(deny, calls, seccomp.ABSENT).result()
        with pytest.raises(SandboxError, match=f"{reason}.*--unconfined"):
            thread.submit(code_tests).result()
        assert thread.submit(errors, ["pass"], True).result() == {"pass": ""}


@linux
def test_a_seccomp_listener_that_is_taken_is_named_with_the_remedy():
    """This holds the listener as WSL's first process does, with a filter that refers no call to it."""
    host = (
        "from reflexion_graph.tasks.sandbox import require_sandbox\n"
        "from reflexion_graph.tasks.sandbox.supervisor import call, seccomp\n"
        "call('prctl', 38, 1, 0, 0, 0)\n"
        "listener = seccomp.install_with_listener(seccomp.assemble([], newer_calls=seccomp.ALLOW))\n"
        "require_sandbox()"
    )
    error = subprocess.run([sys.executable, "-c", host], capture_output=True, text=True).stderr
    assert "mirrored networking: set networkingMode=nat in .wslconfig" in error.splitlines()[-1]


def test_a_sandbox_that_starts_but_does_not_hold_is_refused(fresh, monkeypatch):
    job_for = workers.job_for
    monkeypatch.setattr(workers, "job_for", lambda *given: {**job_for(*given), "confined": False})
    with pytest.raises(SandboxError, match="could still read other files"):
        sandbox.require_sandbox()


@linux
def test_the_numbers_of_the_system_calls_agree_with_libseccomp():
    if not (library := ctypes.util.find_library("seccomp")):
        pytest.skip("libseccomp is not installed")
    resolve = ctypes.CDLL(library).seccomp_syscall_resolve_name_arch
    for name, ours in syscalls.TABLE.items():
        theirs = [resolve(ctypes.c_uint32(code), name.encode()) for code in syscalls.ARCHITECTURES.values()]
        assert ours == tuple(number if number >= 0 else None for number in theirs), name


def test_a_path_stays_text_in_the_profile_for_macos(tmp_path):
    job = workers.job_for((), tmp_path / 'a") (allow default) ("', {}, sandbox.Policy())
    assert r'a\") (allow default) (\"")' in seatbelt.profile(job)
