"""Formulas, compared by math-verify in a process of its own.

math-verify's own time limit is a signal, which works only in the main thread and cannot stop a long
multiplication. A process can always be stopped.
"""

import atexit
import os
import re
import subprocess
import sys
import threading
from functools import cache, lru_cache
from json import dumps
from pathlib import Path

from reflexion_graph.engine.extras import require
from reflexion_graph.engine.text import is_secret
from reflexion_graph.tasks.questions.matching import Match, Undecidable

MAX_CHARACTERS, CPU_SECONDS = 1_000, 5

_FUNCTIONS = r"(?<![\\a-z])(?:sqrt|pi|sin|cos|tan|log|ln|exp)\b"
_WORD = re.compile(rf"\\(?:begin|end)\{{\w+\}}|\\[a-zA-Z]+|{_FUNCTIONS}|([^\W\d_]{{3,}}|[A-Z]{{2}})")
_MATHS = re.compile(
    r"\\[a-zA-Z]{2}|[√π∞]|sqrt\(|[\w)}] ?(?:[\^+*=<>≤≥]=?| - ) ?[-\w({\\]"
    r"|\b[a-z][-/]\d|\d[a-z]?[-/][a-z]\b|\d[a-z][-/]\d"  # x-1, 1/x
    r"|^[(\[{][-\d./ ]++,[-\w./, ]++[)\]}]$|^-?[\d./]++(?:, ?-?[\d./]++)++$"  # (1, 2] and 1, -2
)
_UNIT = re.compile(
    rf"(?<=[\w}})])(?: (?!and\b|{_FUNCTIONS})(?:[a-z]{{3,}}|[ckm]m|kg|ft|sq)(?:\^[23])?)++\.?$"
)
_lock = threading.Lock()


def is_formula(text: str) -> bool:
    """Whether a text has mathematical notation and no words. `C++`, `B-52` and `24/7` are not formulas."""
    text = _UNIT.sub("", text)
    return bool(_MATHS.search(text)) and not any(_WORD.findall(text)) and not re.match(r"[A-Z]:\\", text)


def require_math() -> None:
    """Raise an error that says what is missing, if formulas cannot be compared on this machine."""
    if sys.platform == "win32":
        raise Undecidable(
            "Comparing formulas needs Linux or macOS, which can limit its time and memory. "
            "On Windows, use WSL 2."
        )
    require("math", "Comparing formulas", "math_verify")


def compare_formula(answer: str, reference: str) -> Match:
    """Compare two formulas by value. The first call blocks for a few seconds, to start the process."""
    require_math()
    if re.search(r"\b(?:not|maybe|perhaps|wrong)\b|n't", answer):
        return Match.WRONG
    parts = re.split(r"\b(?:is|are|be|equals|get):? ", answer)
    formula = parts[1] if len(parts) == 2 and " or " not in answer else answer
    formula, reference = (_UNIT.sub("", each).removesuffix(".") for each in (formula, reference))
    if max(len(formula), len(reference)) > MAX_CHARACTERS:
        return Match.TOO_COMPLEX
    outcome = _verify(_as_latex(formula), _as_latex(reference))
    return Match.SEVERAL if outcome is Match.WRONG and " or " in answer else outcome


def _as_latex(text: str) -> str:
    text = re.sub(
        r"(?:√|(?<!\\)sqrt) ?(?:\(([^()]*+)\)|(\d++|\w))", lambda m: rf"\sqrt{{{m[1] or m[2]}}}", text
    )
    text = re.sub(r"(?<![\\a-z])(?:pi|sin|cos|tan|log|ln|exp)\b", r"\\\g<0>", text)
    return (
        text.replace("°", "").replace("∞", r"\infty").replace("\n", ", ").replace("%", r"\%").replace("$", "")
    )


@lru_cache(maxsize=1024)
def _verify(answer: str, reference: str) -> Match:
    with _lock:
        if _worker(os.getpid()).poll() is not None:
            _worker.cache_clear()
        worker = _worker(os.getpid())
        assert worker.stdin and worker.stdout
        try:
            print(dumps([answer, reference, CPU_SECONDS]), file=worker.stdin, flush=True)
            reply = worker.stdout.readline()
        except BaseException:  # After a Ctrl-C, its next line would be taken for another question's.
            _stop(worker)
            raise
        if not reply:
            _stop(worker)
    return Match[reply.strip() or "TOO_COMPLEX"]


@cache
def _worker(parent: int) -> "subprocess.Popen[str]":
    """One for each `parent` process, since a fork must not share the pipes."""
    worker = subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("formula_worker.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={name: value for name, value in os.environ.items() if not is_secret(name)},
        text=True,
        start_new_session=True,  # It ends when its input does, not at the terminal's Ctrl-C.
    )
    atexit.register(lambda: _stop(worker) if parent == os.getpid() else None)
    if not (worker.stdout and worker.stdout.readline()):
        _stop(worker)
        raise RuntimeError("math-verify could not be started. Its error is on standard error.")
    return worker


def _stop(worker: "subprocess.Popen[str]") -> None:
    with worker:
        worker.kill()
