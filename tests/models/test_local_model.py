"""The embedded model, on a real one that is small enough for a test."""

import asyncio
import json
import os
import signal
import stat
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import httpx
import psutil
import pytest
from conftest import need
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import HumanMessage
from pydantic import BaseModel

from reflexion_graph import create_reflexion_agent
from reflexion_graph.engine.models.local import LocalModel, llamacpp
from reflexion_graph.engine.models.local.weights import download

pytestmark = pytest.mark.real_model

SMALL_MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct")
POEM = "Write a poem about anything."
COUNT = "Count from 1 to 1000: 1, 2, 3, 4, 5,"


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    need(find_spec("xllamacpp"), "the extra 'local'")
    for name in ("OMP_NUM_THREADS", "RAYON_NUM_THREADS", "CANDLE_NUM_THREADS"):
        monkeypatch.setenv(name, "1")  # Other tests run beside these.


@cache
def smallest():
    """The smallest model that the hub serves. Its own client is asked, so an error of ours skips nothing."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    for name in SMALL_MODELS:
        with suppress(LocalEntryNotFoundError):
            snapshot_download(name, allow_patterns=["config.json"])
            return name
    pytest.skip(f"Hugging Face serves neither {' nor '.join(SMALL_MODELS)}")


def small(**options):
    return LocalModel(**{"model": smallest(), "max_tokens": 12} | options)


def test_the_converted_model_answers_a_question():
    assert "Paris" in small(temperature=0).invoke("What is the capital of France?").text


def test_the_loop_runs_on_a_real_model(cli):
    run = cli("write", POEM, "--rubric", "At least 900 words", "--json", "--model", f"local:{smallest()}", "--max-trials", 2, "--max-tokens", 12)  # fmt: skip
    assert run.json()["status"] == "out_of_trials"
    assert run.json()["trials"][0]["usage"]["reflector"]["output_tokens"] > 0


def test_a_seed_repeats_a_sequence_of_calls_in_which_each_retry_differs():
    def replies(seed):
        model = small(seed=seed, temperature=1.5)
        return [model.invoke(POEM).text for _ in range(2)]

    small().invoke(POEM)  # So that both sequences start from the same cached prefix.
    first = replies(1)
    assert replies(1) == first
    assert len({*first, *replies(2)}) == 4


def test_a_retry_differs_even_on_a_new_model_as_after_a_resume():
    agent = create_reflexion_agent(
        actor=lambda brief: small(seed=1, temperature=1.5).invoke(POEM).text,
        evaluator=lambda submission: False,
        max_trials=2,
        max_reflections=0,
    )
    first, second = agent.invoke({"task": POEM})["trials"]
    assert first["answer"] != second["answer"]


def test_a_shared_prefix_is_read_once():
    prefix = "The quick brown fox jumps over the lazy dog. " * 5
    small(max_tokens=1).invoke(prefix + "Who jumps?")
    usage = small(max_tokens=1).invoke(prefix + "Who is lazy?").usage_metadata
    assert 50 < usage["input_token_details"]["cache_read"] < usage["input_tokens"]


def test_a_request_is_served_while_another_is_still_streaming():
    async def main():
        long = small(max_tokens=4000).astream(COUNT, ignore_eos=True)
        await anext(long)
        try:
            return await asyncio.wait_for(small(max_tokens=2).ainvoke("Hello"), 20)
        finally:
            await long.aclose()

    assert asyncio.run(main()).text


def test_cancelled_requests_give_up_their_slots():
    async def main():
        async def endless(started):
            async for _ in small(max_tokens=3000).astream(COUNT, ignore_eos=True):
                started.set()

        events = [asyncio.Event() for _ in range(4)]
        tasks = [asyncio.create_task(endless(event)) for event in events]
        for event in events:
            await event.wait()
        for task in tasks:
            task.cancel()
        return await asyncio.wait_for(small(max_tokens=2).ainvoke("Hello"), 20)

    assert asyncio.run(main()).text


def test_requests_that_would_overfill_the_shared_memory_wait_their_turn(tmp_path, monkeypatch):
    (tmp_path / "short.gguf").symlink_to(small().load().weights)
    monkeypatch.setenv("REFLEXION_LOCAL_CONTEXT", "256")
    model = small(model=str(tmp_path / "short.gguf"), max_tokens=8)
    replies = model.batch([word * 150 for word in (" cat", " dog", " hen")], ignore_eos=True)
    model.load().close()
    assert [reply.usage_metadata["output_tokens"] for reply in replies] == [8, 8, 8]


def test_structured_output_fits_its_schema():
    class Place(BaseModel):
        is_capital: bool

    model = small(max_tokens=40, temperature=0)
    assert isinstance(model.with_structured_output(Place).invoke("Paris?"), Place)
    result = model.with_structured_output({"enum": ["yes", "no"]}, include_raw=True).invoke("Paris?")
    assert result["parsed"] in ("yes", "no")
    assert json.loads(result["raw"].text) == result["parsed"]


def test_structured_output_that_is_cut_off_is_not_parsed():
    schema = {
        "type": "object",
        "properties": {"poem": {"type": "string", "minLength": 200}},
        "required": ["poem"],
    }
    result = small().with_structured_output(schema, include_raw=True).invoke(POEM)
    assert result["parsed"] is None


def test_tool_calls_work_with_the_default_models_chat_template(tmp_path, monkeypatch):
    (tmp_path / "tools.gguf").symlink_to(small().load().weights)
    template = Path(llamacpp.__file__).with_name("smollm3.jinja").read_text()
    monkeypatch.setattr(llamacpp, "_template", lambda weights: template)
    model = small(model=str(tmp_path / "tools.gguf"), temperature=0, max_tokens=60)
    tools = [{"name": "look", "parameters": {"properties": {"at": {"enum": ["sky"]}}, "required": ["at"]}}]
    call = model.bind_tools(tools, tool_choice="look").invoke("Look.")
    wanted = {"type": "json_schema", "json_schema": {"schema": {"enum": ["dark"]}}}
    answer = model.bind_tools(tools, response_format=wanted, max_tokens=8).invoke("Is it dark?")
    model.load().close()
    assert [(each["name"], each["args"]) for each in call.tool_calls] == [("look", {"at": "sky"})]
    assert json.loads(answer.text) == "dark"


def test_tools_are_refused_by_a_model_that_would_never_see_them():
    with pytest.raises(ValueError, match="has no tool calls"):
        small().bind_tools([{"name": "look", "parameters": {"type": "object"}}]).invoke("Look.")


def test_a_request_over_the_context_is_an_overflow():
    with pytest.raises(ContextOverflowError, match="takes 8192"):
        small().invoke("word " * 8200)


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
        {"type": "file", "base64": "AAAA", "mime_type": "application/pdf"},
    ],
)
def test_an_image_or_a_file_is_an_error(block):
    with pytest.raises(ValueError, match="reads only text"):
        small().invoke([HumanMessage([{"type": "text", "text": "What is this?"}, block])])


def test_the_model_opens_no_port_and_refuses_a_client_without_the_key():
    runtime = small().load()
    assert psutil.Process(runtime.process.pid).net_connections("inet") == []
    assert stat.S_IMODE(Path(runtime.address["socket"]).parent.stat().st_mode) == 0o700
    with httpx.Client(transport=httpx.HTTPTransport(uds=runtime.address["socket"])) as client:
        request = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        assert client.post("http://localhost/v1/chat/completions", json=request).status_code == 401


def test_a_gguf_file_loads_where_no_socket_fits_and_still_needs_the_key(tmp_path, monkeypatch):
    (tmp_path / "my model.gguf").symlink_to(small().load().weights)
    (long := tmp_path / ("t" * 100)).mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    model = small(model=str(tmp_path / "my model.gguf"), max_tokens=2)
    assert model.invoke("Hello").text
    url = model.load().address["url"]
    assert httpx.post(f"{url}/v1/chat/completions", json={}, trust_env=False).status_code == 401
    model.load().close()


def test_a_cut_off_gguf_file_is_named(tmp_path):
    with small().load().weights.open("rb") as file:
        (tmp_path / "half.gguf").write_bytes(file.read(5_000_000))
    with pytest.raises(ValueError, match=r"cannot load .*half\.gguf"):
        small(model=str(tmp_path / "half.gguf")).load()


def test_a_crash_is_an_error_and_the_next_request_starts_afresh():
    chunks = small(max_tokens=4000).stream(COUNT, ignore_eos=True)
    next(chunks)
    process = small().load().process
    process.kill()
    process.wait()
    with pytest.raises(RuntimeError, match="process stopped"):
        list(chunks)
    assert small(max_tokens=2).invoke("Hello").text


def test_the_model_is_unloaded_when_its_user_is_killed():
    code = f"from reflexion_graph.engine.models.local import LocalModel as M; print(M(model={smallest()!r}).load().process.pid, flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as user:
        child = psutil.Process(int(user.stdout.readline()))
        os.kill(user.pid, signal.SIGKILL)
    for _ in range(200):
        try:
            if child.status() == psutil.STATUS_ZOMBIE or child.wait(0.05) is None:
                return
        except psutil.NoSuchProcess:
            return
        except psutil.TimeoutExpired:
            continue
    pytest.fail("the model's process is still running")


def test_a_folder_that_we_cannot_convert_runs_on_mistralrs(tmp_path):
    if not find_spec("mistralrs"):
        pytest.skip("mistral.rs has no wheel for this system")
    for path in download(smallest(), print).iterdir():
        (tmp_path / path.name).symlink_to(path)
    tokenizer = json.loads((tmp_path / "tokenizer.json").read_bytes())
    (tmp_path / "tokenizer.json").unlink()
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer | {"normalizer": {"type": "NFC"}}))
    model = small(model=str(tmp_path), temperature=0, max_tokens=4)
    assert type(model.load()).__name__ == "MistralRs"
    assert asyncio.run(model.ainvoke("Hello")).usage_metadata["output_tokens"] > 0
    assert model.with_structured_output({"enum": [1, 2]}).invoke("One?") in (1, 2)
