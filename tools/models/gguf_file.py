"""Writing a GGUF file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gguf


@contextmanager
def gguf_file(out: Path, arch: str) -> Iterator[gguf.GGUFWriter]:
    """Yields a writer to fill. An interrupted run leaves no half model under the name that the next start trusts."""
    out.parent.mkdir(parents=True, exist_ok=True)
    partial = out.with_name(f"{out.name}.{os.getpid()}.partial")
    try:
        writer = gguf.GGUFWriter(partial, arch)
        yield writer
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        partial.replace(out)
    finally:
        partial.unlink(missing_ok=True)
