"""These tests run where tests/gpu/run says, and without it on the stand-ins."""

import os
import shutil
from pathlib import Path

import pytest
from gpu_target import TARGET

# PyTorch cannot run on the stand-ins. tests/wheel rehearses these files instead.
collect_ignore = ["test_python.py", "test_nanogpt.py"] if TARGET.is_stand_in else []


@pytest.fixture(scope="session")
def real_stint():
    return Path(shutil.which("stint"))


@pytest.fixture(autouse=True)
def _stand_in(monkeypatch, real_stint):
    if TARGET.is_stand_in:
        folder = real_stint.parents[1] / "stand-in"
        assert (folder / "stint").exists(), "these tests need the CUDA build: ./dev test --cuda"
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
