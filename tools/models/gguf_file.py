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


def copy_fields(reader: gguf.GGUFReader, writer: gguf.GGUFWriter, prefix: str = "") -> None:
    """Copies the metadata whose keys have that prefix, except for what the writer has already."""
    for key, field in reader.fields.items():
        if key.startswith(prefix) and not key.startswith("GGUF.") and key not in writer.kv_data[0]:
            writer.add_key_value(key, field.contents(), *field.types[:2])
