"""The embedded model: an open model that runs on this machine, with no key."""

import asyncio
import json
import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from importlib.util import find_spec
from operator import itemgetter
from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput, ModelProfile
from langchain_core.language_models.chat_models import agenerate_from_stream, generate_from_stream
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableLambda, RunnableMap, RunnablePassthrough
from langchain_core.utils.function_calling import convert_to_json_schema, convert_to_openai_tool
from pydantic import BaseModel, PrivateAttr

from reflexion_graph.engine.extras import require
from reflexion_graph.engine.models.local.chat_format import Exchange, text_messages
from reflexion_graph.engine.models.local.llamacpp import LlamaCpp, context_tokens
from reflexion_graph.engine.models.local.mistral import MistralRs
from reflexion_graph.engine.models.local.seeds import request_seed
from reflexion_graph.engine.models.local.weights import find_weights

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"

_runtimes: dict[str, LlamaCpp | MistralRs] = {}
_loading = threading.Lock()


def is_installed() -> bool:
    return all(map(find_spec, _needed_modules()))


def _needed_modules() -> tuple[str, ...]:
    return "mistralrs" if find_spec("mistralrs") else "xllamacpp", "huggingface_hub"


class LocalModel(BaseChatModel):
    """A chat model on this machine. Its weights load once a process, at the first call.

    Args:
        model: A Hugging Face ID, a model's folder or a GGUF file.
        temperature: 0 always takes the likeliest token.
        max_tokens: The most tokens in one reply.
        seed: Makes a sequence of calls repeatable, as it does for `random.Random`: a new model with the
            same seed gives the same replies, while the same request sent twice is sampled twice.
    """

    model: str = DEFAULT_MODEL
    temperature: float = 0.7
    max_tokens: int = 768
    seed: int | None = None

    _times_sent: Counter[bytes] = PrivateAttr(default_factory=Counter)

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        require("local", "The embedded model", *_needed_modules())
        context_tokens()  # A bad setting is an error now, and not after the download.

    @property
    def _llm_type(self) -> str:
        return "local"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("model", "temperature", "max_tokens", "seed")}

    def _resolve_model_profile(self) -> ModelProfile:
        profile = ModelProfile(text_inputs=True, text_outputs=True, structured_output=True, temperature=True)
        profile |= {"image_inputs": False, "pdf_inputs": False, "audio_inputs": False, "video_inputs": False}
        if self.model == DEFAULT_MODEL:  # For another model, these are known only once it has loaded.
            profile |= {"tool_calling": True, "tool_choice": True, "max_input_tokens": context_tokens()}
        return profile

    def load(self, report: Callable[[str], None] = lambda _: None) -> LlamaCpp | MistralRs:
        """Download, convert and load the weights, as far as that has not happened yet.

        Args:
            report: Called with a sentence before each slow step.
        """
        with _loading:
            if self.model not in _runtimes or not _runtimes[self.model].is_alive():
                weights = find_weights(self.model, report)
                require("local", f"The model {self.model}", "mistralrs" if weights.is_dir() else "xllamacpp")
                report(f"Loading {self.model}")
                _runtimes[self.model] = MistralRs(weights) if weights.is_dir() else LlamaCpp(weights)
            return _runtimes[self.model]

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: Any = None, **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """Let the model call tools.

        Args:
            tools: LangChain tools, functions or schemas.
            tool_choice: "auto", "none", "any", or the name of the tool to call.
        """
        offered = [convert_to_openai_tool(tool) for tool in tools]
        choice = tool_choice["function"]["name"] if isinstance(tool_choice, dict) else tool_choice or "auto"
        if choice not in ("auto", "none", "any", "required", True):
            offered = [tool for tool in offered if tool["function"]["name"] == choice]
            if not offered:
                raise ValueError(f"tool_choice names {choice!r}, which is not one of the tools.")
        if choice not in ("auto", "none"):
            choice = "required"
        if not offered:
            return self.bind(**kwargs)
        wanted = kwargs.pop("response_format", None)
        calling = self.bind(tools=offered, tool_choice=choice, **kwargs)
        if not wanted:
            return calling

        # A reply can be held to tool calls or to a schema, not to both. So the last one is asked for again.
        def conclude(turn: dict[str, Any]) -> Any:
            if turn["reply"].tool_calls:
                return turn["reply"]
            messages = [*self._convert_input(turn["request"]).to_messages(), turn["reply"], ("user", "")]
            return (lambda _: messages) | calling.bind(tool_choice="none", response_format=wanted)

        return RunnableMap(request=RunnablePassthrough(), reply=calling) | conclude

    def with_structured_output(
        self, schema: dict[str, Any] | type, *, include_raw: bool = False, **kwargs: Any
    ) -> Runnable[LanguageModelInput, Any]:
        """Hold replies to a schema, by sampling only the tokens that fit it.

        Args:
            schema: A Pydantic model, a TypedDict or a JSON schema.
            include_raw: Return a dict of `raw`, `parsed` and `parsing_error` in place of the parsed value.
        """
        is_json_schema = isinstance(schema, dict) and not {"parameters", "function"} & set(schema)
        wanted = schema if is_json_schema else convert_to_json_schema(schema)
        model = self.bind(response_format={"type": "json_schema", "json_schema": {"schema": wanted}})
        # LangChain's parsers complete JSON that was cut off, which would pass half a reply for a whole one.
        parser: Runnable[Any, Any] = RunnableLambda(lambda reply: json.loads(reply.text))
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            parser = RunnableLambda(lambda reply: schema.model_validate_json(reply.text))
        if not include_raw:
            return model | parser
        parsed = RunnablePassthrough.assign(parsed=itemgetter("raw") | parser, parsing_error=lambda _: None)
        unparsed = RunnablePassthrough.assign(parsed=lambda _: None)
        return RunnableMap(raw=model) | parsed.with_fallbacks([unparsed], exception_key="parsing_error")

    def _request(self, messages: list[BaseMessage], stop: list[str] | None, **options: Any) -> dict[str, Any]:
        request = {
            "messages": text_messages(messages),
            "temperature": self.temperature,
            "max_tokens": self.max_tokens,
            **{name: value for name, value in options.items() if value is not None},
            "stop": stop,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if self.seed is not None and "seed" not in request:
            request["seed"] = request_seed(self.seed, request["messages"], self._times_sent)
        return request

    def _runtime(self, options: dict[str, Any]) -> LlamaCpp | MistralRs:
        runtime = self.load()
        if options.get("tools") and not runtime.has_tools:
            raise ValueError(f"{self.model} has no tool calls. Use the model 'local', which has.")
        return runtime

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        exchange = Exchange(self._request(messages, stop, **kwargs), self.model)
        for chunk in self._runtime(kwargs).stream(exchange.request):
            yield exchange.read(chunk)

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        exchange = Exchange(self._request(messages, stop, **kwargs), self.model)
        async for chunk in (await asyncio.to_thread(self._runtime, kwargs)).astream(exchange.request):
            yield exchange.read(chunk)

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return generate_from_stream(self._stream(messages, stop, **kwargs))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return await agenerate_from_stream(self._astream(messages, stop, **kwargs))
