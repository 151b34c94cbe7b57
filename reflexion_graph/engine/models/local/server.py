"""The child process that holds a GGUF model. Run as a script, so that it imports nothing else of ours.

It reads its settings as one line of JSON, prints its address, and exits when its standard input closes,
which happens even if the parent is killed.
"""

import json
import os
import shutil
import socket
import sys
import tempfile
from typing import Any

MAX_SOCKET_PATH = 100  # Bytes. The kernel's limit is 104 on macOS and 108 on Linux.


def serve(settings: dict[str, Any], host: str) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["weights"]
    params.chat_template = settings["template"]
    params.default_template_kwargs = {"enable_thinking": "false"}
    params.hostnames, params.port, params.api_keys = [host], 0, [settings["key"]]
    params.ui = params.endpoint_slots = params.warmup = False
    params.verbosity = 1  # Errors only.
    params.n_parallel, params.n_ctx, params.kv_unified = settings["slots"], settings["memory"], True
    params.kv_unified_per_slot = settings["context"]
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    params.n_batch = params.n_ubatch = 256  # A cancelled request stops only between batches.
    # Each slot keeps its last prompt. A further cache would grow the process by gigabytes.
    params.cache_ram_mib, params.cache_idle_slots = 0, False
    # llama.cpp rearranges the weights for the CPU, so a mapped file would be a second copy in memory.
    params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    # Fitting is a trial load, which decides how many layers go to a GPU. Without one it only takes time.
    params.fit_params = len(xllamacpp.get_device_info()) > 1
    try:
        return xllamacpp.Server(params)
    except RuntimeError:  # llama.cpp has logged the cause.
        raise SystemExit(1) from None


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    folder = tempfile.mkdtemp(prefix="reflexion-")  # Only this user can enter it.
    path = f"{folder}/model.sock"
    has_socket = hasattr(socket, "AF_UNIX") and len(os.fsencode(path)) <= MAX_SOCKET_PATH
    try:
        server = serve(settings, path if has_socket else "127.0.0.1")
        address = {"socket": path} if has_socket else {"url": server.listening_address}
        print(json.dumps(address), flush=True)
        sys.stdin.read()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)  # An orderly stop would wait for the batch in progress.


if __name__ == "__main__":
    main()
