"""Add an MTP head to one of the tiny models that all_architectures writes.

    python -m tools.models.add_head build/models/architectures/glm4moe-moe.gguf -o glm4moe-mtp.gguf

The head's layer is a copy of one of the model's own, with the changes that its architecture asks for.
"""

import argparse
import math
import re
from collections.abc import Callable
from pathlib import Path

import gguf
import numpy as np

from tools.models.gguf_file import copy_fields, gguf_file
from tools.models.weights import Array, random_rows

Tensors = dict[str, Array]

# The layer that the head copies is the last, unless that one lacks attention.
COPIED_LAYER = {"bailingmoe3": 0, "nemotron_h_moe": 0}
EXPERTS, EXPERT_SIZE = 2, 32
F32 = gguf.GGMLQuantizationType.F32


def random_matrix(*shape: int) -> Array:
    return random_rows(np.random.default_rng(shape), math.prod(shape[:-1]), shape[-1], shape[-1] ** -0.5, F32).reshape(
        shape
    )


def named(tensors: Tensors, pattern: str) -> Tensors:
    """The tensors whose names start with the pattern. If it has a group, they are renamed to that."""
    matches = ((re.match(pattern, name), data) for name, data in tensors.items())
    return {match[1] if match.re.groups else match.string: data for match, data in matches if match}


def adapt_bailing(head: Tensors, model: Tensors, _: gguf.GGUFWriter) -> Tensors:
    experts = named(model, r"blk\.1\.((?:ffn_|exp_probs).*)")
    last_norm = {"layer_output_norm.weight": head["nextn.shared_head_norm.weight"]}
    return named(head, r"(?!ffn_|nextn.shared)") | experts | last_norm


def adapt_glm4(head: Tensors, _: Tensors, writer: gguf.GGUFWriter) -> Tensors:
    writer.add_rope_dimension_sections([0] * 4)  # The engine aborts on the head of a model with M-RoPE.
    return head


def adapt_mimo(head: Tensors, *_: object) -> Tensors:
    fused = np.concatenate([head[f"attn_{part}.weight"] for part in "qkv"])
    return named(head, r"(?!attn_[qkv]\.)") | {"attn_qkv.weight": fused}


def adapt_nemotron(head: Tensors, model: Tensors, writer: gguf.GGUFWriter) -> Tensors:
    """The head has experts. The model's last layer must then have them too, in place of its dense weights."""
    norm = head["attn_norm.weight"]
    for name in named(model, r"blk\.2\.ffn_"):
        del model[name]
    model |= {f"blk.2.{name}": data for name, data in nemotron_experts(len(norm)).items()}
    writer.add_expert_count(EXPERTS)
    writer.add_expert_used_count(EXPERTS)
    writer.add_expert_feed_forward_length(EXPERT_SIZE)
    writer.add_expert_shared_feed_forward_length(EXPERT_SIZE)
    return head | {"post_attention_norm.weight": norm} | nemotron_experts(len(norm))


def nemotron_experts(width: int) -> Tensors:
    return {
        "ffn_gate_inp.weight": random_matrix(EXPERTS, width),
        "exp_probs_b.bias": np.zeros(EXPERTS, np.float32),
        "ffn_up_exps.weight": random_matrix(EXPERTS, EXPERT_SIZE, width),
        "ffn_down_exps.weight": random_matrix(EXPERTS, width, EXPERT_SIZE),
        "ffn_up_shexp.weight": random_matrix(EXPERT_SIZE, width),
        "ffn_down_shexp.weight": random_matrix(width, EXPERT_SIZE),
    }


ADAPTERS: dict[str, Callable[[Tensors, Tensors, gguf.GGUFWriter], Tensors]] = {
    "bailingmoe3": adapt_bailing,
    "glm4moe": adapt_glm4,
    "mimo2": adapt_mimo,
    "nemotron_h_moe": adapt_nemotron,
}


def usual_head(model: Tensors, layer: int) -> Tensors:
    width = model["token_embd.weight"].shape[1]
    norms = {f"nextn.{name}.weight": np.ones(width, np.float32) for name in ("enorm", "hnorm", "shared_head_norm")}
    return named(model, rf"blk\.{layer}\.(.*)") | norms | {"nextn.eh_proj.weight": random_matrix(width, 2 * width)}


def add_head(source: Path, target: Path) -> Path:
    reader = gguf.GGUFReader(source)
    arch = reader.fields["general.architecture"].contents()
    layers = reader.fields[f"{arch}.block_count"].contents()
    copied = COPIED_LAYER.get(arch, layers - 1)
    model: Tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    with gguf_file(target, arch) as writer:
        head = usual_head(model, copied)
        if arch in ADAPTERS:
            head = ADAPTERS[arch](head, model, writer)
        writer.add_block_count(layers + 1)
        writer.add_nextn_predict_layers(1)
        for key, field in reader.fields.items():
            if key.startswith(arch) and isinstance(values := field.contents(), list) and len(values) == layers:
                writer.add_key_value(key, [*values, values[copied]], *field.types[:2])
        copy_fields(reader, writer)
        for name, data in (model | {f"blk.{layers}.{name}": data for name, data in head.items()}).items():
            writer.add_tensor(name, data)
    return target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    args = parser.parse_args()
    add_head(args.model, args.output)


if __name__ == "__main__":
    main()
