"""Find a model's weights: download them once, and convert them once where we can."""

import hashlib
import re
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout

from reflexion_graph.engine.text.files import replacing

FORMAT = 1  # Raise it when the conversion changes, so that older files are not used.


def find_weights(model: str, report: Callable[[str], None]) -> Path:
    """A GGUF file for llama.cpp, or else the model's folder for mistral.rs.

    Args:
        model: A Hugging Face ID, a folder or a GGUF file.
        report: Called with a sentence before each slow step.
    """
    path = Path(model).expanduser()
    if not path.is_dir() and (path.is_file() or path.suffix.lower() == ".gguf"):
        return _checked_gguf(path)
    if not path.is_dir() and not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", model):
        raise ValueError(f"{model}: no such folder or file. Name a Hugging Face ID, a folder or a GGUF file.")

    target = _converted_path(model, path)
    can_convert = find_spec("xllamacpp") and find_spec("gguf")
    if can_convert and target.exists():
        return target
    folder = path if path.is_dir() else download(model, report)
    _check_shards(folder)
    if not can_convert:
        return folder

    from reflexion_graph.engine.models.local.convert import convert, read_checkpoint

    checkpoint = read_checkpoint(folder)
    if checkpoint is None:
        return folder
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(target.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        report(f"Waiting for another process, which is converting {model}")
        lock.acquire()
    try:
        if not target.exists():
            report(f"Converting {model} for llama.cpp. This happens once, and can take a few minutes.")
            with replacing(target, draft=target.with_suffix(".partial"), private=False) as draft:
                convert(checkpoint, draft)
    except OSError as error:
        raise ValueError(f"Cannot write {target}: {error}. Free some space, or set HF_HOME.") from error
    finally:
        lock.release()
    return target


def download(model: str, report: Callable[[str], None]) -> Path:
    """Fetch a model's files, unless they are here. The hub's client locks and resumes by itself."""
    from huggingface_hub import snapshot_download

    report(f"Downloading {model}, unless it is here already")
    wanted = ["*.json", "*.safetensors", "*.jinja"]
    try:
        return Path(snapshot_download(model, allow_patterns=wanted, ignore_patterns=["*/*"]))
    except Exception as error:
        raise ValueError(
            f"Cannot download {model!r} from Hugging Face ({type(error).__name__}). "
            "Check the model's ID, the network and the free disk space."
        ) from error


def _check_shards(folder: Path) -> None:
    """Offline, the hub's client can return a download that was cut off."""
    for shard in folder.glob("model-*-of-*.safetensors"):
        count = shard.stem.rpartition("-")[2]
        if count.isdecimal() and len(list(folder.glob(f"model-*-of-{count}.safetensors"))) < int(count):
            raise ValueError(f"{folder}: some of the {int(count)} weight files are missing. Download them.")


def _checked_gguf(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"{path}: no such file. Name a GGUF file on this machine.")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise ValueError(f"{path}: not a GGUF file. Name a GGUF file, or a model's folder.")
    return path.absolute()


def _converted_path(model: str, path: Path) -> Path:
    """Where the conversion is kept. A folder's files are part of the name, since its owner can retrain it."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    name = model.replace("/", "--")
    if path.is_dir():
        files = sorted(each for each in path.resolve().iterdir() if each.is_file())
        versions = [(str(each), each.stat().st_size, each.stat().st_mtime_ns) for each in files]
        name = f"{path.resolve().name}-{hashlib.sha256(ascii(versions).encode()).hexdigest()[:16]}"
    return Path(HF_ASSETS_CACHE, "reflexion-graph", f"{name}.{FORMAT}.gguf")
