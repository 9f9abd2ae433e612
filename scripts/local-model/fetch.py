"""Downloads a SmolLM2 model and writes it as a Q8_0 GGUF file, which llama.cpp serves.

The weights go from the download to the output a few rows at a time, with no full-precision copy between them.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Q8_0 = gguf.GGMLQuantizationType.Q8_0
ROWS_AT_A_TIME = 64  # few enough to stay in the processor's cache


@dataclass(frozen=True)
class Tensor:
    """A tensor under its GGUF name. `bits` is bfloat16, mapped from the download."""

    name: str
    bits: NDArray[np.uint16]

    def declare(self, writer: gguf.GGUFWriter) -> None:
        """Enters the tensor in the header, which comes before all data."""
        if self.bits.ndim == 1:
            writer.add_tensor_info(self.name, self.bits.shape, np.dtype(np.float32), 4 * self.bits.size)
        else:
            shape = gguf.quant_shape_to_byte_shape(self.bits.shape, Q8_0)
            writer.add_tensor_info(self.name, shape, np.dtype(np.uint8), shape[0] * shape[1], Q8_0)

    def data(self, config: dict[str, Any]) -> NDArray[Any]:
        """Matrices become Q8_0. Norms stay in full precision."""
        if self.bits.ndim == 1:
            return widen(self.bits)
        rows = self.bits
        if self.name.endswith("attn_q.weight"):
            rows = interleave(rows, config["num_attention_heads"])
        elif self.name.endswith("attn_k.weight"):
            rows = interleave(rows, config["num_key_value_heads"])
        starts = range(0, len(rows), ROWS_AT_A_TIME)
        return np.concatenate([gguf.quantize(widen(rows[at : at + ROWS_AT_A_TIME]), Q8_0) for at in starts])


def widen(bits: NDArray[np.uint16]) -> NDArray[np.float32]:
    """A bfloat16 is the upper half of a float32."""
    return (bits.astype(np.uint32) << 16).view(np.float32)


def interleave(rows: NDArray[np.uint16], heads: int) -> NDArray[np.uint16]:
    """Transformers rotates the two halves of a head against each other, and llama.cpp neighbouring rows."""
    return rows.reshape(heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def read_tensors(path: Path, layers: int) -> Iterator[Tensor]:
    """A safetensors file is the length of a JSON header, that header, and the data."""
    raw = np.asarray(np.memmap(path, dtype=np.uint8, mode="r"))
    start = 8 + int.from_bytes(raw[:8].tobytes(), "little")
    header = json.loads(raw[8:start].tobytes())
    header.pop("__metadata__", None)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for source_name, entry in header.items():
        name = names.get_name(source_name, try_suffixes=(".weight",))
        if name is None or entry["dtype"] != "BF16":
            raise SystemExit(f"cannot convert {source_name} ({entry['dtype']}): expected a Llama tensor in BF16")
        begin, end = entry["data_offsets"]
        yield Tensor(name, raw[start + begin : start + end].view(np.uint16).reshape(entry["shape"]))


def describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def describe_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(ids, key=ids.__getitem__)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", help="the model's name on Hugging Face")
    parser.add_argument("scratch", type=Path, help="a folder for the download")
    parser.add_argument("output", type=Path, help="the GGUF file to write")
    args = parser.parse_args()

    def download(name: str) -> Path:
        return Path(hf_hub_download(args.repository, name, local_dir=args.scratch))

    config = json.loads(download("config.json").read_bytes())
    tokenizer = json.loads(download("tokenizer.json").read_bytes())
    tensors = list(read_tensors(download("model.safetensors"), config["num_hidden_layers"]))

    writer = gguf.GGUFWriter(args.output, "llama")
    writer.add_name(args.repository)
    describe_model(writer, config)
    describe_tokenizer(writer, config, tokenizer)
    for tensor in tensors:
        tensor.declare(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor in tensors:
        writer.write_tensor_data(tensor.data(config))
    writer.close()


if __name__ == "__main__":
    main()
