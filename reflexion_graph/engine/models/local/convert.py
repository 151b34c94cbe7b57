"""Convert a Hugging Face folder to a quantised GGUF file, without torch and a few rows at a time."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind
from gguf.utility import LocalTensor, SafetensorsLocal

FOUR_BITS_FROM = 1 << 30  # Parameters. Smaller models lose too much at four bits, so they get eight.
ROWS_AT_A_TIME = 256

_DTYPES = {"BF16": Kind.BF16, "F16": Kind.F16, "F32": Kind.F32}
# llama.cpp has a fixed list of pre-tokenizers, by name. These are the steps of the two that we convert.
_PRE_TOKENIZERS = {
    ("Digits", "ByteLevel"): "smollm",
    (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
        r"|\s*[\r\n]+|\s+(?!\S)|\s+",
        "ByteLevel",
    ): "llama-bpe",
}


@dataclass(frozen=True)
class Checkpoint:
    """What the conversion reads from a model's folder. `tensors` has llama.cpp's names."""

    config: dict[str, Any]
    tokenizer: dict[str, Any]
    pre_tokenizer: str
    template: str
    end_token: str
    tensors: dict[str, LocalTensor]


def read_checkpoint(folder: Path) -> Checkpoint | None:
    """The model in a folder, or `None` unless it is a plain SmolLM or Llama 3 chat model."""
    try:
        config, tokenizer, settings = (
            json.loads((folder / f"{name}.json").read_bytes())
            for name in ("config", "tokenizer", "tokenizer_config")
        )
        rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
        config = {"num_key_value_heads": config["num_attention_heads"]} | config | rope
        steps = tokenizer["pre_tokenizer"]["pretokenizers"]
        own_file = folder / "chat_template.jinja"
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
        checkpoint = Checkpoint(
            config,
            tokenizer,
            _PRE_TOKENIZERS[tuple(step.get("pattern", {}).get("Regex", step["type"]) for step in steps)],
            own_file.read_text(encoding="utf-8") if own_file.exists() else settings["chat_template"],
            settings["eos_token"],
            {
                f"{names[name.removesuffix('.weight')]}.weight": tensor
                for shard in sorted(folder.glob("model*.safetensors"))
                for name, tensor in SafetensorsLocal(shard).tensors.items()
            },
        )
        return checkpoint if _is_plain(checkpoint) else None
    except (OSError, KeyError, TypeError, ValueError):
        return None


def _is_plain(checkpoint: Checkpoint) -> bool:
    """Whether the model has no feature that `convert` would lose."""
    config = checkpoint.config
    head_size = config["hidden_size"] // config["num_attention_heads"]
    return (
        config["model_type"] in ("llama", "smollm3")
        and config["hidden_act"] == "silu"
        and config.get("rope_type", config.get("type", "default")) == "default"
        and config["rope_theta"] > 0
        and config.get("no_rope_layer_interval", 4) == 4
        and (config.get("head_dim") or head_size) == head_size
        and not config.get("use_sliding_window")
        and not checkpoint.tokenizer["normalizer"]
        and isinstance(checkpoint.template, str)
        and any(token["content"] == checkpoint.end_token for token in checkpoint.tokenizer["added_tokens"])
        and {tensor.dtype for tensor in checkpoint.tensors.values()} <= set(_DTYPES)
        and "token_embd.weight" in checkpoint.tensors
    )


def convert(checkpoint: Checkpoint, target: Path) -> None:
    """Write the checkpoint to `target`."""
    writer = gguf.GGUFWriter(target, checkpoint.config["model_type"])
    _add_dimensions(writer, checkpoint.config)
    _add_tokenizer(writer, checkpoint)
    parameters = sum(math.prod(tensor.shape) for tensor in checkpoint.tensors.values())
    kinds = {name: _kind(name, tensor, parameters) for name, tensor in checkpoint.tensors.items()}
    for name, tensor in checkpoint.tensors.items():
        size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kinds[name]))
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, kinds[name])
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, tensor in checkpoint.tensors.items():
            writer.write_tensor_data(_quantised(name, tensor, kinds[name], checkpoint.config))
    finally:
        writer.close()


def _kind(name: str, tensor: LocalTensor, parameters: int) -> Kind:
    if len(tensor.shape) == 1 or tensor.shape[-1] % gguf.GGML_QUANT_SIZES[Kind.Q8_0][0]:
        return Kind.F32
    # The layers that read and choose tokens lose most from rounding.
    return Kind.Q4_0 if parameters >= FOUR_BITS_FROM and name.startswith("blk.") else Kind.Q8_0


def _quantised(name: str, tensor: LocalTensor, kind: Kind, config: dict[str, Any]) -> np.ndarray[Any, Any]:
    place = tensor.data_range
    data = np.fromfile(place.filename, np.uint8, place.size, offset=place.offset)
    if data.size != place.size:
        raise ValueError(f"{place.filename} is cut off. Delete it and download it again.")
    rows = data.reshape(math.prod(tensor.shape[:-1]), -1)
    if name.endswith(("attn_q.weight", "attn_k.weight")):
        # Rotary embeddings pair row i of a head with row i + half in transformers, and neighbours here.
        head_size = config["hidden_size"] // config["num_attention_heads"]
        order = np.arange(head_size).reshape(2, -1).T.ravel()
        rows = rows.reshape(-1, head_size, rows.shape[1])[:, order].reshape(rows.shape)
    batches = (rows[start : start + ROWS_AT_A_TIME] for start in range(0, len(rows), ROWS_AT_A_TIME))
    return np.concatenate([gguf.quantize(gguf.dequantize(b, _DTYPES[tensor.dtype]), kind) for b in batches])


def _add_dimensions(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    model = checkpoint.tokenizer["model"]
    # The embedding table can have more rows than the tokenizer has tokens.
    size = checkpoint.tensors["token_embd.weight"].shape[0]
    tokens = [(f"[unused {number}]", gguf.TokenType.UNUSED) for number in range(size)]
    for text, number in model["vocab"].items():
        tokens[number] = (text, gguf.TokenType.NORMAL)
    for token in checkpoint.tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        tokens[token["id"]] = (token["content"], kind)
    texts = [text for text, _ in tokens]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(checkpoint.pre_tokenizer)
    writer.add_token_list(texts)
    writer.add_token_types([kind for _, kind in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in model["merges"]])
    writer.add_eos_token_id(texts.index(checkpoint.end_token))
    if (start := checkpoint.config.get("bos_token_id")) is not None:
        writer.add_bos_token_id(start)
    writer.add_add_bos_token(False)  # A chat template writes it where the model wants one.
    writer.add_chat_template(checkpoint.template)
