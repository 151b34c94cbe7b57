"""The process behind `formulas.py`. It reads a pair of formulas a line, and prints an `Match`'s name."""

import json
import logging
import resource
import signal
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from typing import Any

MEMORY_BYTES = 2 << 30


def parse(formula: str) -> list[Any]:
    import math_verify

    config = math_verify.LatexExtractionConfig(boxed_match_priority=0)
    # By default a last letter that could be a unit is dropped, so "2h" would equal "2".
    config = replace(config, normalization_config=replace(config.normalization_config, units=False))
    boxed = rf"$\boxed{{{formula}}}$"
    return list(math_verify.parse(boxed, [config], "no_fallback", "first_match", parsing_timeout=None))


def are_equal(answer: str, reference: str) -> bool:
    import math_verify

    ours, theirs = parse(answer), parse(reference)
    if not math_verify.verify(theirs, ours, float_rounding=12, timeout_seconds=None):
        return False
    # Its tolerance is absolute, so it finds any two tiny numbers equal.
    with suppress(TypeError, ValueError, OverflowError):
        one, other = complex(ours[0]), complex(theirs[0])
        return one == other or not (one and other) or abs(one - other) <= 1e-12 * abs(other)
    return True


def main() -> None:
    logging.disable()
    are_equal("x + 1", "1 + x")  # Imports are not charged to the first formula.
    with suppress(ValueError, OSError):  # macOS refuses this limit.
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    print("ready", flush=True)
    for line in sys.stdin:
        answer, reference, seconds = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, seconds)  # CPU time. When it is up, the system ends the process.
        with redirect_stdout(sys.stderr):
            equal = are_equal(answer, reference)
        print("RIGHT" if equal else "WRONG", flush=True)


if __name__ == "__main__":
    main()
