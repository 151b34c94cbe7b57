"""Run a Python program in a sandbox that is kept warm: a fork costs far less than a new interpreter."""

import atexit
import os
import select
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from threading import Lock

from reflexion_graph.sandbox.confinement import SIGNAL_ABI, Policy, require_confinement
from reflexion_graph.sandbox.process import Outcome, collect, run, started

FORKER = Path(__file__).with_name("forker.py")
MAX_IDLE = 8


def run_python(program: Path, files: Mapping[str, bytes], policy: Policy) -> Outcome:
    """Run `program` with this interpreter, in a new folder that holds `files`."""
    if policy.unconfined or require_confinement() < SIGNAL_ABI:
        with TemporaryDirectory(prefix="reflexion-") as name:
            folder = _filled(name, {**files, "program.py": program.read_bytes()})
            python, policy = _python(policy)
            return run([*python, "program.py"], folder, policy)

    pool, kind = _pool(os.getpid()), repr((sys.executable, program, replace(policy, seconds=0)))
    # A sandbox dies with the thread that started it, so the pool has a thread that stays.
    worker = pool.take(kind) or pool.starter.submit(_Worker, kind, program, policy).result()
    try:
        return worker.run(files, policy.seconds)
    finally:
        pool.put(worker)


def _python(policy: Policy) -> tuple[list[str], Policy]:
    """The command for this interpreter, and the policy widened so that it can start."""
    executable = str(Path(sys.executable).resolve())
    readable = [*policy.readable, executable, str(Path(sys.base_prefix, "lib")), sysconfig.get_path("stdlib")]
    return [executable, "-P", "-s", "-S", "-B", "-u"], replace(policy, readable=readable)


def _filled(name: str, files: Mapping[str, bytes]) -> Path:
    for file, content in files.items():
        Path(name, file).write_bytes(content)
    return Path(name)


class _Worker:
    """A sandbox with `forker.py` in it. It takes one job at a time."""

    def __init__(self, kind: str, program: Path, policy: Policy) -> None:
        self.kind, self.fit = kind, False
        spec = find_spec("sandlock")
        library = Path((spec and spec.origin) or "").parent
        with ExitStack() as stack:
            sources = {"forker.py": FORKER.read_bytes(), "program.py": program.read_bytes()}
            self.folder = _filled(mkdtemp(prefix="reflexion-"), sources)
            stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
            for name in ("stdout", "stderr"):
                os.mkfifo(self.folder / name)
            python, policy = _python(policy)
            wider = replace(policy, processes=policy.processes + 1, readable=[*policy.readable, str(library)])
            command = [*python, "forker.py", str(library.parent)]
            self.process = stack.enter_context(started(command, self.folder, wider, piped=True))
            self.close = stack.pop_all().close

    def has_spoken(self) -> bool:
        """Whether the forker has reported, or died."""
        poll = select.poll()
        poll.register(self.process.stdout, select.POLLIN)
        return bool(poll.poll(0))

    def run(self, files: Mapping[str, bytes], seconds: float) -> Outcome:
        self.fit = False
        with ExitStack() as stack:
            name = stack.enter_context(TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True))
            _filled(name, files)
            pipes = [
                os.open(self.folder / each, os.O_RDONLY | os.O_NONBLOCK) for each in ("stdout", "stderr")
            ]
            for pipe in pipes:
                stack.callback(os.close, pipe)
            with suppress(BrokenPipeError):
                os.write(self.process.stdin.fileno(), os.fsencode(name))
            timed_out, stdout, stderr = collect(pipes, self.has_spoken, seconds)
            report = b"" if timed_out else os.read(self.process.stdout.fileno(), 64)
            code, self.fit = (int(report.split()[0]), report.endswith(b" 1")) if report else (-9, False)
            if not (report or timed_out):  # The forker itself has ended, and may have said why.
                os.set_blocking(self.process.stderr.fileno(), False)
                stderr += (self.process.stderr.read() or b"").decode(errors="replace")
        self.fit = self.fit and not Path(name).exists()
        return Outcome(code, timed_out, stdout, stderr)


class _Pool:
    def __init__(self) -> None:
        self.idle: list[_Worker] = []
        self.lock = Lock()
        self.starter = ThreadPoolExecutor(1, "reflexion-sandbox")

    def take(self, kind: str) -> _Worker | None:
        with self.lock:
            worker = next((each for each in reversed(self.idle) if each.kind == kind), None)
            if worker:
                self.idle.remove(worker)
        if worker and (worker.has_spoken() or not (worker.folder / "stdout").exists()):
            worker.close()  # Killed while idle, or its folder was swept away.
            return self.take(kind)
        return worker

    def put(self, worker: _Worker) -> None:
        if worker.fit:
            with self.lock:
                self.idle.append(worker)
                if len(self.idle) <= MAX_IDLE:
                    return
                worker = self.idle.pop(0)
        worker.close()


@cache
def _pool(owner: int) -> _Pool:
    """One for each process, since a forked child must leave its parent's sandboxes alone."""
    pool = _Pool()
    atexit.register(lambda: [worker.close() for worker in pool.idle if os.getpid() == owner])
    return pool
