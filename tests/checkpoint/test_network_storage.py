"""Errors that pass, and the ways of BeeGFS, NFS and Lustre."""

import errno
import shutil
import sys

import h5py
import numpy as np
import pytest
import torch
from chaos import EVERYTHING, torment
from following import weights_of
from inference import datasets, predict
from jobs import Fault, Job, Storage
from runs import Run, contents, flags
from safetensors.torch import load_file
from shards import classes, write_shard


@pytest.fixture(params=Storage.NAMES)
def storage(request, tmp_path, shards):
    (site := tmp_path / "site").mkdir()
    return Storage(request.param, site, shards / "train", shards / "val")


@pytest.mark.parametrize(
    ("path", "operations", "error"),
    [
        ("part1.h5", "pread", errno.EIO),
        ("part1.h5", "open", errno.ESTALE),
        ("/train", "list,stat", errno.ESTALE),
        ("metrics.jsonl", "pread", errno.ESTALE),
        ("model.safetensors", "pread", errno.EIO),
        ("manifest.json", "open,stat", errno.ESTALE),
        ("/checkpoints", "stat,list", errno.ESTALE),
    ],
)
def test_an_error_that_passes_is_retried(run, untouched, path, operations, error):
    run.stop_after(4)
    job = run.finish(fault=Fault(path, operations, error=error, times=3))
    assert "WARN" not in job.output
    assert run.records("start")[1]["resumed_from"] == "step-000000004"
    untouched.check(run)


@pytest.mark.parametrize(
    ("path", "operations"),
    [("metrics.jsonl", "pread"), ("model.safetensors", "pread"), ("/checkpoints", "stat,list")],
)
def test_an_error_that_lasts_is_no_damage(run, untouched, path, operations):
    run.stop_after(4)
    before = contents(run.path / "checkpoints")
    job = run.start(fault=Fault(path, operations, error=errno.ESTALE)).expect(75)
    assert "Stale file handle" in job.output
    assert contents(run.path / "checkpoints") == before
    run.finish()
    untouched.check(run)


@pytest.mark.parametrize("layout", ["boxes", "strided", "series"])
def test_a_virtual_dataset_is_whole_or_not_read(tmp_path, layout):
    rows = classes(40, seed=1)
    virtual = h5py.VirtualLayout(rows["x"].shape, "f4")
    for number in range(4):
        part = (
            slice(number, None, 4) if layout == "strided" else slice(10 * number, 10 * number + 10)
        )
        source = write_shard(tmp_path / f"source{number}.h5", x=rows["x"][part])
        virtual[part] = h5py.VirtualSource(source, "x", (10, 12))
    with h5py.File(write_shard(data := tmp_path / "all.h5", y=rows["y"]), "a") as file:
        if layout == "series":
            space = h5py.h5s.create_simple((40, 12), (h5py.h5s.UNLIMITED, 12))
            space.select_hyperslab((0, 0), (h5py.h5s.UNLIMITED, 1), (10, 1), (10, 12))
            plan = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            plan.set_virtual(space, b"source%b.h5", b"x", h5py.h5s.create_simple((10, 12)))
            h5py.h5d.create(file.id, b"x", h5py.h5t.NATIVE_FLOAT, space, plan)
        else:
            file.create_virtual_dataset("x", virtual)

    def train(name, fault=None):
        run = Run(tmp_path / name, data_path=data, val_fraction=0, epochs=1, threads=1)
        run.finish(fault=fault)
        return run.weights()

    clean = train("clean")
    for first in (1, 3, 4, 5):
        fault = Fault("source2.h5", "open,stat", error=errno.ESTALE, first=first, times=5)
        assert train(f"{first}", fault) == clean


def test_packing_loses_no_row(shards, storage, tmp_path):
    storage.settings["FAULT_RATE"] = "0.1"
    for folder, env in ((tmp_path, None), (tmp_path / "site", storage.variables())):
        Job(
            ["stint", "pack", shards / "train", "-o", folder / "packed", "--shard-size=1K"], env
        ).expect(0)
    found, expected = (
        [file.read_bytes() for file in sorted(own.glob("packed/*"))]
        for own in (tmp_path / "site", tmp_path)
    )
    assert found == expected
    assert storage.played()["a write fails only at fsync or close"]


def test_kills_change_nothing(run, untouched, storage, tmp_path):
    run.path, run.storage = tmp_path / "site" / "run", storage
    torment(run, 4, seed=3, rank_counts=[1, 2, 3], ways=EVERYTHING)
    untouched.check(run)
    Job(["stint", "verify", run.path], storage.variables()).expect(0)
    assert len(storage.played()) >= 2


def test_the_selftest_passes(storage, tmp_path):
    Job(
        ["stint", "selftest", "--ranks", 2, "--run-dir", tmp_path / "site"], storage.variables()
    ).expect(0)
    assert storage.played()


def test_what_other_commands_write_is_whole(run, untouched, storage, tmp_path):
    twin, site = untouched.twin_of(run), tmp_path / "site"
    shutil.copytree(twin.path, site / "run", symlinks=True)
    data = run.settings["data_path"]
    storage.settings["FAULT_RATE"] = "0.05"
    for command in (
        ["predict", *flags(run_dir=site / "run", data_path=data, output=site / "out.h5")],
        ["export", site / "run", "--checkpoint=latest", "-o", site / "out"],
        ["report", site / "run", "-o", site / "out.html"],
    ):
        # One whose output has been lost says so.
        while (job := Job(["stint", *command], storage.variables())).wait() == 75:
            pass
        job.expect(0)
    np.testing.assert_equal(
        datasets(site / "out.h5"), predict(tmp_path / "out.h5", run_dir=twin.path, data_path=data)
    )
    torch.testing.assert_close(
        load_file(site / "out/model.safetensors"), weights_of(twin), rtol=0, atol=0
    )
    assert "\0" not in (site / "out.html").read_text()


def test_the_profiles_refuse_what_their_file_systems_refuse(tmp_path):
    (site := tmp_path / "site").mkdir()

    def shell(name, text):
        storage = Storage(name, site, rate=0)
        Job(
            [sys.executable, "-c", "import os, subprocess\n" + text], storage.variables(), site
        ).expect(1)
        return list(storage.played())[-1]

    (site / "a").mkdir()
    (site / "b").mkdir()
    assert "replaced" in shell("beegfs", f"os.rename('{site}/a', '{site}/b')")
    assert "open file" in shell(
        "beegfs", f"f = open('a/f', 'w'); os.rename('{site}/a/f', '{site}/b/f')"
    )
    assert "remembered" in shell(
        "nfs", f"os.path.exists('{site}/c'); os.mkdir('c'); open('{site}/c/f', 'w')"
    )
