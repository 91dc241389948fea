"""Write a seeded, random-weight vision projector (`--mmproj`) for a generated model.

    python -m tools.models.make_projector tiny.gguf -o projector.gguf

It has one layer, and the model's answer changes with the image. Qwen3.5 gets its own kind, whose tokens grow with the
image and share positions (M-RoPE). A model made with `--tile-tokens` gets SmolVLM's, which cuts an image into tiles.
Other models get Gemma 3's, whose 64 tokens all see each other.
"""

import argparse
from pathlib import Path

import gguf
import numpy as np

from tools.models.make_model import TILE_TOKENS

WIDTH = 32
FEED_FORWARD = 64
PATCH = 16
MERGE = 2

Shapes = dict[str, tuple[int, ...]]


def with_biases(layers: Shapes) -> Shapes:
    return {
        **{f"{name}.weight": shape for name, shape in layers.items()},
        **{f"{name}.bias": shape[:1] for name, shape in layers.items()},
    }


def common_tensors(image: int) -> Shapes:
    layers: Shapes = {
        "v.patch_embd": (WIDTH, 3, PATCH, PATCH),
        "v.blk.0.ln1": (WIDTH,),
        "v.blk.0.attn_out": (WIDTH, WIDTH),
        "v.blk.0.ln2": (WIDTH,),
        "v.blk.0.ffn_up": (FEED_FORWARD, WIDTH),
        "v.blk.0.ffn_down": (WIDTH, FEED_FORWARD),
        "v.post_ln": (WIDTH,),
    }
    return {**with_biases(layers), "v.position_embd.weight": ((image // PATCH) ** 2, WIDTH)}


def describe_qwen(writer: gguf.GGUFWriter, model_width: int) -> Shapes:
    writer.add_clip_projector_type("qwen3vl_merger")
    writer.add_vision_image_size(64)
    writer.add_vision_spatial_merge_size(MERGE)
    merged = WIDTH * MERGE * MERGE
    own = with_biases({"v.blk.0.attn_qkv": (3 * WIDTH, WIDTH), "mm.0": (merged, merged), "mm.2": (model_width, merged)})
    return {**common_tensors(64), **own, "v.patch_embd.weight.1": (WIDTH, 3, PATCH, PATCH)}


def describe_gemma(writer: gguf.GGUFWriter, model_width: int) -> Shapes:
    writer.add_clip_projector_type("gemma3")
    writer.add_vision_image_size(256)
    writer.add_vision_projector_scale_factor(MERGE)
    return {
        **common_tensors(256),
        **with_biases({f"v.blk.0.attn_{part}": (WIDTH, WIDTH) for part in "qkv"}),
        "mm.soft_emb_norm.weight": (WIDTH,),
        "mm.input_projection.weight": (WIDTH, model_width),
    }


def describe_smolvlm(writer: gguf.GGUFWriter, model_width: int) -> Shapes:
    writer.add_clip_projector_type("idefics3")
    writer.add_vision_image_size(128)
    writer.add_vision_preproc_image_size(256)
    writer.add_vision_projector_scale_factor(MERGE)
    return {
        **common_tensors(128),
        **with_biases({f"v.blk.0.attn_{part}": (WIDTH, WIDTH) for part in "qkv"}),
        "mm.model.fc.weight": (model_width, WIDTH * MERGE * MERGE),
    }


def write_projector(model: Path, output: Path, seed: int = 0) -> None:
    fields = gguf.GGUFReader(model).fields
    arch = fields["general.architecture"].contents()
    model_width = int(fields[f"{arch}.embedding_length"].contents())

    writer = gguf.GGUFWriter(output, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_vision_projection_dim(model_width)
    writer.add_vision_patch_size(PATCH)
    writer.add_vision_embedding_length(WIDTH)
    writer.add_vision_feed_forward_length(FEED_FORWARD)
    writer.add_vision_block_count(1)
    writer.add_vision_head_count(2)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_use_gelu(True)
    random = np.random.default_rng(seed)
    describe = describe_qwen if arch.startswith("qwen35") else describe_gemma
    if TILE_TOKENS[0] in fields["tokenizer.ggml.tokens"].contents():
        describe = describe_smolvlm
    for name, shape in describe(writer, model_width).items():
        # With small norms, the biases would drown the image.
        mean = 1 if len(shape) == 1 and name.endswith("weight") else 0
        writer.add_tensor(name, (mean + random.standard_normal(shape) * 0.1).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="the language model's GGUF file")
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    write_projector(args.model, args.output)


if __name__ == "__main__":
    main()
