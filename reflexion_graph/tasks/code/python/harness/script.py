"""Run tests that are plain statements."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from .modules import module_for_tests
from .reports import TimeUp, job, report
from .tracer import Tracer, finish_test


def run_script(solution: ModuleType) -> None:
    namespace = module_for_tests("__main__", solution)
    for step in job["steps"]:
        if step["test"] is None:
            exec(compile(step["source"], "tests.py", "exec"), namespace)
            continue
        report("start", step["test"])
        error, tracer = None, Tracer()
        try:
            with time_limit(job["seconds_each"]):
                exec(compile(step["source"], "tests.py", "exec"), namespace)
        except BaseException as raised:
            error = raised
        finish_test(error, tracer)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise `TimeUp` after so much CPU time, or once the test has been asleep for much longer."""
    used, pause = time.process_time(), max(3 * seconds, 1.0)

    def time_up(number: int, _: object) -> None:
        nonlocal used
        before, used = used, time.process_time()
        if number == signal.SIGPROF or used - before < 0.002:
            raise TimeUp

    try:
        if seconds:
            signal.signal(signal.SIGPROF, time_up)
            signal.signal(signal.SIGALRM, time_up)
            signal.setitimer(signal.ITIMER_PROF, seconds)
            signal.setitimer(signal.ITIMER_REAL, pause, pause)
        yield
    finally:
        if seconds:
            signal.setitimer(signal.ITIMER_PROF, 0)
            signal.setitimer(signal.ITIMER_REAL, 0)
