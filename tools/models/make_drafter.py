"""Write a seeded, random-weight drafter for a tiny f32 model from make_model.

    python -m tools.models.make_drafter tiny.gguf --kind dflash -o dflash-tiny.gguf

Its drafts depend on the model's hidden states far back, and keep to the tokens that the model generates. They are right
only by chance, which is often if the model was made with `--emit few`. The `mtp` kind is the head of a model that was
made with `--mtp`, in a file of its own.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from tools.models.architectures import add_gemma4_attention, add_qwen3_layers, add_sizes
from tools.models.gguf_file import copy_fields, gguf_file
from tools.models.layers import LOGIT_STD, add_ffn
from tools.models.shapes import TINY_SHAPES, Shape
from tools.models.weights import RESERVED_CHANNELS, Model, Tensor

KINDS = ("mtp", "assistant", "dflash", "dflash2", "dspark", "dspark-reduced")
BLOCK = 8
RANK = 16  # Of DSpark's Markov head and of DFlash 2's selector.
CANDIDATES = 4
CONV_KERNEL, CONV_GROUP = 2, 16


class Target:
    """The model that is drafted for."""

    def __init__(self, path: Path) -> None:
        self.reader = gguf.GGUFReader(path)
        self.arch: str = self.reader.fields["general.architecture"].contents()
        self.tensors = {tensor.name: tensor.data for tensor in self.reader.tensors}
        self.vocab, self.width = self.tensors["output.weight"].shape
        self.layers: int = self.value("block_count") - (self.value("nextn_predict_layers") or 0)

    def value(self, name: str) -> Any:
        field = self.reader.fields.get(f"{self.arch}.{name}")
        return field and field.contents()


def write_mtp(target: Target, path: Path) -> None:
    with gguf_file(path, target.arch) as writer:
        copy_fields(target.reader, writer)
        for name, data in target.tensors.items():
            if not name.startswith("blk.") or name.startswith(f"blk.{target.layers}."):
                writer.add_tensor(name, data)


def begin(target: Target, path: Path, shape: Shape, seed: int) -> Model:
    m = Model(path, shape, gguf.GGMLQuantizationType.F32, seed + 2, mixing=4.0)
    copy_fields(target.reader, m.meta, "tokenizer.")
    m.meta.add_context_length(target.value("context_length"))
    add_sizes(m, shape.layers)
    m.norm("output_norm")
    return m


def build_assistant(target: Target, path: Path, seed: int) -> Model:
    """It has one layer of each of the model's kinds, without keys and values. It must not be as wide as the model."""
    s = replace(TINY_SHAPES["gemma4"], arch="gemma4-assistant", layers=2, full_every=2, width=target.width + 32)
    m = begin(target, path, replace(s, window=target.value("attention.sliding_window")), seed)
    add_gemma4_attention(m)
    m.meta.add_uint32(f"{s.arch}.embedding_length_out", target.width)
    m.meta.add_nextn_predict_layers(s.layers)
    m.exact("token_embd.weight", np.pad(target.tensors["output.weight"], ((0, 0), (0, s.width - target.width))))
    # The token's embedding passes through, and with it the bias that suppresses tokens.
    from_hidden = m.rng("from_hidden").standard_normal((s.width, target.width)) / np.sqrt(target.width)
    from_hidden[:RESERVED_CHANNELS] = 0
    m.exact("nextn.pre_projection.weight", np.hstack([np.eye(s.width, target.width), from_hidden]))
    m.random("nextn.post_projection.weight", (target.width, s.width))
    for layer, head_dim in enumerate((s.window_head_dim, s.head_dim)):
        blk = f"blk.{layer}"
        m.project_in(f"{blk}.attn_q", s.heads * head_dim)
        m.constant(f"{blk}.attn_q_norm.weight", head_dim, 0.5)
        m.project_out(f"{blk}.attn_output", s.heads * head_dim, 1.0)
        m.constant(f"{blk}.layer_output_scale.weight", 1)
        add_ffn(m, blk)
        for norm in ("attn_norm", "post_attention_norm", "ffn_norm"):
            m.norm(f"{blk}.{norm}")
        m.norm(f"{blk}.post_ffw_norm", 0)  # As with make_model's --mute-gelu.
    return m


def build_dflash(target: Target, path: Path, seed: int, window: int) -> Model:
    """It borrows the model's embeddings and output layer. With a window, its first layer slides."""
    s = Shape("dflash", layers=2, width=target.width, ffn=64, heads=2, kv_heads=1, window=window)
    m = begin(target, path, s, seed)
    read = [1, target.layers - 1]
    m.meta.add_array("dflash.target_layers", read)
    m.meta.add_uint32("dflash.block_size", BLOCK)
    m.meta.add_mask_token_id(target.vocab - 1)
    m.meta.add_head_count_kv(s.kv_heads)
    m.meta.add_rope_freq_base(100.0)  # With so low a base, each position attends to other tokens.
    if target.value("rope.dimension_sections"):
        m.meta.add_rope_dimension_sections([s.head_dim // 2, 0, 0, 0])
    if target.arch == "gemma4":
        m.meta.add_embedding_scale(np.sqrt(target.width))
    if window:
        m.meta.add_sliding_window_pattern([True, False])
    m.random("fc.weight", (s.width, len(read) * s.width), spare_reserved=True)
    m.norm("enc.output_norm")
    add_qwen3_layers(m)
    return m


def add_selector(m: Model, vocab: int) -> None:
    """Makes it DFlash 2, which convolves along the block, and scores each token after each that may precede it."""
    sizes = {"selector_rank": RANK, "selector_top_k": CANDIDATES}
    for name, value in (sizes | {"conv_kernel_size": CONV_KERNEL, "conv_group_size": CONV_GROUP}).items():
        m.meta.add_uint32(f"dflash.{name}", value)
    m.random("selector_predecessor.weight", (vocab, RANK), LOGIT_STD)
    m.random("selector_successor.weight", (vocab, RANK), LOGIT_STD)
    m.project_in("selector_hidden", RANK)
    for layer in range(m.shape.layers):
        for part in ("attn", "ffn"):
            m.constant(f"blk.{layer}.{part}_conv_base", (2, CONV_KERNEL, m.shape.width), 1 / CONV_KERNEL)
            m.project_in(f"blk.{layer}.{part}_conv_proj", 2 * CONV_KERNEL * m.shape.width // CONV_GROUP, 0.2)


def add_markov_head(m: Model, vocab: int, drafted: int) -> None:
    """Makes it DSpark, which biases each row of a block by the token that the row before has drafted."""
    m.random("markov_w1.weight", (vocab, RANK), np.sqrt(RANK))
    m.random("markov_w2.weight", (drafted, RANK), LOGIT_STD)


def add_own_vocabulary(m: Model, target: Target) -> int:
    """Gives it embeddings and an output layer for a part of the tokens, and returns their number.

    It also gets the other options that such files may have: causal blocks, and a first token that drafts nothing.
    """
    output = target.tensors["output.weight"]
    drafted = np.flatnonzero(output[:, 0] == 0)  # The model suppresses the others.
    m.exact("token_embd.weight", target.tensors["token_embd.weight"])
    m.exact("output.weight", output[drafted])
    m.tensors.append(Tensor("d2t", drafted.shape, gguf.GGMLQuantizationType.I64, lambda: iter([drafted.astype("i8")])))
    m.meta.add_bool("dflash.attention.causal", True)
    m.meta.add_bool("dflash.sample_from_anchor", False)
    return len(drafted)


def write_drafter(model: Path, kind: str, path: Path, window: int = 0, seed: int = 0) -> Path:
    target = Target(model)
    if kind == "mtp":
        write_mtp(target, path)
        return path
    m = build_assistant(target, path, seed) if kind == "assistant" else build_dflash(target, path, seed, window)
    if kind == "dflash2":
        add_selector(m, target.vocab)
    if kind == "dspark":
        add_markov_head(m, target.vocab, target.vocab)
    if kind == "dspark-reduced":
        add_markov_head(m, target.vocab, add_own_vocabulary(m, target))
    m.write()
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("--kind", choices=KINDS, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    parser.add_argument("--window", type=int, default=0, help="give a DFlash or DSpark drafter a sliding window")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    write_drafter(args.model, args.kind, args.output, args.window, args.seed)


if __name__ == "__main__":
    main()
