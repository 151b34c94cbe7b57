"""How much of a run's requests a cache can serve."""

import argparse
import os
from pathlib import Path
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from reflexion_graph import create_reflexion_agent


class Recorder(BaseCallbackHandler):
    def __init__(self) -> None:
        self.requests: list[str] = []
        self.usages: list[Any] = []

    def on_chat_model_start(self, serialized: Any, messages: Any, **_: Any) -> None:
        self.requests.append("\n\n".join(message.text for message in messages[0]))

    def on_llm_end(self, response: Any, **_: Any) -> None:
        self.usages.append(response.generations[0][0].message.usage_metadata)


def shared_start(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 - They are texts, not paths.


def repeated_fraction(requests: list[str]) -> float:
    """Of the characters after the first request, the fraction that repeats the start of an earlier one."""
    repeated = 0
    for at in range(1, len(requests)):
        repeated += max(shared_start(requests[at], earlier) for earlier in requests[:at])
    return repeated / sum(map(len, requests[1:]))


def main(url: str) -> None:
    document, recorder = Path(os.__file__).read_text()[:20_000], Recorder()
    model = ChatOpenAI(model="any", base_url=url, api_key=SecretStr("none"), max_completion_tokens=60, seed=0)
    agent = create_reflexion_agent(model, evaluator=lambda submission: False, patience=None)
    agent.invoke({"task": f"{document}\n\nSay in one sentence what this is."}, {"callbacks": [recorder]})
    repeated = repeated_fraction(recorder.requests)
    print(f"{len(recorder.requests)} requests. Characters that repeat: {repeated:.1%}")
    for name, usages in {"after the first request": recorder.usages[1:], "in all": recorder.usages}.items():
        cached = sum(usage["input_token_details"].get("cache_read", 0) for usage in usages)
        read = sum(usage["input_tokens"] for usage in usages)
        print(f"Prompt tokens from the cache, {name}: {cached:,} of {read:,} ({cached / read:.1%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="a freshly started llama.cpp server with a context of 8,192 tokens")
    main(parser.parse_args().url)
