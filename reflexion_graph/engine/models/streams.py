"""Follow the chunks of a streamed reply, because the message that LangChain makes of them can be wrong."""

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.ai import UsageMetadata

from reflexion_graph.engine.models.finish import reasons_in

# These end every stream with a reason, and their clients do not miss it. Compatible servers may give none.
_ALWAYS_GIVE_A_REASON = ("anthropic", "google_genai", "ollama")


class Stream:
    """What the chunks of one reply have said so far."""

    def __init__(self) -> None:
        self.has_started = False
        self._texts: list[str] = []
        self._latest: UsageMetadata | None = None
        self._has_running_totals = False

    @property
    def text(self) -> str:
        return "".join(self._texts)

    def add(self, chunk: BaseMessage | None) -> None:
        """Note a chunk. It is `None` where LangChain shows that one came, but not what it held."""
        self.has_started = True
        if not isinstance(chunk, AIMessage):
            return
        self._texts.append(chunk.text)
        usage = chunk.usage_metadata
        if usage and usage["input_tokens"]:
            # A prompt is read once. So a chunk that counts it again reports the total so far.
            if self._latest and self._latest["input_tokens"] == usage["input_tokens"]:
                self._has_running_totals = True
            self._latest = usage

    def correct(self, reply: BaseMessage, provider: str | None) -> None:
        """Give the reply its last running total in place of their sum, and say so if its end is missing."""
        if not self.has_started or not isinstance(reply, AIMessage):
            return
        if self._has_running_totals:
            reply.usage_metadata = self._latest
        metadata = reply.response_metadata
        # A compatible server's stream is known to have ended by its usage, unless every chunk has some.
        has_no_other_sign = provider == "openai" and self._has_running_totals
        if (provider in _ALWAYS_GIVE_A_REASON or has_no_other_sign) and not reasons_in(metadata):
            metadata["finish_reason"] = "error"
