"""What scripts/build-cuda says on machines without a toolkit. The build itself is too long for a test."""

import shutil
import subprocess

import pytest

from .harness import ROOT


@pytest.mark.parametrize(
    ("has_card", "flags", "status", "advises"),
    [(True, ["--if-useful"], 0, True), (False, ["--if-useful"], 0, False), (False, [], 1, True)],
)
def test_without_nvcc_it_says_what_to_install_if_that_would_help(tmp_path, has_card, flags, status, advises):
    for program in ("bash", "dirname", "grep"):
        (tmp_path / program).symlink_to(shutil.which(program))
    driver = tmp_path / "nvidia-smi"
    driver.write_text("#!/bin/sh\n" + ("echo 'GPU 0: NVIDIA GeForce RTX 4080'" if has_card else "exit 9"))
    driver.chmod(0o755)
    variables = {"PATH": str(tmp_path), "CUDACXX": str(tmp_path / "nvcc")}
    result = subprocess.run([ROOT / "scripts/build-cuda", *flags], env=variables, capture_output=True, text=True)
    assert (result.returncode, "Install NVIDIA's CUDA Toolkit" in result.stderr) == (status, advises)
