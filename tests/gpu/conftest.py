"""These tests run on STINT_TEST_GPUS real GPUs if that is set, and else on stand-ins."""

import os
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_stint():
    return Path(shutil.which("stint"))


@pytest.fixture(scope="session")
def real_gpus():
    return int(os.environ.get("STINT_TEST_GPUS", 0))


@pytest.fixture(autouse=True)
def _stand_in(monkeypatch, real_stint, real_gpus):
    if not real_gpus:
        folder = real_stint.parents[1] / "stand-in"
        assert (folder / "stint").exists(), "these tests need the CUDA build: ./dev test --cuda"
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
