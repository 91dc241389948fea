"""llama.cpp's `qwen35` architecture with one MTP layer, in PyTorch.

Activations are flat, [tokens, width], whatever the row length, so that each compiled region
is compiled once. Only attention and the scan over chunks see the rows.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tools.models.train.config import (
    ATTENTION_HEAD_DIM,
    ATTENTION_INTERVAL,
    CONV_WIDTH,
    RMS_EPS,
    ROPE_BASE,
    ROPE_DIM,
    Shape,
)
from tools.models.train.delta_rule import Chunks, ChunkStates, solve_chunks

compiled = torch.compile(dynamic=False, fullgraph=True)


class Layout(NamedTuple):
    """Where each token of a flat batch lies."""

    row_length: int
    column: Tensor
    cos: Tensor
    sin: Tensor


def make_layout(positions: Tensor, row_length: int) -> Layout:
    exponents = torch.arange(0, ROPE_DIM, 2, device=positions.device) / ROPE_DIM
    angles = positions[:, None, None].float() * torch.exp(-math.log(ROPE_BASE) * exponents)
    column = torch.arange(len(positions), device=positions.device) % row_length
    return Layout(row_length, column, angles.cos(), angles.sin())


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    x = x.float()
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + RMS_EPS) * weight


def linear(x: Tensor, weight: Tensor) -> Tensor:
    dtype = torch.bfloat16 if x.is_cuda else torch.float32
    return F.linear(x.to(dtype), weight.to(dtype))


def delay(x: Tensor, by: int, column: Tensor) -> Tensor:
    """Each token gets the value from `by` tokens earlier in its row, or zero."""
    return F.pad(x, (0, 0, by, 0))[: len(x)] * (column >= by)[:, None]


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b, rest = x.split([ROPE_DIM // 2, ROPE_DIM // 2, ATTENTION_HEAD_DIM - ROPE_DIM], -1)
    return torch.cat([a * cos - b * sin, a * sin + b * cos, rest], -1)


def matrix(rows: int, cols: int, gain: float = 1.0) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, cols) * gain / math.sqrt(cols))


def ones(size: int, value: float = 1.0) -> nn.Parameter:
    return nn.Parameter(torch.full((size,), value))


class Block(nn.Module):
    """What both kinds of layer have. Parameters carry their GGUF names."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.attn_norm = ones(shape.width)
        self.post_attention_norm = ones(shape.width)
        self.ffn_gate = matrix(shape.ffn, shape.width)
        self.ffn_up = matrix(shape.ffn, shape.width)
        self.ffn_down = matrix(shape.width, shape.ffn, 0.1)

    def feed_forward(self, x: Tensor) -> Tensor:
        h = rms_norm(x, self.post_attention_norm)
        gate, up = linear(h, torch.cat([self.ffn_gate, self.ffn_up])).chunk(2, -1)
        return x + linear(F.silu(gate) * up, self.ffn_down)


class DeltaBlock(Block):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        heads = shape.delta_value_heads
        self.attn_qkv = matrix(shape.conv_channels, shape.width)
        self.attn_gate = matrix(shape.delta_value_width, shape.width)
        self.ssm_conv1d = matrix(shape.conv_channels, CONV_WIDTH)
        self.ssm_alpha = matrix(heads, shape.width, 0.1)
        self.ssm_beta = matrix(heads, shape.width, 0.1)
        self.ssm_dt = nn.Parameter(torch.linspace(-7.0, 0.0, heads))  # memories of 1000 to 1 tokens
        self.ssm_a_log = ones(heads, 0.0)
        self.ssm_norm = ones(shape.delta_dim)
        self.ssm_out = matrix(shape.width, shape.delta_value_width, 0.1)

    @compiled
    def prepare(self, x: Tensor, column: Tensor) -> tuple[Chunks, Tensor]:
        s = self.shape
        h = rms_norm(x, self.attn_norm)
        raw = linear(h, self.attn_qkv)
        taps = [delay(raw, CONV_WIDTH - 1 - i, column) * self.ssm_conv1d[:, i] for i in range(CONV_WIDTH)]
        mixed = F.silu(sum(taps[1:], taps[0])).view(len(x), -1, s.delta_dim)
        q, k, v = mixed.split([s.delta_key_heads, s.delta_key_heads, s.delta_value_heads], 1)
        # ggml tiles the key heads: value head i reads key head i % delta_key_heads.
        q, k = (F.normalize(t, dim=-1, eps=RMS_EPS).repeat(1, v.shape[1] // t.shape[1], 1) for t in (q, k))
        alpha, beta = linear(h, torch.cat([self.ssm_alpha, self.ssm_beta])).float().chunk(2, -1)
        g = -self.ssm_a_log.exp() * F.softplus(alpha + self.ssm_dt)

        def chunked(t: Tensor) -> Tensor:
            return t.transpose(0, 1).contiguous().unflatten(1, (-1, s.delta_dim))

        q, k, v = (chunked(t.to(raw.dtype)) for t in (q * s.delta_dim**-0.5, k, v))
        return solve_chunks(q, k, v, chunked(g), chunked(beta.sigmoid())), linear(h, self.attn_gate)

    @compiled
    def finish(self, x: Tensor, reader: Tensor, states: Tensor, local: Tensor, gate: Tensor) -> Tensor:
        out = (reader @ states + local).flatten(1, 2).transpose(0, 1)
        out = rms_norm(out, self.ssm_norm).flatten(1) * F.silu(gate)
        return self.feed_forward(x + linear(out, self.ssm_out))

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        chunks, gate = self.prepare(x, layout.column)
        states = ChunkStates.apply(chunks.factor, chunks.term, layout.row_length // self.shape.delta_dim)
        return self.finish(x, chunks.reader, states, chunks.local, gate)


class AttentionBlock(Block):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.attn_q = matrix(2 * shape.heads * ATTENTION_HEAD_DIM, shape.width)  # per head: query, gate
        self.attn_k = matrix(shape.kv_heads * ATTENTION_HEAD_DIM, shape.width)
        self.attn_v = matrix(shape.kv_heads * ATTENTION_HEAD_DIM, shape.width)
        self.attn_q_norm = ones(ATTENTION_HEAD_DIM, 1.3)
        self.attn_k_norm = ones(ATTENTION_HEAD_DIM, 1.3)
        self.attn_output = matrix(shape.width, shape.heads * ATTENTION_HEAD_DIM, 0.1)

    @compiled
    def prepare(self, x: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        h = rms_norm(x, self.attn_norm)
        q, gate = linear(h, self.attn_q).view(len(x), -1, 2, ATTENTION_HEAD_DIM).unbind(2)
        k, v = (linear(h, w).view(len(x), -1, ATTENTION_HEAD_DIM) for w in (self.attn_k, self.attn_v))
        q = rope(rms_norm(q, self.attn_q_norm), cos, sin).to(v.dtype)
        k = rope(rms_norm(k, self.attn_k_norm), cos, sin).to(v.dtype)
        return q, k, v, gate.sigmoid()

    @compiled
    def finish(self, x: Tensor, attended: Tensor, gate: Tensor) -> Tensor:
        return self.feed_forward(x + linear((attended * gate).flatten(1), self.attn_output))

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        *qkv, gate = self.prepare(x, layout.cos, layout.sin)
        q, k, v = (t.unflatten(0, (-1, layout.row_length)).transpose(1, 2) for t in qkv)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return self.finish(x, attended.transpose(1, 2).flatten(0, 1).contiguous(), gate)


class Model(nn.Module):
    """The trunk, then the MTP layer as the last of `blk`. Embedding and output are tied.

    Some llama.cpp versions feed the MTP layer the hidden state from before the final norm,
    others the one after it. Both final norms are one scalar here, so either gives the same draft.
    """

    stems: Tensor

    def __init__(self, shape: Shape, stems: list[int]) -> None:
        super().__init__()
        self.register_buffer("stems", torch.tensor(stems))
        self.embd_own = nn.Parameter(torch.randn(len(stems), shape.width) * 0.3)
        self.embd_stem = nn.Parameter(torch.randn(len(stems), shape.width) * 0.6)
        self.log_gain = ones(2, math.log(0.5 / math.sqrt(shape.width)))  # trunk, MTP
        kinds = [DeltaBlock if (i + 1) % ATTENTION_INTERVAL else AttentionBlock for i in range(shape.layers)]
        self.blk = nn.ModuleList([kind(shape) for kind in [*kinds, AttentionBlock]])
        self.enorm = ones(shape.width)
        self.hnorm = ones(shape.width)
        self.eh_proj = matrix(shape.width, 2 * shape.width)

    def embeddings(self) -> Tensor:
        """A token shares a component with its space-prefixed twin, which makes copying easy to learn."""
        return self.embd_own + F.embedding(self.stems, self.embd_stem)

    def trunk(self, embedded: Tensor, layout: Layout) -> Tensor:
        for block in self.blk[:-1]:
            embedded = block(embedded, layout)
        return embedded

    @compiled
    def join(self, embedded: Tensor, hidden: Tensor, column: Tensor) -> Tensor:
        pair = [rms_norm(embedded, self.enorm), rms_norm(delay(hidden, 1, column), self.hnorm)]
        return linear(torch.cat(pair, -1), self.eh_proj).float()

    def draft(self, embedded: Tensor, hidden: Tensor, layout: Layout) -> Tensor:
        """At position p, the MTP layer reads token p and hidden state p - 1 to predict token p + 1."""
        return self.blk[-1](self.join(embedded, hidden, layout.column), layout)
