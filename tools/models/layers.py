"""The tensors of each kind of layer, scaled so that the logits depend on tokens far back."""

import math
from itertools import pairwise

import numpy as np
from gguf import GGMLQuantizationType as Quant

from tools.models.tokenizer import Vocabulary
from tools.models.weights import RESERVED_CHANNELS, Model, random_rows

BIAS = 2.0  # Channel 0 of every embedding; the other channels have unit variance.
LOGIT_STD = 3.0
LOGIT_PENALTY = 40.0  # Roughly what a suppressed token loses.
ATTENTION_SCORE_STD = 2.0
CONV_KERNEL = 4


def add_embeddings(m: Model, vocabulary: Vocabulary) -> None:
    width = m.shape.width
    shape = (len(vocabulary.tokens), width)
    # Gemma multiplies its embeddings by the square root of the width.
    scale = 1 / math.sqrt(width) if m.shape.arch == "gemma4" else 1.0
    signals = np.zeros((shape[0], RESERVED_CHANNELS))
    responses = np.zeros_like(signals)
    signals[:, 0] = BIAS * scale
    responses[~vocabulary.emitted, 0] = -LOGIT_PENALTY / BIAS
    for channel, (token, successor) in enumerate(pairwise(vocabulary.forced), start=1):
        signals[token, channel] = BIAS * scale
        responses[successor, channel] = 2 * LOGIT_PENALTY / BIAS
    quant = m.editable_quant
    gain = scale * math.sqrt(width)
    m.random("token_embd.weight", shape, gain, quant=quant, first_columns=signals)
    m.norm("output_norm")
    m.random("output.weight", shape, LOGIT_STD, quant=quant, first_columns=responses)


def add_attention(m: Model, blk: str, kv_heads: int, head_dim: int, *, qk_norm: bool, gated: bool = False) -> None:
    inner = m.shape.heads * head_dim
    sharpness = math.sqrt(ATTENTION_SCORE_STD)
    if m.shape.arch == "gemma4":  # It leaves out the usual 1 / sqrt(head_dim).
        sharpness /= head_dim**0.25
    m.project_in(f"{blk}.attn_q", inner * (2 if gated else 1), sharpness)
    m.project_in(f"{blk}.attn_k", kv_heads * head_dim, sharpness)
    m.project_in(f"{blk}.attn_v", kv_heads * head_dim)
    m.project_out(f"{blk}.attn_output", inner, 5.0 if gated else 3.0)
    if qk_norm:
        m.constant(f"{blk}.attn_q_norm.weight", head_dim, sharpness)
        m.constant(f"{blk}.attn_k_norm.weight", head_dim, sharpness)


def add_ffn(m: Model, blk: str, suffix: str = "") -> None:
    m.project_in(f"{blk}.ffn_gate{suffix}", m.shape.ffn)
    m.project_in(f"{blk}.ffn_up{suffix}", m.shape.ffn)
    m.project_out(f"{blk}.ffn_down{suffix}", m.shape.ffn, 1.0)


def add_experts(m: Model, blk: str) -> None:
    s = m.shape
    m.random(f"{blk}.ffn_gate_inp.weight", (s.experts, s.width), quant=Quant.F32)
    m.random(f"{blk}.ffn_gate_exps.weight", (s.experts, s.ffn, s.width))
    m.random(f"{blk}.ffn_up_exps.weight", (s.experts, s.ffn, s.width))
    m.project_out(f"{blk}.ffn_down_exps", s.ffn, 1.0, s.experts)


def add_delta_net(m: Model, blk: str) -> None:
    s = m.shape
    values = s.value_heads * s.state_dim
    channels = 2 * s.key_heads * s.state_dim + values
    per_head = (s.value_heads, s.width)
    m.project_in(f"{blk}.attn_qkv", channels)
    m.project_in(f"{blk}.attn_gate", values)
    m.random(f"{blk}.ssm_conv1d.weight", (channels, CONV_KERNEL), 0.5, quant=Quant.F32)
    # From the first head to the last, the state decays and is overwritten ever more slowly.
    m.exact(f"{blk}.ssm_a", -np.geomspace(3e-2, 1e-5, s.value_heads))
    write_bias = np.linspace(0.0, -5.0, s.value_heads)[:, None] / BIAS
    if s.arch == "qwen3next":  # One matrix: for each key head, the rows of beta and then those of alpha.
        both = np.pad(write_bias.reshape(s.key_heads, 1, -1), ((0, 0), (0, 1), (0, 0))).reshape(-1, 1)
        m.random(f"{blk}.ssm_ba.weight", (len(both), s.width), quant=m.editable_quant, first_columns=both)
    else:
        m.random(f"{blk}.ssm_beta.weight", per_head, quant=m.editable_quant, first_columns=write_bias)
        m.random(f"{blk}.ssm_alpha.weight", per_head)
    m.constant(f"{blk}.ssm_dt.bias", s.value_heads, 0.0)
    m.constant(f"{blk}.ssm_norm.weight", s.state_dim)
    m.project_out(f"{blk}.ssm_out", values, 1.5)


def add_mamba(m: Model, blk: str, step_rank: int) -> None:
    s = m.shape
    inner = 2 * s.width
    m.project_in(f"{blk}.ssm_in", 2 * inner)
    m.random(f"{blk}.ssm_conv1d.weight", (inner, CONV_KERNEL), 0.5, quant=Quant.F32)
    m.constant(f"{blk}.ssm_conv1d.bias", inner, 0.0)
    m.random(f"{blk}.ssm_x.weight", (step_rank + 2 * s.state_dim, inner))
    m.constant(f"{blk}.ssm_dt_norm.weight", step_rank)
    m.constant(f"{blk}.ssm_b_norm.weight", s.state_dim)
    m.constant(f"{blk}.ssm_c_norm.weight", s.state_dim)
    m.random(f"{blk}.ssm_dt.weight", (inner, step_rank))
    m.constant(f"{blk}.ssm_dt.bias", inner, -4.5)
    m.exact(f"{blk}.ssm_a", -np.tile(np.geomspace(4.0, 0.03, s.state_dim), (inner, 1)))
    m.constant(f"{blk}.ssm_d", inner)
    m.project_out(f"{blk}.ssm_out", inner, 1.5)


def add_mtp_input(m: Model, blk: str) -> None:
    """Add the projection of [next token's embedding, hidden state] that feeds the MTP layer."""
    width = m.shape.width
    name = f"{blk}.nextn.eh_proj.weight"
    from_hidden = random_rows(m.rng(name), width, width, 0.1 / math.sqrt(width), Quant.F32)
    from_hidden[:RESERVED_CHANNELS] = 0
    m.exact(name, np.hstack([np.eye(width, dtype=np.float32), from_hidden]), m.editable_quant)
    for norm in ("enorm", "hnorm", "shared_head_norm"):
        m.norm(f"{blk}.nextn.{norm}")
