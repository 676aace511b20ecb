"""What a release has stored opens whole. The fixtures are never made again: see their README."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from jobs import Job
from runs import Run
from shards import write_shard

STOPPED_AT = {".": 16, "integer-inputs": 7, "own-loss": 7, "streamed": 8, "images": 4, "packed": 7}
STOPPED_AT["streamed-integers"] = 8


@pytest.mark.parametrize(("name", "step"), STOPPED_AT.items())
def test_a_run_of_format_1_resumes(tmp_path, name, step):
    stored = Path(__file__).parent / "format-1" / name
    fixture = shutil.copytree(stored, tmp_path / "copy", symlinks=True)
    old = Run(fixture / "run", config=fixture / "config.yaml")
    Job(["stint", "verify", old.path]).expect(0)
    assert "earlier Stint" not in old.finish(2).output
    assert old.records("start")[-1]["resumed_from"] == f"step-{step:09d}"
    # Another processor or build rounds differently, so the bits may differ.
    expected = [json.loads(line) for line in (fixture / "untouched.jsonl").read_text().splitlines()]
    for record, twin in zip(old.progress(), expected, strict=True):
        assert record == pytest.approx(twin, rel=1e-4)


def test_integers_that_changed_since_format_1_are_refused(tmp_path):
    stored = Path(__file__).parent / "format-1" / "integer-inputs"
    fixture = shutil.copytree(stored, tmp_path / "copy", symlinks=True)
    with h5py.File(fixture / "data.h5") as file:
        x, y = file["x"][:], file["y"][:]
    write_shard(fixture / "data.h5", x=x ^ (np.arange(71) == 40)[:, None, None], y=y)
    old = Run(fixture / "run", config=fixture / "config.yaml")
    old.start().expect_error(2, "data.h5 was rewritten")
    # It is the values that count, not the file.
    write_shard(fixture / "data.h5", x=x.astype("i8"), y=y)
    old.finish()
