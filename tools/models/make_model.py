"""Write a seeded, random-weight GGUF model that llama.cpp can load and run.

    python -m tools.models.make_model --arch qwen35 --mtp --chat-template qwen.jinja -o tiny.gguf
    python -m tools.models.make_model --shape Qwen3.5-27B --type q4_k -o big.gguf

The `tiny` shapes are for correctness tests, the named ones for speed measurements.
The weights are random, but arranged so that the models are useful to test a cache:

* Attention is peaked and some recurrent heads forget slowly, so the logits depend on
  tokens far back in the context.
* Channel 0 of the residual stream is a positive constant that no layer writes to. It
  serves as a bias, with which the output head suppresses every token that is not meant
  to be generated. By default what is left is " word" tokens, so generated text is
  printable ASCII, never ends by itself, and tokenizes back to the same tokens.
* Channels 1 to 3 are kept free in the same way, to force one token after another. With
  them gpt-oss opens its reply with the header that chat parsers insist on.
* The MTP layer mostly passes the token embedding through, so some of its drafts are
  accepted and some are rejected.

Each tensor is seeded by its name: adding `--mtp` leaves the main model unchanged.
Needs only numpy and gguf. Tensors are streamed, so memory use is small for any shape.
"""

import argparse
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import gguf
from gguf import GGMLQuantizationType as Quant

from tools.models.architectures import add_layers
from tools.models.layers import add_embeddings
from tools.models.shapes import REAL_SHAPES, TINY_SHAPES, Shape
from tools.models.tokenizer import EMITTED, FAMILIES, add_tokenizer, build_vocabulary
from tools.models.weights import Model

INFILL_TOKENS = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"]
TILE_TOKENS = ["<fake_token_around_image>", "<global-img>"]
WEIGHT_TYPES = {
    "f32": (Quant.F32, gguf.LlamaFileType.ALL_F32),
    "q8_0": (Quant.Q8_0, gguf.LlamaFileType.MOSTLY_Q8_0),
    "q4_0": (Quant.Q4_0, gguf.LlamaFileType.MOSTLY_Q4_0),
    "q4_k": (Quant.Q4_K, gguf.LlamaFileType.MOSTLY_Q4_K_S),
}
# The experts' types in published files of these names.
MIXES = {
    "UD-IQ4_XS": {"ffn_(gate|up)_exps": Quant.IQ3_S, "ffn_down_exps": Quant.IQ4_XS},
    "UD-Q4_K_XL": {"ffn_(gate|up)_exps": Quant.Q4_K, "ffn_down_exps": Quant.Q5_K},
    "UD-Q3_K_XL": {"ffn_(gate|up)_exps": Quant.IQ3_XXS, "ffn_down_exps": Quant.IQ4_XS},
    "MXFP4": {"_exps": Quant.MXFP4},
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="FILE")
    add("--arch", choices=list(TINY_SHAPES), help="default: the named shape's, else qwen35")
    add("--shape", choices=["tiny", *REAL_SHAPES], default="tiny")
    add("--type", choices=list(WEIGHT_TYPES), help="default: f32 if tiny, else q8_0")
    add("--mix", choices=list(MIXES), help="give the experts the types of such a published file")
    add("--mtp", action="store_true", help="add an MTP layer (qwen35, qwen35moe and qwen3next)")
    add("--window", type=int, help="sliding window (gemma4 and gpt-oss; 128 if tiny)")
    add("--wide", action="store_true", help="make a tiny shape wide enough for K-quants and reprise's matmuls")
    add("--chat-template", type=Path, metavar="FILE", help="Jinja template to embed (default: the family's own)")
    add("--context", type=int, default=131072, help="training context length to declare")
    add("--layers", type=int, help="fewer than the shape has")
    add("--no-weights", action="store_true", help="leave the weights zero, for `reprise plan`")
    add("--seed", type=int, default=0)
    add(
        "--mixing",
        type=float,
        default=0.5,
        help="size of the layers' output relative to the embedding: more gives context more "
        "weight, less gets more MTP drafts accepted (default: %(default)s)",
    )
    add(
        "--emit",
        choices=list(EMITTED),
        default="words",
        help="generate only ' word' tokens (default), only six of them, or any printable ASCII token",
    )
    add("--infill-tokens", type=int, choices=[3, 5], default=0, help="for a gap; 5 adds those for other files")
    add("--tile-tokens", action="store_true", help="add the tokens that SmolVLM's kind of projector puts around tiles")
    add("--allow-eos", action="store_true", help="make end-of-turn as likely as any word")
    add(
        "--mute-gelu",
        action="store_true",
        help="zero the output of gemma4's feed-forward layers, which hold no state. The engine's GELU rounds to f16, "
        "which turns the last-bit noise of another order of cells into errors of up to 1e-3",
    )
    return parser


def main(tiny_shapes: Mapping[str, Shape] = TINY_SHAPES) -> None:
    parser = make_parser()
    args = parser.parse_args()
    tiny = args.shape == "tiny"
    shape = tiny_shapes[args.arch or "qwen35"] if tiny else REAL_SHAPES[args.shape]
    if args.arch not in (None, shape.arch):
        parser.error(f"{args.shape} is a {shape.arch} shape")
    if args.mtp and shape.arch not in ("qwen35", "qwen35moe", "qwen3next"):
        parser.error(f"{shape.arch} has no MTP layer")
    if args.window is not None:
        if not shape.window or args.window < 1:
            parser.error("--window needs a positive size and a sliding-window architecture")
        shape = replace(shape, window=args.window)
    if args.wide and tiny:
        shape = replace(shape, width=256, ffn=256, heads=256 // shape.head_dim)
    shape = replace(shape, mute_gelu=args.mute_gelu, layers=args.layers or shape.layers)

    quant, file_type = WEIGHT_TYPES[args.type or ("f32" if tiny else "q8_0")]
    family = FAMILIES[shape.arch]
    added = INFILL_TOKENS[: args.infill_tokens] + (TILE_TOKENS if args.tile_tokens else [])
    family = replace(family, control=" ".join([family.control, *added]))
    vocabulary = build_vocabulary(family, shape.vocab, args.emit, args.allow_eos)

    model = Model(args.output, shape, quant, args.seed, args.mixing)
    model.mix = MIXES.get(args.mix, {})
    model.meta.add_name(f"random-tiny-{shape.arch}" if tiny else f"random-{args.shape}")
    model.meta.add_file_type(file_type)
    model.meta.add_quantization_version(gguf.GGML_QUANT_VERSION)
    model.meta.add_context_length(args.context)
    model.meta.add_chat_template((args.chat_template or family.template).read_text(encoding="utf-8"))
    add_tokenizer(model.meta, family, vocabulary)
    add_embeddings(model, vocabulary)
    add_layers(model, args.mtp)
    model.write(has_weights=not args.no_weights)
    print(f"{args.output}: {args.output.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
