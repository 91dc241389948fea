"""Write a seeded, random LoRA adapter or control vector for a GGUF model."""

import argparse
from pathlib import Path

import gguf
import numpy as np

from tools.models.weights import RESERVED_CHANNELS, Array

RANK = 4
ADAPTED = ("attn_k.weight", "attn_v.weight", "attn_qkv.weight", "ffn_up.weight")


def write_lora(model: Path, output: Path, seed: int = 0) -> None:
    """Changes the keys, values and feed-forward inputs of every layer but an MTP head's."""
    reader, rng = gguf.GGUFReader(model), np.random.default_rng(seed)
    heads = tuple(tensor.name.partition("nextn")[0] for tensor in reader.tensors if ".nextn." in tensor.name)
    writer = gguf.GGUFWriter(output, architecture_of(reader))
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", RANK)
    tensors: dict[str, Array] = {}
    for tensor in reader.tensors:
        if tensor.name.endswith(ADAPTED) and not tensor.name.startswith(heads):
            inputs, outputs = map(int, tensor.shape)
            tensors[f"{tensor.name}.lora_a"] = rng.normal(0, inputs**-0.5, (RANK, inputs))
            tensors[f"{tensor.name}.lora_b"] = rng.normal(0, 0.1, (outputs, RANK))
    write(writer, tensors)


def write_control_vector(model: Path, output: Path, seed: int = 0) -> None:
    """Has a direction for layers 1 and 2."""
    reader = gguf.GGUFReader(model)
    width = reader.fields[f"{architecture_of(reader)}.embedding_length"].contents()
    directions = np.random.default_rng(seed).normal(0, 0.2, (2, width))
    directions[:, :RESERVED_CHANNELS] = 0
    write(gguf.GGUFWriter(output, "controlvector"), {f"direction.{i}": row for i, row in enumerate(directions, 1)})


def architecture_of(reader: gguf.GGUFReader) -> str:
    return str(reader.fields["general.architecture"].contents())


def write(writer: gguf.GGUFWriter, tensors: dict[str, Array]) -> None:
    for name, values in tensors.items():
        writer.add_tensor(name, values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    kinds = {"lora": write_lora, "control-vector": write_control_vector}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=list(kinds))
    parser.add_argument("model", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    kinds[args.kind](args.model, args.output, args.seed)


if __name__ == "__main__":
    main()
