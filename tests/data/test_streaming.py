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


def test_sorted_data_streams_as_well_as_it_trains_in_memory_or_is_refused(tmp_path):
    images, labels = read_all(ROOT / "data" / "fashion-mnist" / "train", "inputs", "targets")
    order = np.argsort(labels, kind="stable")
    for rows in (32, 1024):
        chunks = (rows, 28, 28)
        write_gzip(tmp_path / f"{rows}.h5", chunks, images=images[order], labels=labels[order])
    report = Job(["stint", "inspect", tmp_path / "1024.h5", "--memory-budget", "1M"]).expect(0)
    for said in ("(1024, 28, 28)", "gzip", "sorted by class", "in 10 blocks", "stint pack"):
        assert said in report.output
    recipe = {"config": ROOT / "recipes" / "mlp.yaml", "epochs": 3, "schedule": "linear"}
    refused = Run(tmp_path / "run", data_path=tmp_path / "1024.h5", memory_budget="1M", **recipe)
    refused.start().expect_error(2, "sorted", "stint pack")
    Job(["stint", "pack", tmp_path / "1024.h5", "-o", tmp_path / "packed"]).expect(0)

    def accuracy(name, budget):
        run = Run(tmp_path / f"{name}-{budget}", data_path=tmp_path / name, threads=1, **recipe)
        run.stop_after(70, 1, memory_budget=budget)
        run.finish()
        return run.records("epoch")[-1]["val_accuracy"]

    in_memory = accuracy("32.h5", "1G")
    assert in_memory > 0.8
    assert accuracy("32.h5", "1M") == pytest.approx(in_memory, abs=0.02)
    assert accuracy("packed", "1M") == pytest.approx(in_memory, abs=0.02)


def test_sorted_data_in_pieces_keeps_the_promise(run, tmp_path, untouched):
    rows = classes(2000, 0)
    order = np.argsort(rows["y"])
    write_gzip(tmp_path / "x.h5", (40, 12), x=rows["x"][order], y=rows["y"][order])
    run.settings.update(data_path=tmp_path / "x.h5", val_path=None, memory_budget="64K", epochs=1)
    assert "shuffled in pieces" in run.stop_after(9, 2).output
    run.finish(3, num_workers=2)
    untouched.check(run)


def test_a_shard_that_is_replaced_during_a_launch(run, tmp_path, untouched):
    folder = write_classes(tmp_path / "data", [9] * 40, 1)
    run.settings.update(data_path=folder, memory_budget="8K", save_time="1h")
    job = run.start(fault=Fault("step-000000018", "rename", signal.SIGSTOP, times=1), epochs=999)
    job.wait_for(lambda: job.process.status() == "stopped")
    (folder / "part7.h5").rename(tmp_path / "kept.h5")
    write_shard(folder / "part7.h5", **classes(9, 99))
    job.process.resume()
    job.expect_error(2, "part7.h5 was rewritten")
    assert run.state()["progress"]["step"] == run.records("stop")[0]["step"]
    (tmp_path / "kept.h5").rename(folder / "part7.h5")
    run.finish_soon(2)
    untouched.check(run)


def test_another_target_of_streamed_data_starts_best_afresh(run, tmp_path):
    x = classes(200, 0)["x"]
    data = write_shard(tmp_path / "x.h5", x=x, near=x[:, 0], far=x[:, 1] + 30)
    run.settings.update(data_path=data, val_path=None, memory_budget="8K", loss="mse", input="x")
    run.finish(target="near", lr=0.001)
    run.finish(target="far", lr=0.001, allow_change="target", epochs=7, patience=2)
    assert (len(run.records("epoch")), run.link("best")) == (7, run.link())


def test_a_read_that_fails_on_one_rank_in_mid_training_ends_the_job(stream, untouched):
    stream.stop_after(3)
    fault = Fault("data/1.h5", "pread", error=errno.EIO, first=300, rank=1)
    job = stream.start(3, fault, num_workers=1).expect(75)
    assert "1.h5: Input/output error (on rank 1)" in job.output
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
