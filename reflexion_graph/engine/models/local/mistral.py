"""Run a model that we cannot convert with mistral.rs, in this process. It is slower and takes no seed."""

import atexit
import json
import os
import shutil
import tempfile
import threading
import warnings
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

from langchain_core.exceptions import ContextOverflowError

from reflexion_graph.engine.runtime.driver import blocking, run_async

# Of the quantisations, only the K kinds are quick on every CPU, and they do not fit small models.
QUANTISED_FROM = 1 << 30


class MistralRs:
    """A loaded model. Requests and chunks are in OpenAI's chat format."""

    def __init__(self, folder: Path) -> None:
        os.environ.setdefault("RUST_LOG", "off")
        from mistralrs import Runner, Which

        size = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
        weights: Any = Which.Plain(model_id=str(readable_folder(folder)))
        try:
            # One request at a time: on a CPU, batches are slower, and quantised ones can fail.
            quantisation = "Q4K" if size > QUANTISED_FROM else None
            self._runner: Any = Runner(which=weights, in_situ_quant=quantisation, max_seqs=1)
        except ValueError as error:
            cause = str(error).partition("\n")[0]
            raise ValueError(f"Cannot load {folder}: {cause}. Choose another model.") from error
        self._lock = threading.Lock()  # A runner takes requests from one thread at a time.
        templates = [*folder.glob("chat_template.*"), *folder.glob("tokenizer_config.json")]
        self.has_tools = any(b"tools" in path.read_bytes() for path in templates)

    def is_alive(self) -> bool:
        return True

    def stream(self, request: dict[str, Any]) -> Iterator[dict[str, Any]]:
        try:
            with self._lock:
                chunks = self._runner.send_chat_completion_request(_native(request))
            yield from map(_plain, chunks)
        except ValueError as error:
            if "sequence length" in str(error):
                raise ContextOverflowError(str(error).partition(",")[0]) from error
            raise RuntimeError(f"The embedded model failed: {str(error).splitlines()[0]}") from error

    async def astream(self, request: dict[str, Any]) -> AsyncIterator[dict[str, Any]]:
        chunks = self.stream(request)
        while chunk := await run_async(blocking(lambda: next(chunks, None))):
            yield chunk


def _native(request: dict[str, Any]) -> Any:
    from mistralrs import ChatCompletionRequest, ToolChoice

    if "seed" in request:
        warnings.warn("This model runs on mistral.rs, which takes no seed. Replies will vary.", stacklevel=1)
    options: dict[str, Any] = {}
    if tools := request.get("tools"):
        choice = ToolChoice.NoTools if request.get("tool_choice") == "none" else ToolChoice.Auto
        options = {"tool_schemas": [json.dumps(tool) for tool in tools], "tool_choice": choice}
    if wanted := request.get("response_format"):
        options |= {"grammar": json.dumps(wanted["json_schema"]["schema"]), "grammar_type": "json_schema"}
    return ChatCompletionRequest(
        model="default",
        messages=[_text_message(message) for message in request["messages"]],
        temperature=request["temperature"],
        max_tokens=request["max_tokens"],
        stop_seqs=request.get("stop"),
        stream=True,
        **options,
    )


def _text_message(message: dict[str, Any]) -> dict[str, str]:
    """mistral.rs takes only a role and text, so earlier tool calls go in as JSON."""
    calls = [json.dumps(call["function"]) for call in message.get("tool_calls", [])]
    return {"role": message["role"], "content": "\n".join(filter(None, [message["content"], *calls]))}


def _plain(chunk: Any) -> dict[str, Any]:
    choice, usage = chunk.choices[0], chunk.usage
    calls = [
        {
            "index": call.index,
            "id": call.id,
            "function": {"name": call.function.name, "arguments": call.function.arguments},
        }
        for call in choice.delta.tool_calls or []
    ]
    delta = {"content": choice.delta.content, "tool_calls": calls}
    return {
        "choices": [{"delta": delta, "finish_reason": choice.finish_reason}],
        "usage": usage and {name: getattr(usage, name) for name in ("prompt_tokens", "completion_tokens")},
    }


def readable_folder(folder: Path) -> Path:
    """transformers 5 saves `rope_theta` where mistral.rs does not look. So we link to its files."""
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError):
        raise ValueError(f"{folder}: not a model's folder; it has no readable config.json.") from None
    rope = config.get("rope_parameters") or {}
    if "rope_theta" in config or "rope_theta" not in rope:
        return folder
    links = Path(tempfile.mkdtemp(prefix="reflexion-"))
    atexit.register(shutil.rmtree, links, ignore_errors=True)
    for path in folder.iterdir():
        if path.name != "config.json":
            (links / path.name).symlink_to(path.resolve())
    scaling = {} if rope.get("rope_type", "default") == "default" else {"rope_scaling": rope}
    (links / "config.json").write_text(json.dumps(config | {"rope_theta": rope["rope_theta"]} | scaling))
    return links
