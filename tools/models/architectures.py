"""The metadata and the order of layers of each architecture."""

from collections.abc import Callable

import numpy as np
from gguf import GGMLQuantizationType as Quant

from tools.models.layers import (
    CONV_KERNEL,
    add_attention,
    add_delta_net,
    add_experts,
    add_ffn,
    add_mamba,
    add_mtp_input,
)
from tools.models.weights import Model


def build_qwen35(m: Model, mtp: bool) -> None:
    s = m.shape
    m.meta.add_head_count_kv(s.kv_heads)
    m.meta.add_rope_freq_base(1e7)
    m.meta.add_rope_dimension_count(s.head_dim // 4)
    if s.arch != "qwen3next":
        third = s.head_dim // 8 // 3
        m.meta.add_rope_dimension_sections([third + 1, third + 1, third, 0])
    m.meta.add_full_attention_interval(s.full_every)
    m.meta.add_ssm_conv_kernel(CONV_KERNEL)
    m.meta.add_ssm_state_size(s.state_dim)
    m.meta.add_ssm_group_count(s.key_heads)
    m.meta.add_ssm_time_step_rank(s.value_heads)
    m.meta.add_ssm_inner_size(s.value_heads * s.state_dim)
    if s.experts:
        m.meta.add_expert_shared_feed_forward_length(s.ffn)
    for layer in range(s.layers + mtp):
        blk = f"blk.{layer}"
        m.norm(f"{blk}.attn_norm")
        m.norm(f"{blk}.post_attention_norm")
        if s.is_full(layer) or layer == s.layers:
            add_attention(m, blk, s.kv_heads, s.head_dim, qk_norm=True, gated=True)
        else:
            add_delta_net(m, blk)
        if s.experts:
            add_experts(m, blk)
            m.random(f"{blk}.ffn_gate_inp_shexp.weight", (s.width,), quant=Quant.F32)
        add_ffn(m, blk, "_shexp" if s.experts else "")
    if mtp:
        m.meta.add_nextn_predict_layers(1)
        add_mtp_input(m, f"blk.{s.layers}")


def add_gemma4_attention(m: Model) -> None:
    s = m.shape
    full = [s.is_full(layer) for layer in range(s.layers)]
    m.meta.add_head_count_kv([s.kv_heads if f else s.window_kv_heads for f in full])
    m.meta.add_sliding_window_pattern([not f for f in full])
    m.meta.add_key_length_swa(s.window_head_dim)
    m.meta.add_value_length_swa(s.window_head_dim)
    m.meta.add_rope_freq_base(1e6)
    m.meta.add_rope_freq_base_swa(1e4)
    m.meta.add_rope_dimension_count(s.head_dim)
    m.meta.add_rope_dimension_count_swa(s.window_head_dim)
    # Full-attention layers rotate only the first quarter of their dimensions.
    m.exact("rope_freqs.weight", np.where(np.arange(s.head_dim // 2) < s.head_dim // 8, 1, 1e30))


def build_gemma4(m: Model) -> None:
    s = m.shape
    add_gemma4_attention(m)
    m.meta.add_embedding_length_per_layer_input(0)
    m.meta.add_final_logit_softcapping(30.0)
    for layer in range(s.layers):
        blk = f"blk.{layer}"
        m.norm(f"{blk}.attn_norm")
        if s.is_full(layer):
            add_attention(m, blk, s.kv_heads, s.head_dim, qk_norm=True)
        else:
            add_attention(m, blk, s.window_kv_heads, s.window_head_dim, qk_norm=True)
        m.norm(f"{blk}.post_attention_norm", m.branch_gain)
        m.norm(f"{blk}.ffn_norm")
        add_ffn(m, blk)
        m.norm(f"{blk}.post_ffw_norm", 0 if s.mute_gelu else m.branch_gain)


def build_gpt_oss(m: Model) -> None:
    s = m.shape
    m.meta.add_head_count_kv(s.kv_heads)
    m.meta.add_rope_freq_base(1.5e5)
    for layer in range(s.layers):
        blk = f"blk.{layer}"
        m.norm(f"{blk}.attn_norm")
        add_attention(m, blk, s.kv_heads, s.head_dim, qk_norm=False)
        m.constant(f"{blk}.attn_sinks.weight", s.heads)
        m.constant(f"{blk}.attn_output.bias", s.width, 0.0)
        m.norm(f"{blk}.post_attention_norm")
        add_experts(m, blk)
        m.constant(f"{blk}.ffn_gate_inp.bias", s.experts, 0.0)
        m.constant(f"{blk}.ffn_gate_exps.bias", (s.experts, s.ffn), 0.0)
        m.constant(f"{blk}.ffn_up_exps.bias", (s.experts, s.ffn), 0.0)
        m.constant(f"{blk}.ffn_down_exps.bias", (s.experts, s.width), 0.0)


def build_jamba(m: Model) -> None:
    s = m.shape
    step_rank = s.width // 16
    m.meta.add_head_count_kv([s.kv_heads if s.is_full(i) else 0 for i in range(s.layers)])
    m.meta.add_ssm_conv_kernel(CONV_KERNEL)
    m.meta.add_ssm_state_size(s.state_dim)
    m.meta.add_ssm_inner_size(2 * s.width)
    m.meta.add_ssm_time_step_rank(step_rank)
    for layer in range(s.layers):
        blk = f"blk.{layer}"
        m.norm(f"{blk}.attn_norm")
        if s.is_full(layer):
            add_attention(m, blk, s.kv_heads, s.head_dim, qk_norm=False)
        else:
            add_mamba(m, blk, step_rank)
        m.norm(f"{blk}.ffn_norm")
        add_ffn(m, blk)


def add_qwen3_layers(m: Model) -> None:
    s = m.shape
    for layer in range(s.layers):
        blk = f"blk.{layer}"
        m.norm(f"{blk}.attn_norm")
        add_attention(m, blk, s.kv_heads, s.head_dim, qk_norm=True)
        m.norm(f"{blk}.ffn_norm")
        add_ffn(m, blk)


def build_qwen3(m: Model) -> None:
    m.meta.add_head_count_kv(m.shape.kv_heads)
    m.meta.add_rope_freq_base(1e6)
    add_qwen3_layers(m)


def add_sizes(m: Model, blocks: int) -> None:
    s = m.shape
    m.meta.add_block_count(blocks)
    m.meta.add_embedding_length(s.width)
    m.meta.add_feed_forward_length(s.ffn)
    m.meta.add_head_count(s.heads)
    m.meta.add_key_length(s.head_dim)
    m.meta.add_value_length(s.head_dim)
    m.meta.add_layer_norm_rms_eps(1e-6)
    if s.experts:
        m.meta.add_expert_count(s.experts)
        m.meta.add_expert_used_count(s.experts_used)
        m.meta.add_expert_feed_forward_length(s.ffn)
    if s.window:
        m.meta.add_sliding_window(s.window)


def add_layers(m: Model, mtp: bool) -> None:
    add_sizes(m, m.shape.layers + mtp)
    builders: dict[str, Callable[[], None]] = {
        "qwen35": lambda: build_qwen35(m, mtp),
        "qwen35moe": lambda: build_qwen35(m, mtp),
        "qwen3next": lambda: build_qwen35(m, mtp),
        "gemma4": lambda: build_gemma4(m),
        "gpt-oss": lambda: build_gpt_oss(m),
        "jamba": lambda: build_jamba(m),
        "qwen3": lambda: build_qwen3(m),
    }
    builders[m.shape.arch]()
