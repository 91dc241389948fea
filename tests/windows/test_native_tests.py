"""The C++ tests that need no model, as Windows programs."""

import re
import subprocess

import pytest

from .conftest import BUILD, ROOT, WINE


@pytest.mark.parametrize("program", ["unit", "kernel_tests"])
def test_all_pass(program):
    result = subprocess.run(
        [WINE / "wine64", BUILD / f"bin/{program}.exe", "--gtest_brief=1"], cwd=ROOT, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
    assert int(re.search(r"PASSED +\] (\d+) test", result.stdout)[1]) > 0
