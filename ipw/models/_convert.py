"""Convert SmolLM2's safetensors to an 8-bit GGUF, with NumPy alone."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np

FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


def convert(files: dict[str, Path], name: str, target: Path) -> None:
    """Write `target` from the downloaded `FILES`."""
    config, tokenizer, chat = (json.loads(files[file].read_bytes()) for file in FILES[:3])
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name(name)
    _describe_network(writer, config)
    _describe_tokenizer(writer, config, tokenizer, chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for source_name, weights in _tensors(files["model.safetensors"]):
        if count := heads.get(source_name.split(".")[-2]):
            # llama.cpp interleaves the two rotary halves of each head.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        tensor_name = names.get_name(source_name, try_suffixes=(".weight",))
        writer.add_tensor(str(tensor_name), gguf.quantize(weights, kind), raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])


def _describe_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any], template: str
) -> None:
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)


def _tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Each BF16 tensor of a safetensors file, as float32."""
    data = np.memmap(path, mode="r")
    start = 8 + int(data[:8].view("<u8")[0])
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name != "__metadata__":
            first, last = entry["data_offsets"]
            upper_halves = np.asarray(data[start + first : start + last]).view("<u2")
            yield name, (upper_halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
