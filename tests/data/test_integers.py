"""Integers reach the model exactly, however they are stored."""

import h5py
import numpy as np
import pytest
import torch
from jobs import Job
from runs import Run
from shards import write_shard
from torch import nn
from zoo import export

LABELS = np.arange(12) % 2


class Echo(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.eye(2))

    def forward(self, ids, more):
        return {"logits": self.table[ids[:, 0] % 2] * more, "ids": ids + 0}


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    arguments = (torch.ones(2, 3, dtype=torch.long), torch.ones(2, 2))
    return export(Echo(), arguments, tmp_path_factory.mktemp("echo") / "echo.pt2")


def write_ids(path, first, dtype):
    ids = (first - np.arange(36, dtype=object).reshape(12, 3)).astype(dtype)
    write_shard(path, ids=ids, more=np.ones((12, 2), "i1"), y=LABELS)
    return ids.tolist()


@pytest.mark.parametrize("budget", ["1M", "1K"], ids=["in memory", "streamed"])
def test_shards_of_any_integer_types(tmp_path, echo, budget):
    (data := tmp_path / "data").mkdir()
    stored = write_ids(data / "1.h5", -99, ">i2") + write_ids(data / "2.h5", 2**32 - 1, "u4")
    stored += write_ids(data / "3.h5", 2**62 + 1, "i8")
    write_ids(tmp_path / "val.h5", 2**31 - 1, "i4")
    settings = {"data_path": data, "val_path": tmp_path / "val.h5", "input": "ids,more"}
    run = Run(tmp_path / "run", **settings, model=echo, batch_size=4, memory_budget=budget)
    output = run.stop_after(2, 2).output
    assert "samples of int64 (3) and int32 (2)" in output
    assert ("streaming" in output) == (budget == "1K")
    run.finish(epochs=1)
    scores = tmp_path / "scores.h5"
    Job(["stint", "predict", "--run-dir", run.path, "--data-path", data, "-o", scores]).expect(0)
    with h5py.File(scores) as file:
        assert file["ids"][:].tolist() == stored


def test_a_value_past_int64_is_refused(tmp_path, echo):
    write_ids(tmp_path / "data.h5", 2**64 - 1, "u8")
    run = Run(tmp_path / "run", data_path=tmp_path / "data.h5", input="ids,more", model=echo)
    run.start().expect_error(2, "dataset 'ids' has a uint64 that int64 cannot hold")


@pytest.mark.parametrize("transforms", [None, "center-crop:4"])
def test_a_float_model_sees_the_same_values_in_any_mix_of_types(tmp_path, transforms):
    values = np.random.default_rng(0).integers(-999, 999, (12, 6))
    weights = set()
    for first, second, val in ("fff", "hlf", "hhl", "hfh"):
        (folder := tmp_path / (first + second + val)).mkdir()
        for name, dtype in {"a1.h5": first, "a2.h5": second, "b.h5": val}.items():
            write_shard(folder / name, x=values.astype(dtype), y=LABELS)
        run = Run(folder / "run", data_path=folder / "a*.h5", val_path=folder / "b.h5", epochs=1)
        run.finish(transforms=transforms, threads=1)
        weights.add((run.weights(), run.records("epoch")[0]["val_loss"]))
    assert len(weights) == 1


def test_a_value_past_the_models_type_is_refused(tmp_path):
    write_ids(tmp_path / "data.h5", 2**31, "i8")
    arguments = (torch.ones(2, 3, dtype=torch.int32), torch.ones(2, 2))
    model = export(Echo(), arguments, tmp_path / "echo.pt2")
    run = Run(tmp_path / "run", data_path=tmp_path / "data.h5", input="ids,more", model=model)
    run.start(val_fraction=0).expect_error(2, "row 0 has the value 2147483648", "int64 inputs")


def test_a_script_gets_integers_although_validation_is_stored_as_floats(tmp_path):
    torch.jit.script(nn.Sequential(nn.Embedding(2, 2), nn.Flatten())).save(tmp_path / "net.pt")
    train, val = (
        write_shard(tmp_path / f"{t}.h5", x=LABELS[:, None].astype(t), y=LABELS) for t in "hf"
    )
    run = Run(tmp_path / "run", data_path=train, val_path=val, model=tmp_path / "net.pt", lr=0.5)
    run.finish()
    assert run.records("epoch")[-1]["val_accuracy"] == 1
