"""What finishes a run, and what it keeps."""

import numpy as np
import pytest
from runs import ENDLESS, Run
from shards import classes, write_shard


def test_the_time_limit_stops_a_launch(run, untouched):
    run.start(2, epochs=ENDLESS, time_limit="1.5s").expect(75)
    assert run.records("stop")[0]["reason"] == "time-limit"
    assert run.state()["progress"]["step"] == run.records("stop")[0]["step"] > 0
    run.finish_soon(3)
    untouched.check(run)


def test_the_time_budget_counts_all_launches(run, untouched):
    run.settings["epochs"] = None
    run.finish(2, max_run_time="0.2s")
    spent, step = (run.state()["progress"][key] for key in ("seconds", "step"))
    assert spent >= 0.2
    assert "already finished" in run.finish(max_run_time=f"{spent}s").output
    run.finish(3, max_run_time=f"{spent + 1e-7}s")
    assert run.state()["progress"]["step"] == step + 1
    run.settings["max_steps"] = step + 1
    assert run.weights() == untouched.twin_of(run).weights()


def test_patience_counts_across_launches(run, tmp_path):
    wrong = classes(40, seed=3)
    wrong["y"] = (wrong["y"] + 1) % 4
    run.settings.update(
        val_path=write_shard(tmp_path / "wrong.h5", **wrong), epochs=None, patience=3
    )
    run.stop_after(25, 2)
    run.finish()
    assert [epoch["epoch"] for epoch in run.records("epoch")] == [1, 2, 3, 4]
    assert run.records("stop")[-1]["detail"] == "patience"


def test_retention(run):
    run.settings.update(epochs=5, save_steps=4, save_interval=2, keep_last=2, val_path=None)
    run.finish(val_fraction=0, save_time="1h")
    assert run.checkpoints() == [f"step-{step:09}" for step in (22, 44, 52, 55)]
    assert run.link("best") is None
    saves = run.records("checkpoint")
    assert [save["step"] for save in saves] == sorted({*range(4, 55, 4), *range(11, 56, 11)})
    files = (run.path / "latest").iterdir()
    assert saves[-1]["bytes"] == sum(f.stat().st_size for f in files if f.name != "manifest.json")


@pytest.mark.parametrize("save_time", [None, "50ms"])
def test_time_alone_brings_a_save(tmp_path, save_time):
    run = Run(tmp_path / "run", data_path="synthetic", num_samples=10**12, threads=1)
    run.start(2, save_time=save_time).wait_for(run.link)
    assert run.state()["train_sampler"]["epoch"] == 0


def poison(run, tmp_path, rows, value):
    data = classes(211, seed=1)
    data["x"][rows] = value
    path = write_shard(tmp_path / "poisoned.h5", **data)
    run.settings.update(data_path=path, raw_values=True, no_shuffle=True)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_all_ranks_skip_a_step_that_is_not_finite_in_one_lane(run, untouched, tmp_path, value):
    poison(run, tmp_path, 57, value)
    run.stop_after(2, 3)
    before = run.weights()
    assert "step 3 was skipped" in run.stop_after(1, 3).output
    assert (run.link(), run.weights()) == ("step-000000003", before)
    assert set(run.state()["optimizer"]["updates"].values()) == {2}
    run.finish(2)
    assert [s["step"] for s in run.records("step") if s.get("skipped")] == [3, 14, 25]
    assert all(np.isfinite(epoch["train_loss"]) for epoch in run.records("epoch"))
    untouched.check(run)


def test_several_bad_steps_in_a_row_exit_4_also_across_launches(run, tmp_path):
    poison(run, tmp_path, slice(40, 200), np.nan)
    run.stop_after(5, 2)
    run.start(3).expect_error(4, "steps 3 to 7")
    assert run.records("stop")[-1]["reason"] == "diverged"


def test_weights_that_overflow_are_never_saved(run):
    run.start(2, optimizer="sgd", lr=1e39, save_steps=1).expect_error(4, "was not saved")
    assert run.checkpoints() == []


def test_an_epoch_with_no_finite_step_is_not_a_finished_run(run, tmp_path):
    poison(run, tmp_path, slice(None), np.nan)
    run.start(num_samples=50, epochs=1).expect_error(4)
