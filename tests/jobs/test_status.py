"""`stint status` on runs in each of their states."""

import shutil

import pytest
from inference import evaluate, start
from jobs import Fault, Job
from runs import contents, flip_byte, status


def test_status_follows_a_run_through_its_states(run):
    def brief():
        (row,) = status(run.path)
        return row["state"], row["step"], row["epoch"], row["restarts"]

    run.stop_after(14, 2)
    before = contents(run.path)
    assert brief() == ("stopped", 14, 1, 0)
    assert contents(run.path) == before
    run.finish()
    assert brief() == ("finished", 33, 3, 1)
    lines = Job(["stint", "status", run.path]).expect(0).output.splitlines()
    assert lines[1].split()[1:7] == [str(run.path), "finished", "33", "3", "100%", "val_loss"]
    job = run.start_endless()
    assert brief()[0] == "running"
    job.kill()
    assert brief() == (
        "stopped",
        run.state()["progress"]["step"],
        run.state()["train_sampler"]["epoch"],
        2,
    )
    for checkpoint in (run.path / "checkpoints").iterdir():
        flip_byte(checkpoint / "state.json")
    assert brief()[0] == "failed"


def test_status_of_a_diverged_run_and_of_no_run(run, tmp_path):
    Job(["stint", "status", tmp_path]).expect_error(2, "not a run directory")
    run.start(optimizer="sgd", lr=1e39).expect(4)
    assert [(row["state"], row["reason"][:17]) for row in status(tmp_path)] == [
        ("failed", "training diverged")
    ]


def test_goodput_counts_the_time_of_a_launch_that_hung(run):
    run.start(fault=Fault("optimizer-00000", "fsync", hang=True), hang_timeout="3s").expect(75)
    run.finish()
    first, second = run.records("start")
    hung = second["predecessor"]["time"] - first["allocated_since"]
    assert hung > 2
    allocated = hung + run.records("stop")[0]["time"] - second["allocated_since"]
    assert status(run.path)[0]["goodput"] == pytest.approx(
        run.state()["progress"]["seconds"] / allocated
    )


def test_a_run_that_trains_shows_where_it_is_now(run):
    job = run.start(
        epochs=10**6,
        save_time="1h",
        val_path=None,
        val_fraction=0,
        data_path="synthetic",
        num_samples=10**8,
        log_interval=10**9,
    )
    job.wait_for(lambda: run.records("start"))
    (row,) = job.wait_for(lambda: [own for own in status(run.path) if own["seconds_left"]])
    assert (row["state"], run.link()) == ("running", None)
    assert min(row["step"], row["loss"], row["goodput"]) > 0
    assert "loss " in Job(["stint", "status", run.path]).expect(0).output


def test_a_run_that_starts_says_so(run):
    run.stop_after(2)
    job = run.start(fault=Fault("part1.h5", "pread", pause=True))
    job.wait_for("paused by the test")
    assert [(own["state"], own["reason"], own["step"]) for own in status(run.path)] == [
        ("running", "starting", 2)
    ]


def test_a_finished_run_without_its_records_or_its_best(run):
    run.settings |= {"best_metric": "val_loss", "best_mode": "max"}
    run.finish()
    (run.path / "metrics.jsonl").unlink()
    assert status(run.path)[0]["state"] == "finished"
    shutil.rmtree(run.path / "checkpoints" / (best := run.link("best")))
    start("eval", run_dir=run.path).expect_error(2, best, "--checkpoint latest")
    assert evaluate(run_dir=run.path, checkpoint="latest")["val_loss"] > 0
