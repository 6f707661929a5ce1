# /// script
# requires-python = ">=3.11"
# dependencies = ["gguf==0.19.0", "huggingface-hub==2.8.0", "numpy==2.4.6"]
# ///
"""Write the model of tests/models/test_real_ollama.py as a GGUF file: `uv run scripts/tiny_model.py FILE`.

It is SmolLM2-135M-Instruct (Apache-2.0). llama.cpp's own converter would need torch, which is far larger.
"""

import json
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
# The writer's method for each key of config.json.
SIZES = {
    "max_position_embeddings": "add_context_length",
    "hidden_size": "add_embedding_length",
    "intermediate_size": "add_feed_forward_length",
    "num_hidden_layers": "add_block_count",
    "num_attention_heads": "add_head_count",
    "num_key_value_heads": "add_head_count_kv",
    "rms_norm_eps": "add_layer_norm_rms_eps",
    "rope_theta": "add_rope_freq_base",
    "bos_token_id": "add_bos_token_id",
    "eos_token_id": "add_eos_token_id",
}


def download(name: str) -> bytes:
    return Path(hf_hub_download(MODEL, name, revision=REVISION)).read_bytes()


def tensors(file: bytes) -> Iterator[tuple[str, np.ndarray]]:
    """Of a safetensors file in bfloat16, which numpy lacks: it is a float32 without its two low bytes."""
    [length] = struct.unpack_from("<Q", file)
    for name, about in json.loads(file[8 : 8 + length]).items():
        if name != "__metadata__":
            start, end = about["data_offsets"]
            halves = np.frombuffer(file, "<u2", (end - start) // 2, 8 + length + start)
            yield name, np.left_shift(halves, 16, dtype="<u4").view("<f4").reshape(about["shape"])


def add_tokenizer(writer: gguf.GGUFWriter) -> None:
    tokenizer = json.loads(download("tokenizer.json"))
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    types = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        types[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(types)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads(download("tokenizer_config.json"))["chat_template"])


def main(target: Path) -> None:
    config, partial = json.loads(download("config.json")), target.with_suffix(".partial")
    target.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(partial, "llama")
    for key, method in SIZES.items():
        getattr(writer, method)(config[key])
    add_tokenizer(writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, weights in tensors(download("model.safetensors")):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # Each head's rotary pairs are its two halves here, and neighbouring rows in GGUF.
            weights = weights[np.arange(len(weights)).reshape(-1, 2, head_size // 2).transpose(0, 2, 1).ravel()]
        form = gguf.GGMLQuantizationType.F32 if weights.ndim == 1 else gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(weights, form), raw_dtype=form)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(target)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
