"""The core needs no libtorch, either to keep the promise or for commands that compute nothing."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from jobs import Job
from runs import Run
from safetensors.numpy import load_file
from shards import write_shard

LIST_LIBRARIES = {"LD_DEBUG": "files"}


class PlainRun(Run):
    def command(self, **changes):
        program = Path(shutil.which("stint")).parents[1] / "tests" / "plain_backend"
        return [program, *super().command(**changes)[1:]]


def test_another_back_end_keeps_the_promise(tmp_path):
    x = np.random.default_rng(0).normal(size=(211, 5)).astype("f4")
    x -= x.mean(0)
    truth = np.array([1, -2, 0.5, 0, 3], "f4")
    settings = {"data_path": write_shard(tmp_path / "data.h5", x=x, y=x @ truth), "loss": "mse"}
    settings |= {"model": "linear", "batch_size": 4, "global_batch_size": 20, "threads": 1}
    settings |= {"lr": 0.2, "schedule": "cosine", "epochs": 12, "log_interval": 1, "save_steps": 5}
    cut, whole = (PlainRun(tmp_path / name, **settings) for name in ("cut", "whole"))
    cut.stop_after(7, 2)
    cut.kill_at("step-000000025", 3)
    cut.finish(4)
    libraries = whole.finish(env=LIST_LIBRARIES).output
    assert "libstint_core" in libraries
    assert "libtorch" not in libraries

    assert [start["step"] for start in cut.records("start")] == [0, 7, 20]
    assert cut.weights() == whole.weights()
    assert cut.progress() == whole.progress()
    learnt = load_file(cut.path / "latest" / "model.safetensors")
    assert learnt["weight"] == pytest.approx(truth, abs=0.15)
    assert learnt["mean"].all()


def test_only_commands_that_compute_load_libtorch(run, shards, tmp_path):
    assert "libtorch_cpu" in run.stop_after(2, env=LIST_LIBRARIES).output
    for words in (
        ["status", run.path],
        ["report", run.path, "-o", tmp_path / "page.html"],
        ["verify", run.path],
        ["inspect", shards / "train"],
        ["pack", shards / "train", "-o", tmp_path / "packed"],
        ["should-requeue", 75, *run.command()[2:]],
    ):
        libraries = Job(["stint", *words], LIST_LIBRARIES).expect(0).output
        assert "libstint_core" in libraries
        assert "libtorch" not in libraries, words
