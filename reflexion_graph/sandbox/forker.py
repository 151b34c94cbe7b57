"""Runs inside a sandbox, and forks a program for each folder that is named on its standard input.

It never reads a job, so no child inherits anything of another. Each child enters a Landlock domain of
its own, from which it can neither signal nor trace this process.
"""

import ctypes
import gc
import os
import resource
import signal
import sys

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36

prctl = ctypes.CDLL(None).prctl


def enter(folder: str) -> None:
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    for number, path in enumerate((os.devnull, "stdout", "stderr")):
        os.dup2(opened := os.open(path, os.O_WRONLY if number else os.O_RDONLY), number)
        os.close(opened)
    os.chdir(folder)
    os.environ.update(HOME=folder, TMPDIR=folder)
    # Domains only ever narrow: this grants nothing that the sandbox around it denies.
    sandlock.confine(sandlock.Sandbox(fs_readable=["/"], fs_writable=[folder, os.devnull]))


def has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def limits() -> list[tuple[int, int]]:
    """Landlock does not keep a child from changing these, and later children would inherit them."""
    return [resource.getrlimit(number) for number in range(16)]


def serve() -> None:
    """Report each exit code, and whether the sandbox is fit for another job. Returns only in a child."""
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    at_first = limits()
    gc.freeze()
    while folder := os.read(0, 4096):
        if not (child := os.fork()):
            return enter(os.fsdecode(folder))
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os.write(1, b"%d %d" % (code, not has_children() and limits() == at_first))
    os._exit(0)


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    import sandlock

    sys.path.pop()
    with open("program.py", "rb") as source:
        program = compile(source.read(), "program.py", "exec")
    serve()
    exec(program, {"__name__": "__main__"})
