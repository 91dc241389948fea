"""Pad a small dense `qwen35` model with weights that have no effect, so that it runs like a larger one.

    python -m tools.models.inflate tools/models/pico.gguf pico-500m.gguf

The residual stream becomes several copies of itself, which leaves its RMS unchanged: matrices
that write to it repeat their rows, and those that read it get zero columns. The feed-forward
layers get zero neurons. The KV cache and the recurrent state keep their size.
"""

import argparse
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]  # As stored: all-zero bytes are zero weights, quantized or not.

NORMS = {"attn_norm", "post_attention_norm", "output_norm", "enorm", "hnorm", "shared_head_norm"}
READERS = {"attn_q", "attn_k", "attn_v", "attn_qkv", "attn_gate", "ssm_alpha", "ssm_beta", "output"}
WRITERS = {"attn_output", "ssm_out"}


def pad(matrix: Array, rows: int = 1, columns: int = 1) -> Array:
    """Make a matrix `rows` times as tall and `columns` times as wide, with zeros."""
    height, width = matrix.shape
    return np.pad(matrix, ((0, height * (rows - 1)), (0, width * (columns - 1))))


def inflate(name: str, data: Array, copies: int, ffn_factor: int) -> Array:
    kind = name.removesuffix(".weight").rpartition(".")[2]
    if kind in NORMS or kind == "token_embd":
        return np.tile(data, copies)
    if kind in READERS:
        return pad(data, columns=copies)
    if kind in WRITERS:
        return np.tile(data, (copies, 1))
    if kind in ("ffn_gate", "ffn_up"):
        return pad(data, rows=ffn_factor, columns=copies)
    if kind == "ffn_down":
        return np.tile(pad(data, columns=ffn_factor), (copies, 1))
    if kind == "eh_proj":  # Reads the embedding and the hidden state side by side.
        halves = [pad(half, columns=copies) for half in np.hsplit(data, 2)]
        return np.tile(np.hstack(halves), (copies, 1))
    return data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--copies", type=int, default=16, help="factor on the model's width")
    parser.add_argument("--ffn-factor", type=int, default=16, help="factor on the FFN's width")
    args = parser.parse_args()
    if min(args.copies, args.ffn_factor) < 1:
        parser.error("the factors must be positive")
    if args.output.exists() and args.output.samefile(args.source):
        parser.error("the output would overwrite the source")

    reader = gguf.GGUFReader(args.source)
    if reader.fields["general.architecture"].contents() != "qwen35":
        parser.error(f"{args.source} is not a qwen35 model")
    writer = gguf.GGUFWriter(args.output, "qwen35")
    factors = {
        "qwen35.embedding_length": args.copies,
        "qwen35.feed_forward_length": args.ffn_factor,
    }
    for key, field in reader.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            value = field.contents() * factors[key] if key in factors else field.contents()
            writer.add_key_value(key, value, *field.types)

    tensors = {tensor.name: tensor for tensor in reader.tensors}
    tensors.setdefault("output.weight", tensors["token_embd.weight"])  # They can't stay tied.
    for name, tensor in tensors.items():
        data = inflate(name, tensor.data, args.copies, args.ffn_factor)
        writer.add_tensor_info(name, data.shape, data.dtype, data.nbytes, tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for name, tensor in tensors.items():
        writer.write_tensor_data(inflate(name, tensor.data, args.copies, args.ffn_factor))
    writer.close()
    print(f"{args.output}: {args.output.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
