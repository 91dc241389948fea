"""The C++ tests that need no model, as Windows programs."""

import re
import subprocess

import pytest

from .conftest import BUILD, ROOT, WINE

NEED_A_MODEL = "Finishing.*"


@pytest.mark.parametrize("program", ["unit", "kernel_tests"])
def test_all_pass(program, monkeypatch):
    monkeypatch.setenv("REPRISE_TEST_SEEDS", "1")
    command = [WINE / "wine64", BUILD / f"bin/{program}.exe", "--gtest_brief=1", f"--gtest_filter=-{NEED_A_MODEL}"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
    assert int(re.search(r"PASSED +\] (\d+) test", result.stdout)[1]) > 0
