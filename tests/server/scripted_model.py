"""Rewrites generated models: to say a given text, in reply formats that no trained test model speaks, or to be cut."""

from itertools import pairwise
from pathlib import Path

import gguf
import numpy as np

SCRIPT_FIELDS = {"temperature": 0, "presence_penalty": 2}  # what a request needs for the model to follow its script


def write_scripted_model(source: Path, target: Path, script: list[str | int]) -> None:
    """Writes a model that answers a prompt ending in `script[0]` with the rest of `script`.

    Entries are token ids, or pieces as the vocabulary spells them; unknown pieces become new tokens. `source` must
    have been made with `--mixing 0`, so that its logits depend on the last token alone. A token with two successors
    prefers the first by a little, until the presence penalty has counted that one.
    """
    reader = gguf.GGUFReader(source)
    metadata = metadata_of(reader)
    vocabulary = metadata["tokenizer.ggml.tokens"]
    for piece in script:
        if isinstance(piece, str) and piece not in vocabulary:
            vocabulary.append(piece)
            metadata["tokenizer.ggml.token_type"].append(int(gguf.TokenType.NORMAL))
    tokens = [vocabulary.index(piece) if isinstance(piece, str) else piece for piece in script]

    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    width = tensors["output.weight"].shape[1]
    channels = np.zeros(len(vocabulary), dtype=int)  # each scripted token gets a channel, and the others share 0
    channels[tokens] = range(1, len(tokens) + 1)
    head = np.zeros((len(vocabulary), width), dtype=np.float32)
    for token, successor in dict.fromkeys(pairwise(tokens)):
        earlier_successors = np.count_nonzero(head[:, channels[token]])
        head[successor, channels[token]] = (10 - earlier_successors) / np.sqrt(width)
    tensors["token_embd.weight"] = np.eye(width, dtype=np.float32)[channels]
    tensors["output.weight"] = head

    write_changed(reader, target, metadata, tensors)


def write_without_head(source: Path, target: Path) -> None:
    """Writes an f32 model without its MTP head, which it still declares."""
    reader = gguf.GGUFReader(source)
    head = next(tensor.name for tensor in reader.tensors if ".nextn." in tensor.name).partition("nextn")[0]
    tensors = {tensor.name: tensor.data for tensor in reader.tensors if not tensor.name.startswith(head)}
    write_changed(reader, target, metadata_of(reader), tensors)


def write_in_f32(source: Path, target: Path) -> None:
    """Writes a model with the same weights as 32-bit floats, for which no activations are quantized."""
    reader = gguf.GGUFReader(source)
    tensors = {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in reader.tensors}
    write_changed(reader, target, metadata_of(reader), tensors)


def metadata_of(reader: gguf.GGUFReader) -> dict:
    return {name: field.contents() for name, field in reader.fields.items() if not name.startswith("GGUF.")}


def write_changed(reader: gguf.GGUFReader, target: Path, metadata: dict, tensors: dict) -> None:
    writer = gguf.GGUFWriter(target, metadata.pop("general.architecture"))
    for name, value in metadata.items():
        if name in reader.fields:
            writer.add_key_value(name, value, *reader.fields[name].types)
        elif isinstance(value, int):
            writer.add_uint32(name, value)
        else:
            writer.add_key_value(name, value, gguf.GGUFValueType.get_type(value))
    for name, data in tensors.items():
        writer.add_tensor(name, data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
