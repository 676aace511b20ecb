"""Stops a run at chosen places, and resumes it."""

import json
import shutil
import signal

import h5py
import pytest
import yaml
from jobs import Fault, Job
from runs import Run, contents
from shards import classes, write_classes, write_shard


@pytest.mark.parametrize("steps", [10, 11, 12], ids=["before", "on", "after"])
def test_stop_around_an_epochs_end(run, untouched, steps):
    run.stop_after(steps, 2)
    assert run.link() == f"step-{steps:09}"
    run.finish(3)
    untouched.check(run)
    assert [epoch["train_examples"] for epoch in run.records("epoch")] == [211] * 3


@pytest.mark.parametrize(
    ("number", "round_"), [(signal.SIGKILL, 1), (signal.SIGKILL, 7), (signal.SIGTERM, 3)]
)
def test_stop_inside_validation(run, untouched, shards, number, round_):
    run.settings["val_path"] = shards / "train"
    fault = Fault(f"step-000000011-val-{round_:06}", "rename", signal=number)
    job = run.start(2, fault, save_steps=1)
    assert (job.wait() == 75) == (number == signal.SIGTERM)
    assert run.link().startswith("step-000000011-val-")
    assert run.state()["val_meter"]["samples"] == 20 * int(run.link()[-6:])
    run.finish(3)
    untouched.check(run)


def test_each_epoch_trains_on_every_sample_once_in_a_new_order(run, tmp_path):
    # With no learning and no dropout, a one-sample step's loss tells which sample it was.
    (tmp_path / "plain.yaml").write_text("dropout: 0")
    run.settings.update(
        lr=0, batch_size=1, global_batch_size=1, model_config=tmp_path / "plain.yaml"
    )
    for steps in (210, 1, 1, 300):
        run.stop_after(steps)
    run.finish(2)
    losses = [record["loss"] for record in run.records("step")]
    epochs = [losses[:211], losses[211:422], losses[422:]]
    assert len(set(epochs[0])) == 211
    assert sorted(epochs[0]) == sorted(epochs[1]) == sorted(epochs[2])
    assert len(set(map(tuple, epochs))) == 3


def test_prefetched_batches_are_not_counted(run, untouched):
    run.stop_after(7, 2, num_workers=8)
    assert run.state()["train_sampler"] == {"epoch": 0, "position": 140}
    run.stop_after(7, num_workers=1)
    run.finish(3, num_workers=3)
    untouched.check(run)


def test_resume_on_other_rank_counts(run, untouched):
    for ranks in (4, 2, 3, 1):
        run.stop_after(6, ranks)
    assert "2 of 7 ranks have no lane" in run.finish(7).output
    starts = run.records("start")
    assert [(s["ranks"], s["lanes"]) for s in starts] == [(n, 5) for n in (4, 2, 3, 1, 7)]
    assert [s["resumed_from"] for s in starts] == [None] + [f"step-{n:09}" for n in (6, 12, 18, 24)]
    untouched.check(run)


@pytest.mark.parametrize("killed_at", [None, "draft", "part1.h5"])
def test_lanes_come_from_the_first_launch_only(run, untouched, killed_at):
    run.settings["global_batch_size"] = 24
    derived = {"global_batch_size": None, "grad_accum": 2}
    if killed_at:
        run.start(3, Fault(killed_at, "mkdir,pread", signal.SIGKILL), **derived).wait()
        assert not run.checkpoints()
    else:
        run.stop_after(3, 3, **derived)
    run.finish(2, **derived)
    assert yaml.safe_load((run.path / "config.yaml").read_text())["global-batch-size"] == 24
    untouched.check(run)


def test_fewer_samples_than_ranks(run, untouched):
    run.settings.update(num_samples=3, batch_size=1, global_batch_size=5)
    run.stop_after(1, 4, num_workers=1)
    run.finish(6)
    untouched.check(run)
    assert {(e["train_examples"], e["val_examples"]) for e in run.records("epoch")} == {(3, 21)}


def test_the_learning_rate_goes_on_across_restarts(run, untouched):
    run.settings.update(schedule="cosine", warmup_steps=7, optimizer="sgd", momentum=0.9)
    run.stop_after(4, 2)
    run.stop_after(13, 3)
    run.finish()
    untouched.check(run)
    assert len({step["lr"] for step in run.records("step")}) == 9


def test_best_stays_when_epochs_after_a_restart_are_worse(run, tmp_path):
    wrong = classes(40, seed=3)
    wrong["y"] = (wrong["y"] + 1) % 4  # The better it learns, the worse it validates.
    run.settings.update(val_path=write_shard(tmp_path / "wrong.h5", **wrong), epochs=6, keep_last=1)
    run.stop_after(11, 2)
    first = run.weights()
    run.finish(3)
    losses = [epoch["val_loss"] for epoch in run.records("epoch")]
    assert min(losses[1:]) > losses[0]
    assert (run.link("best"), run.weights("best")) == ("step-000000011", first)
    assert run.checkpoints() == ["step-000000011", "step-000000066"]


def test_records_past_the_checkpoint_and_a_torn_line_are_dropped(run, untouched):
    run.settings.update(batch_size=1, global_batch_size=1, epochs=1)
    fault = Fault("checkpoints/step-000000150", "rename", signal=signal.SIGKILL)
    run.start(fault=fault, save_steps=50, save_time="1h").expect(-signal.SIGKILL)
    assert run.link() == "step-000000100"
    assert run.records("step")[-1]["step"] >= 150
    with (run.path / "metrics.jsonl").open("a") as file:
        file.write('{"event":"step","step":15')
    run.finish(2)
    assert [record["step"] for record in run.records("step")] == list(range(1, 212))
    assert [record["step"] for record in run.records("start")] == [0, 100]
    untouched.check(run)


def test_a_launch_after_the_end_changes_nothing(run):
    run.finish(2)
    before = contents(run.path)
    assert "already finished" in run.finish(3).output
    assert contents(run.path) == before
    assert {path.name for path in run.path.iterdir()} == {
        *("best", "checkpoints", "config.yaml", "latest", "metrics.jsonl", "tensorboard")
    }


def test_a_run_that_ends_in_mid_epoch_validates_once_and_can_go_on(run, untouched):
    run.finish(2, max_steps=15)
    last = run.records("epoch")[-1]
    assert (last["step"], last["partial"], last["train_examples"], last["val_examples"]) == (
        15,
        True,
        80,
        21,
    )
    run.finish(3)
    assert run.weights() == untouched.twin_of(run).weights()
    assert run.progress() == untouched.twin_of(run).progress()


def test_a_limit_lowered_onto_the_saved_step_overwrites_nothing(run):
    run.stop_after(5)
    before = contents(run.path / "checkpoints" / "step-000000005")
    run.finish(max_steps=5, save_steps=1)
    assert run.link() == run.link("best") == "step-000000005-end"
    assert contents(run.path / "checkpoints" / "step-000000005") == before
    assert "already finished" in run.finish(max_steps=5).output


def test_a_trillion_samples_resume_like_ten_thousand(tmp_path):
    peaks = []
    for samples in (10**4, 10**12):
        run = Run(tmp_path / str(samples), data_path="synthetic", num_samples=samples, threads=1)
        run.stop_after(2)
        job = run.start_endless()
        status = job.ranks()[0].memory_info()
        peaks.append(status.rss)
        job.kill()
        assert run.records("start")[1]["resumed_from"] == "step-000000002"
    assert abs(peaks[1] - peaks[0]) < 20e6


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"lr": 0.02}, "lr was 0.01 and is 0.02"),
        ({"seed": 5}, "seed was 0 and is 5"),
        ({"batch_size": 5, "global_batch_size": None}, "batch-size was 4 and is 5"),
        ({"global_batch_size": 40}, "global-batch-size was 20 and is 40"),
        ({"global_batch_size": None, "grad_accum": 3}, "grad-accum was 1 and is 3"),
        ({"optimizer": "sgd"}, "optimizer was adam and is sgd"),
        ({"schedule": "cosine"}, "schedule was constant and is cosine"),
        ({"model_config": None}, '{"hidden":[24,17],"dropout":0.2}'),
        ({"val_path": None}, "val-fraction was unset and is 0.2"),
    ],
)
def test_a_changed_setting_is_refused(run, change, said):
    run.stop_after(3)
    before = contents(run.path)
    run.start(**change).expect_error(2, said, "--allow-change")
    assert contents(run.path) == before


@pytest.mark.parametrize(
    "change",
    [
        {"lr": 0.5},
        {"optimizer": "sgd"},
        {"batch_size": 10},
        {"schedule": "cosine"},
        {"num_samples": 30},
    ],
)
def test_a_named_change_is_allowed_and_then_stands(run, change):
    run.stop_after(3, 2)
    job = run.stop_after(1, 2, allow_change=",".join(change), **change)
    assert "allowed change" in job.output
    run.start().expect_error(2, "differs")
    run.finish(**change)


def rewrite_one_label(folder):
    with h5py.File(folder / "part1.h5", "r+") as file:
        file["y"][20] = (file["y"][20] + 1) % 4


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda folder: write_shard(folder / "new.h5", **classes(5, 0)), "new.h5 was added"),
        (lambda folder: (folder / "part2.h5").unlink(), "part2.h5 was removed"),
        (lambda folder: write_shard(folder / "part1.h5", **classes(5, 0)), "part1.h5 had 37 rows"),
        (rewrite_one_label, "part1.h5 was rewritten"),
    ],
    ids=["added", "removed", "shorter", "rewritten"],
)
def test_changed_shards_are_refused(run, tmp_path, edit, said):
    folder = run.settings["data_path"] = write_classes(tmp_path / "data", [100, 37, 74], seed=1)
    run.stop_after(3)
    edit(folder)
    run.start(2).expect_error(2, said, "--allow-change data")
    run.finish(allow_change="data")


@pytest.mark.parametrize(
    "change", [{"loss": "mse"}, {"num_samples": 200}, {"ignore_label": 0}], ids=str
)
def test_an_allowance_admits_no_rewritten_inputs(run, tmp_path, change):
    folder = run.settings["data_path"] = write_classes(tmp_path / "data", [100, 37, 74], seed=1)
    run.stop_after(3)
    allowed = {"allow_change": ",".join([*change, "num-classes"]), "dry_run": True, **change}
    unchanged = run.start(**allowed)
    unchanged.wait()
    assert "rewritten" not in unchanged.output
    with h5py.File(folder / "part0.h5", "r+") as file:
        file["x"][20, 3] += 1
    run.start(**allowed).expect_error(2, "part0.h5 was rewritten")


def test_data_that_was_copied_elsewhere_is_accepted(run, untouched, shards, tmp_path):
    run.stop_after(3)
    local = shutil.copytree(shards, tmp_path / "node local", copy_function=shutil.copyfile)
    run.finish(2, data_path=local / "train" / "part{0..2}.h5", val_path=local / "val" / "*.h5")
    untouched.check(run)


@pytest.mark.parametrize("links", ["kept", "resolved", "dropped"])
def test_the_run_directory_can_be_moved_or_copied(run, untouched, tmp_path, links):
    run.stop_after(14, 2)
    ignore = shutil.ignore_patterns("latest", "best") if links == "dropped" else None
    copy = shutil.copytree(run.path, tmp_path / "copy", symlinks=links == "kept", ignore=ignore)
    shutil.rmtree(run.path)
    run.path = copy
    Job(["stint", "train", "--config", copy / "config.yaml"]).expect(0)
    untouched.check(run)


@pytest.mark.parametrize("source", ["", "latest", "checkpoints/step-000000011"])
def test_resume_starts_from_another_directory(run, untouched, tmp_path, source):
    run.stop_after(14, 2)
    before = contents(run.path)
    other = Run(tmp_path / "other", **run.settings, load_dir=run.path / source)
    other.stop_after(2, 3)
    assert other.records("start")[0]["step"] == (11 if "step" in source else 14)
    assert "--resume is passed over" in other.finish().output
    assert other.weights() == untouched.twin_of(run).weights()
    assert contents(run.path) == before


def test_state_holds_the_history(run):
    run.finish()
    saved = json.loads((run.path / "latest" / "state.json").read_text())["history"]["epochs"]
    assert [e["val_loss"] for e in saved] == [e["val_loss"] for e in run.records("epoch")]


@pytest.mark.parametrize("change", ["metric", "data"])
def test_another_measure_starts_best_and_patience_afresh_and_keeps_the_old_best(
    run, tmp_path, change
):
    run.finish(keep_last=1)
    old_best = run.link("best")
    harder = classes(40, seed=3)
    harder["y"][:20] = 0
    new = {"val_path": write_shard(tmp_path / "harder.h5", **harder), "allow_change": "data"}
    if change == "metric":
        new = {"best_metric": "val_accuracy"}
    assert "starts afresh" in run.finish(keep_last=1, epochs=5, **new).output
    assert run.link("best") > old_best
    assert old_best in run.checkpoints()
    assert run.state()["history"]["compared_from"] == (3 if change == "data" else 0)


@pytest.mark.parametrize("schedule", ["cosine", "linear"])
def test_a_schedule_that_has_ended_must_be_stretched(run, schedule):
    run.finish(schedule=schedule, epochs=2)
    run.start(schedule=schedule, epochs=4).expect_error(2, "to 0", "--allow-change schedule")
    run.finish(schedule=schedule, epochs=4, allow_change="schedule")
    assert run.records("step")[22]["lr"] == pytest.approx(0.005)


def test_validation_after_a_lowered_limit_is_saved_as_it_goes(run):
    run.stop_after(5)
    run.start(max_steps=5, time_limit="1ms").expect(75)
    assert run.link() == "step-000000005-end-val-000001"
    run.finish(2, max_steps=5)
    assert run.records("epoch")[0]["val_examples"] == 21
