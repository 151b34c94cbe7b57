"""Finding and converting weights, on a made-up model of a few kilobytes."""

import json
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest
from conftest import need

from reflexion_graph.engine.models.local.mistral import readable_folder
from reflexion_graph.engine.models.local.weights import find_weights

CONFIG = {
    "model_type": "llama",
    "hidden_act": "silu",
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_attention_heads": 8,
    "num_hidden_layers": 1,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-5,
    "rope_parameters": {"rope_theta": 5, "rope_type": "default"},
}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    need(find_spec("xllamacpp"), "the extra 'local'")
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/reflexion-graph"


@pytest.fixture
def folder(tmp_path, cache):
    import numpy as np

    (folder := tmp_path / "tiny").mkdir()
    files = {
        "config": CONFIG,
        "tokenizer_config": {"chat_template": "{{ messages }}", "eos_token": "<end>"},
        "tokenizer": {
            "normalizer": None,
            "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
            "added_tokens": [{"id": 3, "content": "<end>", "special": True}],
            "model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]},
        },
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    rows = np.arange(32, dtype="<f4").repeat(32).tobytes()  # Each row holds its own number.
    names = ["model.embed_tokens.weight", "model.layers.0.self_attn.q_proj.weight"]
    header = {
        name: {"dtype": "F32", "shape": [32, 32], "data_offsets": [at * len(rows), (at + 1) * len(rows)]}
        for at, name in enumerate(names)
    }
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + rows * 2)
    return folder


def find(model):
    return find_weights(str(model), print)


def test_the_rows_of_each_attention_head_are_interleaved(folder):
    import gguf

    query = gguf.GGUFReader(find(folder)).tensors[1]
    assert gguf.dequantize(query.data, query.tensor_type)[:8, 0].round().tolist() == [0, 2, 1, 3, 4, 6, 5, 7]


def test_concurrent_first_uses_convert_once(folder):
    reports = []
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: find_weights(str(folder), reports.append), range(4)))
    assert sum(report.startswith("Converting") for report in reports) == 1


def test_an_interrupted_conversion_leaves_no_file_and_starts_afresh(folder, cache, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("gguf.GGUFWriter.write_tensor_data", interrupt)
        find(folder)
    assert [path for path in cache.iterdir() if path.suffix != ".lock"] == []
    assert find(folder).suffix == ".gguf"


def test_what_a_killed_conversion_left_is_overwritten(folder):
    whole = (target := find(folder)).read_bytes()
    target.unlink()
    target.with_suffix(".partial").write_bytes(b"junk" * 10_000)
    assert find(folder).read_bytes() == whole


def test_a_converted_model_needs_no_download(folder, monkeypatch):
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: folder)
    converted = find("some/model")
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: pytest.fail("downloaded again"))
    assert find("some/model") == converted


def test_a_changed_folder_is_converted_again(folder):
    before = find(folder)
    (folder / "config.json").write_text(json.dumps(CONFIG | {"rms_norm_eps": 0.001}))
    assert find(folder) != before


@pytest.mark.parametrize(
    "change",
    [{"model_type": "qwen2"}, {"rope_parameters": {"rope_theta": 5, "rope_type": "yarn"}}, {"head_dim": 8}],
)
def test_a_model_that_the_conversion_would_change_is_left_to_mistralrs(folder, change):
    (folder / "config.json").write_text(json.dumps(CONFIG | change))
    assert find(folder) == folder


def test_half_a_download_is_not_converted(folder):
    (folder / "model.safetensors").rename(folder / "model-00001-of-00002.safetensors")
    with pytest.raises(ValueError, match="some of the 2 weight files are missing"):
        find(folder)


def test_cut_off_weights_are_named(folder):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-10])
    with pytest.raises(ValueError, match=r"model\.safetensors is cut off"):
        find(folder)


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent.gguf", "no such file"), ("tiny/config.json", "not a GGUF file"), ("absent", "no such folder")],
)
def test_a_wrong_path_is_named_and_never_downloaded(folder, name, message):
    with pytest.raises(ValueError, match=message):
        find(folder.parent / name)


def test_mistralrs_reads_a_model_that_transformers_5_saved_without_changing_its_folder(folder):
    assert json.loads((readable_folder(folder) / "config.json").read_text())["rope_theta"] == 5
    assert json.loads((folder / "config.json").read_text()) == CONFIG
