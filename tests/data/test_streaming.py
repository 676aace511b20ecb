"""Data that is larger than the memory budget, and the tools around it."""

import errno
import resource
import signal

import h5py
import numpy as np
import pytest
from jobs import ROOT, Fault, Job
from runs import Run
from shards import classes, read_all, write_classes, write_shard

BUDGET = 4 << 20


def write_gzip(path, chunks, **datasets):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            own = chunks if values.ndim > 1 else True
            file.create_dataset(
                name, data=values, chunks=own, compression="gzip", compression_opts=1
            )


@pytest.fixture(scope="module", params=[(16, 1024), (64, 100)], ids=["whole rows", "across rows"])
def large(tmp_path_factory, request):
    """Ten times the budget, in unequal shards."""
    folder = tmp_path_factory.mktemp("large")
    random = np.random.default_rng(0)
    for number, rows in enumerate([9001, 14000, 5003, 13000]):
        x = random.integers(0, 64, (rows, 1024), np.uint8)
        write_gzip(folder / "data" / f"{number}.h5", request.param, x=x, y=x[:, 0] // 16)
    (folder / "model.yaml").write_text("hidden: [4]")
    return folder


@pytest.fixture
def stream(tmp_path, large):
    settings = {"memory_budget": "4M", "global_batch_size": 192, "threads": 1, "epochs": 2}
    return Run(
        tmp_path / "run", data_path=large / "data", model_config=large / "model.yaml", **settings
    )


def test_the_order_does_not_depend_on_ranks_workers_or_a_later_budget(stream, untouched):
    assert "streaming 40.4 MiB" in stream.stop_after(31, 2, num_workers=8).output
    stream.start(
        3, Fault("-val-000020", "rename", signal=signal.SIGKILL), save_steps=10, num_workers=1
    ).wait()
    assert stream.link().endswith("-val-000010")
    assert "the first launch's" in stream.finish(4, memory_budget="1G").output
    untouched.check(stream)
    assert {e["train_examples"] + e["val_examples"] for e in stream.records("epoch")} == {41004}


def frozen_at_the_end(run, ranks, **changes):
    """The ranks of a launch that has done all its work, and has not yet let go of anything."""
    job = run.start(ranks, Fault("/.launches", "rename", signal=signal.SIGSTOP, first=2), **changes)
    job.wait_for(lambda: any(rank.status() == "stopped" for rank in job.ranks()))
    return job


def read_bytes(job):
    return sum(rank.io_counters().read_chars for rank in job.ranks())


def test_each_chunk_is_read_about_once_and_a_resume_reads_one_window(stream, large):
    stored = sum(path.stat().st_size for path in (large / "data").iterdir())
    reads = []
    for changes in ({"epochs": 1}, {"epochs": 2, "stop_after_steps": 1}, {"epochs": 3}):
        job = frozen_at_the_end(stream, 3, num_workers=2, **changes)
        reads.append(read_bytes(job))
        job.kill()
    idle = read_bytes(frozen_at_the_end(stream, 3, epochs=3))
    assert reads[1] - idle < BUDGET
    assert 0.9 * stored < (reads[2] - idle) / 2 < 1.5 * stored


def test_memory_stays_within_the_budget(stream):
    def peak(**changes):
        job = frozen_at_the_end(stream, None, **changes)
        with open(f"/proc/{job.process.pid}/status") as status:
            return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))

    # The base has the open files' own memory, which would drown a smaller budget.
    base = peak(run_dir=stream.path / "base", memory_budget="64K")
    assert peak(run_dir=stream.path / "streamed", memory_budget="16M") - base < 16 << 20
    assert peak(run_dir=stream.path / "held", memory_budget="1G") - base > 24 << 20


def test_more_shards_than_open_files_are_indexed_once(run, tmp_path, untouched):
    run.settings.update(
        data_path=write_classes(tmp_path / "data", [3] * 400, 1), memory_budget="8K", epochs=1
    )
    limit = ["prlimit", f"--nofile=128:{resource.getrlimit(resource.RLIMIT_NOFILE)[1]}"]
    Job([*limit, *run.command(stop_after_steps=7)]).expect(75)
    # A known shard is only read twice for its signature, and in 8 pieces for its fingerprint.
    run.finish(fault=Fault("part77.h5", "pread", first=11), dry_run=True)
    run.finish(3)
    untouched.check(run)
    write_shard(tmp_path / "data" / "part77.h5", **classes(3, 99))
    run.start().expect_error(2, "part77.h5 was rewritten")


@pytest.mark.parametrize(("unit", "held_out"), [("shard", {100, 37, 74}), ("block", {42})])
def test_split_by(run, tmp_path, unit, held_out):
    if unit == "block":
        write_gzip(tmp_path / "data" / "0.h5", (21, 12), **classes(210, 0))
        run.settings["data_path"] = tmp_path / "data"
    run.finish(2, val_path=None, split_by=unit, epochs=1)
    assert run.records("epoch")[0]["val_examples"] in held_out


def test_sorted_data_draws_the_warning_and_streams_well_once_packed(tmp_path):
    images, labels = read_all(ROOT / "data" / "fashion-mnist" / "train", "inputs", "targets")
    order = np.argsort(labels, kind="stable")
    write_gzip(
        tmp_path / "sorted" / "0.h5", (1024, 28, 28), images=images[order], labels=labels[order]
    )
    report = (
        Job(["stint", "inspect", tmp_path / "sorted", "--memory-budget", "1M"]).expect(0).output
    )
    for said in (
        "(1024, 28, 28)",
        "gzip",
        "10000 rows",
        "sorted by class",
        "streamed in 10 blocks",
        "stint pack",
    ):
        assert said in report
    Job(
        ["stint", "pack", tmp_path / "sorted", "-o", tmp_path / "packed", "--shard-size", "3M"]
    ).expect(0)

    accuracy = {}
    for name in ("sorted", "packed"):
        run = Run(
            tmp_path / f"run-{name}",
            config=ROOT / "recipes" / "mlp.yaml",
            data_path=tmp_path / name,
            threads=1,
        )
        output = run.finish(memory_budget="1M", epochs=3).output
        assert name == "packed" or "`stint pack` shuffles it" in output
        accuracy[name] = run.records("epoch")[-1]["val_accuracy"]
    assert accuracy["sorted"] < 0.6 < 0.8 < accuracy["packed"]


def test_a_read_that_fails_on_one_rank_in_mid_training_ends_the_job(stream, untouched):
    stream.stop_after(3)
    fault = Fault("data/1.h5", "pread", error=errno.EIO, first=300, rank=1)
    stream.start(3, fault, num_workers=1).expect_error(2, "1.h5", "(on rank 1)")
    assert stream.records("stop")[-1]["reason"] == "error"
    stream.finish(2)
    untouched.check(stream)


def test_other_chunks_matter_only_to_a_split_by_block(run, tmp_path):
    for rows in (10, 50):
        write_gzip(tmp_path / f"{rows}.h5", (rows, 12), **classes(200, 0))
    run.settings.update(val_path=None, data_path=tmp_path / "10.h5")
    run.stop_after(2)
    run.finish(data_path=tmp_path / "50.h5")
    run.path = tmp_path / "by block"
    run.stop_after(2, split_by="block")
    run.start(data_path=tmp_path / "50.h5", split_by="block").expect_error(2, "other chunks")
