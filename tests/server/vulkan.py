"""Mesa's software driver, as a GPU."""

import json
import os
from pathlib import Path

import pytest

from .harness import ROOT


def use_software_vulkan(folder: Path, monkeypatch) -> Path:
    """Makes it the only driver of the programs that start afterwards, and returns its file."""
    driver = next(ROOT.glob(".deps/mesa-vulkan-drivers/usr/lib/*/libvulkan_lvp.so"), None)
    if not driver:
        pytest.skip("run scripts/unpack mesa-vulkan-drivers")
    manifest = folder / "software.json"
    described = {"library_path": driver.name, "api_version": "1.3.0"}
    manifest.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": described}))
    monkeypatch.setenv("VK_DRIVER_FILES", str(manifest))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver.parent))
    shaders = Path(os.environ.get("REPRISE_CHECK_CACHE", folder)) / "shaders"  # Compiling them takes most of the time.
    monkeypatch.setenv("MESA_SHADER_CACHE_DIR", str(shaders))
    monkeypatch.setenv("GGML_VK_VISIBLE_DEVICES", "0")  # ggml would leave out a device that is a CPU.
    return driver
