"""Make `multiprocessing` work without /dev/shm, which holds the data of the user's other programs."""

import ctypes
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from . import call

MAX_CPUS = 4  # A pool starts one process for each, and must stay below the limit on processes.

_kept: list[object] = []  # Python must not close semaphores that it did not open.


class _OnImport:
    """Most programs never import `multiprocessing`, so it is adapted only when one does."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name) if name == "multiprocessing" else None
        if spec:
            load = spec.loader.exec_module

            def load_and_adapt(module: ModuleType) -> None:
                load(module)
                _adapt(module)

            spec.loader.exec_module = load_and_adapt
        return spec or None


def prepare() -> None:
    cpus = min(os.cpu_count() or 1, MAX_CPUS)
    vars(os).update({name: lambda: cpus for name in ("cpu_count", "process_cpu_count") if hasattr(os, name)})
    sys.meta_path.insert(0, _OnImport())


def _adapt(multiprocessing: ModuleType) -> None:
    # The other start methods need a new interpreter that can import the program, and named semaphores.
    contexts = multiprocessing.context._concrete_contexts
    contexts.update(dict.fromkeys(contexts, contexts["fork"]))
    multiprocessing.context._default_context._default_context = contexts["fork"]
    if sys.platform != "linux":
        return
    import mmap

    native: Any = __import__("_multiprocessing")
    named = native.SemLock

    def unnamed(kind: int, value: int, most: int, *_: object) -> object:
        memory = mmap.mmap(-1, mmap.PAGESIZE)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        call("sem_init", address, 1, value)
        _kept.extend((memory, named._rebuild(address, kind, most, None)))
        return _kept[-1]

    vars(unnamed)["SEM_VALUE_MAX"] = named.SEM_VALUE_MAX
    native.SemLock = unnamed
    __import__("multiprocessing.heap").heap.Arena._dir_candidates = []
    folder = os.environ["TMPDIR"]
    vars(__import__("_posixshmem")).update(
        shm_open=lambda name, flags, mode=0o600: os.open(folder + name, flags, mode),
        shm_unlink=lambda name: Path(folder + name).unlink(),
    )
