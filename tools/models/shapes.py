"""The dimensions of the tiny test models and of real ones."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Shape:
    """The dimensions of a model. The defaults are those of the tiny models."""

    arch: str
    layers: int = 8
    width: int = 64
    ffn: int = 128  # Per expert, in a mixture of experts.
    heads: int = 4
    kv_heads: int = 2
    head_dim: int = 64
    full_every: int = 4  # Every n-th layer has full attention.
    vocab: int = 0  # The tokenizer is padded to this size with unused tokens.
    experts: int = 0
    experts_used: int = 0
    state_dim: int = 32  # Recurrent layers.
    key_heads: int = 2
    value_heads: int = 4
    window: int = 0  # Sliding-window layers.
    window_kv_heads: int = 2
    window_head_dim: int = 64
    mute_gelu: bool = False

    def is_full(self, layer: int) -> bool:
        return (layer + 1) % self.full_every == 0


TINY_SHAPES = {
    shape.arch: shape
    for shape in (
        Shape("qwen35"),
        Shape("qwen35moe", ffn=32, experts=4, experts_used=2),
        Shape("qwen3next", ffn=32, experts=4, experts_used=2),
        Shape("gemma4", layers=6, heads=2, kv_heads=1, head_dim=128, full_every=3, window=128),
        Shape("gpt-oss", layers=4, ffn=64, full_every=2, experts=4, experts_used=2, window=128),
        Shape("jamba", layers=4, width=128, ffn=64, heads=2, kv_heads=1, full_every=2, state_dim=16),
        Shape("qwen3", layers=4, full_every=1),
    )
}

_QWEN35 = Shape("qwen35", head_dim=256, vocab=248320, state_dim=128, key_heads=16)
# fmt: off
REAL_SHAPES = {
    "Qwen3.5-0.8B": replace(
        _QWEN35, layers=24, width=1024, ffn=3584, heads=8, kv_heads=2, value_heads=16),
    "Qwen3.5-4B": replace(
        _QWEN35, layers=32, width=2560, ffn=9216, heads=16, kv_heads=4, value_heads=32),
    "Qwen3.5-9B": replace(
        _QWEN35, layers=32, width=4096, ffn=12288, heads=16, kv_heads=4, value_heads=32),
    "Qwen3.5-27B": replace(
        _QWEN35, layers=64, width=5120, ffn=17408, heads=24, kv_heads=4, value_heads=48),
    "Qwen3.5-35B-A3B": replace(
        _QWEN35, arch="qwen35moe", layers=40, width=2048, ffn=512, heads=16, kv_heads=2,
        value_heads=32, experts=256, experts_used=8),
    "small-moe": Shape(  # No published model: it has the proportions of the one above, for slow stand-ins of a GPU.
        "qwen35moe", width=512, ffn=256, kv_heads=1, experts=64, experts_used=4, state_dim=64, key_heads=4,
        value_heads=8),
    "small-dense": Shape("qwen3", layers=4, width=256, ffn=4096, heads=8, kv_heads=1, full_every=1),  # Nor is this.
    "gemma-4-31B": Shape(
        "gemma4", layers=60, width=5376, ffn=21504, heads=32, kv_heads=4, head_dim=512,
        full_every=6, vocab=262144, window=1024, window_kv_heads=16, window_head_dim=256),
    "gpt-oss-20b": Shape(
        "gpt-oss", layers=24, width=2880, ffn=2880, heads=64, kv_heads=8, full_every=2,
        vocab=201088, experts=32, experts_used=4, window=128),
    "Qwen3-0.6B": Shape(
        "qwen3", layers=28, width=1024, ffn=3072, heads=16, kv_heads=8, head_dim=128,
        full_every=1, vocab=151936),
}
# fmt: on
