"""Seeded random tensors, generated in their stored form and streamed to a GGUF file."""

import math
import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Quant
from numpy.typing import ArrayLike, NDArray

from tools.models.shapes import Shape

Array = NDArray[Any]
Rng = np.random.Generator

RESERVED_CHANNELS = 4  # Of the residual stream; no layer writes to them.
CHUNK_VALUES = 1 << 24  # Weights generated at a time.
# The root mean square of the weights in blocks of random bytes, with scales of 1.
UNSCALED_SIZES = {
    Quant.Q8_0: 73.9,
    Quant.Q4_0: 4.64,
    Quant.Q5_K: 637,
    Quant.IQ3_XXS: 142,
    Quant.IQ3_S: 140,
    Quant.IQ4_XS: 1247,
}


def random_rows(rng: Rng, rows: int, cols: int, std: float, quant: Quant) -> Array:
    """Return zero-mean rows in their stored form, without quantizing anything."""
    if quant == Quant.F32:
        return rng.standard_normal((rows, cols), dtype=np.float32) * np.float32(std)

    block_values, block_bytes = gguf.GGML_QUANT_SIZES[quant]
    count = rows * cols // block_values
    noise = rng.bit_generator.random_raw(count * block_bytes // 8 + 1).view(np.uint8)
    blocks = noise[: count * block_bytes].reshape(count, block_bytes)
    if quant == Quant.MXFP4:
        blocks[:, 0] = 128 + round(math.log2(std / 5.85))
        return blocks.reshape(rows, -1)
    halves = blocks.view(np.uint16)
    if quant == Quant.Q4_K:
        # Sub-block scales of 2 and minimums of 15 make each weight d * (2q - 15).
        halves[:, :2] = np.float16(std / 9.22).view(np.uint16)
        blocks[:, 4:16] = [2] * 4 + [15] * 4 + [0xF2] * 4
    else:
        # The scales keep a random sign, which cancels the integers' mean.
        scales = halves[:, : 2 if quant == Quant.Q5_K else 1]
        scales[:] = halves[:, :1] & 0x8000 | np.float16(std / UNSCALED_SIZES[quant]).view(np.uint16)
    return blocks.reshape(rows, -1)


def set_first_columns(rows: Array, values: Array, quant: Quant) -> None:
    """Overwrite the first few columns of stored F32 or Q8_0 rows."""
    if quant == Quant.F32:
        rows[:, : values.shape[1]] = values
        return
    block_bytes = gguf.GGML_QUANT_SIZES[quant][1]
    block = gguf.dequantize(rows[:, :block_bytes].copy(), quant)
    block[:, : values.shape[1]] = values
    rows[:, :block_bytes] = gguf.quantize(block, quant)


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]  # In numpy's order: a matrix is (outputs, inputs).
    quant: Quant
    chunks: Callable[[], Iterator[Array]]

    @property
    def size_in_bytes(self) -> int:
        block_values, block_bytes = gguf.GGML_QUANT_SIZES[self.quant]
        return math.prod(self.shape) // block_values * block_bytes


class Model:
    """Collects a model's metadata and a recipe for each tensor, then writes them."""

    def __init__(self, path: Path, shape: Shape, quant: Quant, seed: int, mixing: float) -> None:
        self.path = path
        self.shape = shape
        self.quant = quant
        # Rows that are edited after they are generated need a type that numpy can quantize.
        self.editable_quant = Quant.F32 if quant == Quant.F32 else Quant.Q8_0
        self.mix: Mapping[str, Quant] = {}  # Other types, for the weights whose names match a pattern.
        self.seed = seed
        self.branch_gain = mixing / math.sqrt(2 * shape.layers)
        self.meta = gguf.GGUFWriter(path, shape.arch)
        self.tensors: list[Tensor] = []

    def rng(self, name: str) -> Rng:
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    def exact(self, name: str, values: ArrayLike, quant: Quant = Quant.F32) -> None:
        data = np.asarray(values, dtype=np.float32)
        self.tensors.append(Tensor(name, data.shape, quant, lambda: iter([gguf.quantize(data, quant)])))

    def constant(self, name: str, shape: int | tuple[int, ...], value: float = 1.0) -> None:
        self.exact(name, np.full(shape, value))

    def random(
        self,
        name: str,
        shape: tuple[int, ...],
        gain: float = 1.0,
        *,
        quant: Quant | None = None,
        first_columns: Array | None = None,
        spare_reserved: bool = False,
    ) -> None:
        """Add a matrix, or a stack of them, that maps unit-variance input to `gain`."""
        rows, cols = math.prod(shape[:-1]), shape[-1]
        matches = (mixed for pattern, mixed in self.mix.items() if re.search(rf"{pattern}\.weight$", name))
        stored = next(matches, self.quant if quant is None else quant)
        if cols % gguf.GGML_QUANT_SIZES[stored][0]:
            stored = Quant.Q4_0 if stored == Quant.Q4_K and cols % 32 == 0 else Quant.F32

        def chunks() -> Iterator[Array]:
            rng = self.rng(name)
            step = CHUNK_VALUES // cols
            for start in range(0, rows, step):
                stop = min(start + step, rows)
                data = random_rows(rng, stop - start, cols, gain / math.sqrt(cols), stored)
                if first_columns is not None:
                    set_first_columns(data, first_columns[start:stop], stored)
                if spare_reserved:
                    data[np.arange(start, stop) % shape[-2] < RESERVED_CHANNELS] = 0
                yield data

        self.tensors.append(Tensor(name, shape, stored, chunks))

    def project_in(self, name: str, outputs: int, gain: float = 1.0) -> None:
        """Add a matrix that reads the residual stream."""
        self.random(f"{name}.weight", (outputs, self.shape.width), gain)

    def project_out(self, name: str, inputs: int, gain: float, experts: int = 0) -> None:
        """Add a matrix that writes to the residual stream, sparing the reserved channels."""
        shape = (*([experts] if experts else []), self.shape.width, inputs)
        self.random(f"{name}.weight", shape, gain * self.branch_gain, spare_reserved=True)

    def norm(self, name: str, value: float = 1.0) -> None:
        self.constant(f"{name}.weight", self.shape.width, value)

    def write(self, has_weights: bool = True) -> None:
        """Without weights the file has its full size, but is a hole that takes no room on most file systems."""
        for t in self.tensors:
            self.meta.add_tensor_info(t.name, t.shape, np.dtype("f4"), t.size_in_bytes, t.quant)
        self.meta.write_header_to_file()
        self.meta.write_kv_data_to_file()
        self.meta.write_ti_data_to_file()
        self.meta.close()
        if not has_weights:
            step = self.meta.data_alignment
            sizes = [self.path.stat().st_size, *(t.size_in_bytes for t in self.tensors)]
            os.truncate(self.path, sum(size + -size % step for size in sizes))
            return
        with self.path.open("ab") as file:
            for t in self.tensors:
                file.write(bytes(-file.tell() % self.meta.data_alignment))
                for chunk in t.chunks():
                    file.write(np.ascontiguousarray(chunk).data)
            file.write(bytes(-file.tell() % self.meta.data_alignment))
