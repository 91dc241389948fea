"""make_model, with the same options, cut down to one head and one layer of each kind.

Token counts do not depend on the weights, and this model reads a long prompt about ten times as fast as a tiny one.
"""

from dataclasses import replace

from tools.models import make_model
from tools.models.shapes import TINY_SHAPES, Shape


def lean(shape: Shape) -> Shape:
    layers = min(2, shape.full_every)
    one_head = replace(shape, heads=1, kv_heads=1, key_heads=1, value_heads=1, window_kv_heads=1)
    head_dim = shape.width if shape.arch == "jamba" else 64  # The engine wants Jamba's heads to fill its width.
    return replace(one_head, layers=layers, full_every=layers, head_dim=head_dim, ffn=32)


if __name__ == "__main__":
    make_model.main({arch: lean(shape) for arch, shape in TINY_SHAPES.items()})
