"""Writes trained weights as a `qwen35` GGUF file."""

import argparse
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from tools.models.train import config
from tools.models.train.vocab import CONTROL_TOKENS, MARKUP_TOKENS, Vocab

Array = NDArray[np.float32]


def tensors(weights: Mapping[str, NDArray[Any]], shape: config.Shape) -> Iterator[tuple[str, Array]]:
    w = {name: array.astype(np.float32) for name, array in weights.items()}
    trunk_norm, draft_norm = (np.full(shape.width, gain, np.float32) for gain in np.exp(w["log_gain"]))
    yield "token_embd.weight", w["embd_own"] + w["embd_stem"][weights["stems"]]
    yield "output_norm.weight", trunk_norm
    for name, array in w.items():
        if name.endswith("ssm_a_log"):
            yield name.removesuffix("_log"), -np.exp(array)
        elif name.startswith("blk."):
            yield name + (".bias" if name.endswith("ssm_dt") else ".weight"), array
    for name in ("eh_proj", "enorm", "hnorm"):
        yield f"blk.{shape.layers}.nextn.{name}.weight", w[name]
    yield f"blk.{shape.layers}.nextn.shared_head_norm.weight", draft_norm


def add_shape(writer: gguf.GGUFWriter, shape: config.Shape) -> None:
    writer.add_block_count(shape.layers + 1)
    writer.add_nextn_predict_layers(1)
    writer.add_full_attention_interval(config.ATTENTION_INTERVAL)
    writer.add_context_length(config.CONTEXT_LENGTH)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.ffn)
    writer.add_layer_norm_rms_eps(config.RMS_EPS)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(config.ATTENTION_HEAD_DIM)
    writer.add_value_length(config.ATTENTION_HEAD_DIM)
    writer.add_rope_dimension_count(config.ROPE_DIM)
    writer.add_rope_dimension_sections([3, 3, 2, 0])
    writer.add_rope_freq_base(config.ROPE_BASE)
    writer.add_ssm_conv_kernel(config.CONV_WIDTH)
    writer.add_ssm_state_size(shape.delta_dim)
    writer.add_ssm_group_count(shape.delta_key_heads)
    writer.add_ssm_time_step_rank(shape.delta_value_heads)
    writer.add_ssm_inner_size(shape.delta_value_width)


def add_vocab(writer: gguf.GGUFWriter, vocab: Vocab) -> None:
    types = dict.fromkeys(CONTROL_TOKENS, gguf.TokenType.CONTROL)
    types |= dict.fromkeys(MARKUP_TOKENS, gguf.TokenType.USER_DEFINED)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen35")
    writer.add_token_list(vocab.tokens)
    writer.add_token_types([types.get(token, gguf.TokenType.NORMAL) for token in vocab.tokens])
    writer.add_token_merges([" ".join(pair) for pair in vocab.merges])
    writer.add_bos_token_id(vocab.ids["<|endoftext|>"])
    writer.add_pad_token_id(vocab.ids["<|endoftext|>"])
    writer.add_eos_token_id(vocab.ids["<|im_end|>"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(Path(__file__).with_name("chat_template.jinja").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=config.SHAPES)
    parser.add_argument("--vocab", type=Path, required=True)
    parser.add_argument("--weights", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--f32", action="store_true", help="write F32 instead of Q8_0")
    args = parser.parse_args()

    shape, q8 = config.SHAPES[args.shape], gguf.GGMLQuantizationType.Q8_0
    writer = gguf.GGUFWriter(args.out, "qwen35")
    writer.add_name(f"{args.shape}-qwen35-mtp")
    writer.add_file_type(gguf.LlamaFileType.ALL_F32 if args.f32 else gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    add_shape(writer, shape)
    add_vocab(writer, Vocab.load(args.vocab))
    for name, array in tensors(np.load(args.weights), shape):
        if args.f32 or array.ndim == 1 or "conv1d" in name:
            writer.add_tensor(name, array)
        else:
            writer.add_tensor(name, gguf.quantize(array, q8), raw_dtype=q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
