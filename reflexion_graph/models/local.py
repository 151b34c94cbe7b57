"""An open model from Hugging Face, run in this process by mistral.rs."""

import atexit
import json
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from langchain_core.callbacks import CallbackManagerForLLMRun
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.outputs import ChatGenerationChunk, ChatResult

from reflexion_graph.runtime.driver import blocking, cancelled, run_async
from reflexion_graph.runtime.extras import require

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# Of the quantisations, only the K kinds are quick on every CPU, and they do not fit small models.
QUANTISED_FROM = 1 << 30

_ROLES = {"system": "system", "ai": "assistant", "AIMessageChunk": "assistant"}
_runners: dict[str, Any] = {}
_lock = threading.Lock()  # A runner takes requests from one thread at a time.


class LocalModel(BaseChatModel):
    """`model` is a Hugging Face id or a folder. The weights load once a process, at the first call."""

    model: str = DEFAULT_MODEL
    temperature: float = 0.7
    max_tokens: int = 768

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        require("local", "The embedded model", "mistralrs", "huggingface_hub")

    @property
    def _llm_type(self) -> str:
        return "local"

    def download(self) -> str:
        """Fetch the weights, with a progress bar, unless they are here. Returns their folder."""
        if (folder := Path(self.model).expanduser()).is_dir():
            return str(folder)
        from huggingface_hub import snapshot_download

        try:
            return snapshot_download(
                self.model, allow_patterns=["*.json", "*.safetensors", "*.jinja"], ignore_patterns=["*/*"]
            )
        except Exception as error:
            raise ValueError(
                f"Cannot download {self.model!r} from Hugging Face ({type(error).__name__}). "
                "Check the model's id and the network."
            ) from error

    def load(self, folder: str | None = None) -> Any:
        with _lock:
            if self.model not in _runners:
                folder = folder or self.download()
                os.environ.setdefault("RUST_LOG", "off")
                from mistralrs import Runner, Which

                size = sum(path.stat().st_size for path in Path(folder).glob("*.safetensors"))
                weights: Any = Which.Plain(model_id=str(readable_folder(Path(folder))))
                try:
                    # One request at a time: on a CPU, batches are slower, and quantised ones can fail.
                    quantisation = "Q4K" if size > QUANTISED_FROM else None
                    _runners[self.model] = Runner(which=weights, in_situ_quant=quantisation, max_seqs=1)
                except ValueError as error:
                    cause = str(error).partition("\n")[0]
                    raise ValueError(f"Cannot load {self.model!r}: {cause}. Choose another model.") from error
            return _runners[self.model]

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        runner = self.load()
        from mistralrs import ChatCompletionRequest

        request = ChatCompletionRequest(
            model="default",
            messages=[
                {"role": _ROLES.get(each.type, "user"), "content": str(each.text)} for each in messages
            ],
            temperature=kwargs.get("temperature", self.temperature),
            max_tokens=kwargs.get("max_tokens", self.max_tokens),
            stop_seqs=stop,
            stream=True,
        )
        for chunk in _chunks(runner, request):
            if cancelled():
                return
            choice, usage = chunk.choices[0], chunk.usage
            message = AIMessageChunk(content=choice.delta.content or "")
            if choice.finish_reason:
                message.response_metadata = {"finish_reason": choice.finish_reason, "model_name": self.model}
            if usage:
                message.usage_metadata = UsageMetadata(
                    input_tokens=usage.prompt_tokens,
                    output_tokens=usage.completion_tokens,
                    total_tokens=usage.total_tokens,
                )
            yield ChatGenerationChunk(message=message)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        return generate_from_stream(self._stream(messages, stop, **kwargs))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        return await run_async(blocking(lambda: self._generate(messages, stop, **kwargs)))


def _chunks(runner: Any, request: Any) -> Iterator[Any]:
    try:
        with _lock:
            stream = runner.send_chat_completion_request(request)
        yield from stream
    except ValueError as error:
        if "sequence length" in str(error):
            raise ContextOverflowError(str(error).partition(",")[0]) from error
        raise RuntimeError(f"The embedded model failed: {str(error).splitlines()[0]}") from error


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
