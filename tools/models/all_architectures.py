"""Give a vocabulary to the tiny models that the engine's test-llama-archs writes, one for each architecture.

Tokens 3 to 258 are bytes and 259 to 383 are words, so send prompts as ids. scripts/test-models runs both steps.
"""

import argparse
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from tools.models.gguf_file import gguf_file

RAW_VOCABULARY, VOCABULARY = 128, 384
CONTEXT = 16384
OVERRIDES = {"vocab_size": VOCABULARY, "context_length": CONTEXT}
# The tensors that have a row for each token, by their whole name and by a part of it.
ROW_PER_TOKEN = ("token_embd.weight", "output.weight", "output.bias")
ROW_PER_TOKEN_PARTS = ("tid2eid", "nextn.embed_tokens", "shared_head_head")


def copy_metadata(reader: gguf.GGUFReader, writer: gguf.GGUFWriter) -> None:
    for key, field in reader.fields.items():
        value = OVERRIDES.get(key.partition(".")[2], field.contents())
        if key != "general.architecture" and not key.startswith(("GGUF.", "tokenizer.")) and value != []:
            writer.add_key_value(key, value, *field.types[:2])


def add_vocabulary(writer: gguf.GGUFWriter) -> None:
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    kinds = [gguf.TokenType.UNKNOWN, *[gguf.TokenType.CONTROL] * 2, *[gguf.TokenType.BYTE] * 256]
    words = [f"t{index}" for index in range(len(tokens), VOCABULARY)]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens + words)
    writer.add_token_types(kinds + [gguf.TokenType.NORMAL] * len(words))
    writer.add_token_scores([0.0] * VOCABULARY)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_add_bos_token(False)


def with_rows_for_new_tokens(data: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """Integer rows are indices of experts, so they are repeated. Other rows are weights, so they are drawn."""
    shape = (VOCABULARY - RAW_VOCABULARY, *data.shape[1:])
    rows = np.resize(data, shape) if data.dtype.kind == "i" else 0.1 * rng.standard_normal(shape)
    return np.concatenate([data, rows.astype(data.dtype)])


def copy_tensors(reader: gguf.GGUFReader, writer: gguf.GGUFWriter) -> None:
    rng = np.random.default_rng(1)
    for tensor in reader.tensors:
        data = np.array(tensor.data)
        per_token = tensor.name in ROW_PER_TOKEN or any(part in tensor.name for part in ROW_PER_TOKEN_PARTS)
        if per_token and len(data) == RAW_VOCABULARY:
            data = with_rows_for_new_tokens(data, rng)
        if tensor.name == "position_embd.weight":
            data = np.resize(data, (CONTEXT, *data.shape[1:]))
        if "norm" in tensor.name and tensor.name.endswith(".weight"):
            data += 1  # With norms near zero, the context would not reach the logits.
        writer.add_tensor(tensor.name, data)


def convert(source: Path, target: Path) -> None:
    reader = gguf.GGUFReader(source)
    with gguf_file(target, reader.fields["general.architecture"].contents()) as writer:
        copy_metadata(reader, writer)
        add_vocabulary(writer)
        copy_tensors(reader, writer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raw", type=Path, metavar="RAW", help="the folder that test-llama-archs --out filled")
    parser.add_argument("out", type=Path, metavar="OUT", help="the folder for the converted models")
    args = parser.parse_args()
    sources = sorted(args.raw.glob("*.gguf"))
    if not sources:
        parser.error(f"{args.raw} holds no GGUF file")
    for source in sources:
        convert(source, args.out / source.name)


if __name__ == "__main__":
    main()
