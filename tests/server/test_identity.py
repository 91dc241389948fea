"""State is kept apart by everything that it depends on, and by nothing else."""

import os
import shutil
import signal

import gguf
import pytest

from .cache_folder import files_in
from .harness import PICO, complete, logged_size, serve, words

PROMPT = words(600)


def reused(model, folder, *flags):
    # Dear tokens, so that a restore always pays.
    with serve(model, "--cache-dir", folder, "--pin-token-ms", 10, *flags) as server:
        timings = complete(server, PROMPT, n_predict=1)["timings"]
        server.stop(signal.SIGTERM)
    return timings["cache_n"]


def test_the_log_says_what_is_stored_where():
    with serve(PICO, "--cache-disk", 100) as server:
        assert f"stored on disk in {server.cache_home}/reprise: up to 100 MiB (--cache-disk 0" in server.log_text()
        ram_mib = logged_size(server.log_text(), "RAM for saved state: up to ") / 2**20
    assert 64 <= ram_mib <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 3 / 2**20


def test_the_default_budget_leaves_the_disk_room():
    with serve(PICO) as server:
        disk_mib = logged_size(server.log_text(), "stored on disk in .*: up to ") / 2**20
        free_mib = shutil.disk_usage(server.cache_home).free / 2**20
    assert disk_mib == pytest.approx(min(free_mib / 4, 65536), rel=0.1)


def test_state_of_another_engine_version_is_not_reused(tmp_path, preload):
    reused(PICO, tmp_path)
    assert reused(PICO, tmp_path) > 500
    preload('const char* llama_version(void) { return "999.0.0"; }')
    assert reused(PICO, tmp_path) == 0


def test_sizes_threads_and_links_do_not_matter(tmp_path):
    link = tmp_path / "link.gguf"
    link.symlink_to(PICO)
    reused(PICO, tmp_path)
    assert reused(link, tmp_path, "-c", 2048, "-np", 2, "-b", 256, "-t", 2) > 500
    assert len(files_in(tmp_path, "about")) == 1


@pytest.mark.parametrize("flags", [("-ctk", "bf16"), ("-ctv", "bf16"), ("-fa", "off")])
def test_another_form_of_the_cache_reuses_nothing(tmp_path, flags):
    reused(PICO, tmp_path)
    assert reused(PICO, tmp_path, *flags) == 0
    assert reused(PICO, tmp_path) > 500


def test_a_model_rewritten_in_place_reuses_nothing(tmp_path):
    model = tmp_path / "model.gguf"
    shutil.copy(PICO, model)
    reused(model, tmp_path)
    assert reused(model, tmp_path) > 500

    before = model.stat()
    with model.open("r+b") as file:
        file.seek(-10_000, os.SEEK_END)  # between the sampled blocks
        (byte,) = file.read(1)
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 1]))
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert reused(model, tmp_path) == 0


@pytest.mark.parametrize(("scaling", "identities"), [("longrope", 2), ("yarn", 1)])
def test_only_longrope_tells_long_contexts_from_short(tiny_model, tmp_path, scaling, identities):
    source, model = gguf.GGUFReader(tiny_model("qwen3")), tmp_path / "model.gguf"
    writer = gguf.GGUFWriter(model, "qwen3")
    for name, field in source.fields.items():
        if not name.startswith(("GGUF.", "general.architecture")):
            writer.add_key_value(name, field.contents(), *field.types)
    writer.add_rope_scaling_type(gguf.RopeScalingType(scaling))
    writer.add_rope_scaling_orig_ctx_len(1024)
    for tensor in source.tensors:
        writer.add_tensor(tensor.name, tensor.data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    for context in (768, 1024, 2048):
        reused(model, tmp_path, "-c", context)
    assert len(files_in(tmp_path, "about")) == identities
