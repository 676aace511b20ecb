"""Checkpoints that are unfinished, damaged, foreign or old."""

import itertools
import json
import shutil
import signal
from pathlib import Path

import pytest
from jobs import Fault, Job
from runs import Run, contents, flip_byte


def verify(path):
    return Job(["stint", "verify", path])


# Writes are left out: a kill between two is a kill before the next sync, with less data.
@pytest.mark.parametrize(
    "operations",
    [
        "rename,symlink",
        pytest.param("create,fsync,rename,symlink,mkdir,remove", marks=pytest.mark.slow),
    ],
)
def test_a_kill_at_each_operation_of_a_commit_and_of_pruning(run, untouched, tmp_path, operations):
    run.settings.update(epochs=2, keep_last=1, log_interval=100)
    run.stop_after(12)
    origin = run.path
    survivors = set()
    for operation in itertools.count(1):
        run.path = shutil.copytree(origin, tmp_path / str(operation), symlinks=True)
        fault = Fault(str(run.path), operations, signal.SIGKILL, first=operation)
        if run.start(fault=fault).wait() == 0:
            break
        assert (run.path / "latest" / "manifest.json").exists()
        survivors.add(tuple(run.checkpoints()))
        assert "damaged" not in run.finish().output
        untouched.check(run)
        assert not list(run.path.glob(".*"))
    # Before the commit, after it, and in and after the pruning of two older checkpoints.
    assert len(survivors) == 4


def test_an_unfinished_directory_with_a_higher_number(run, untouched):
    run.stop_after(5)
    unfinished = shutil.copytree(run.path / "latest", run.path / "checkpoints" / "step-000000022")
    (unfinished / "manifest.json").unlink()
    (run.path / "checkpoints" / "step-000000900").mkdir()
    run.stop_after(1, 2)
    assert run.checkpoints() == ["step-000000005", "step-000000006"]
    run.finish()
    untouched.check(run)


def truncate(path):
    path.write_bytes(path.read_bytes()[:-9])


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("model.safetensors", flip_byte),
        ("optimizer-00001.safetensors", truncate),
        ("optimizer-00000.safetensors", Path.unlink),
        ("state.json", flip_byte),
        ("manifest.json", flip_byte),
        ("manifest.json", Path.unlink),
    ],
)
def test_damage_is_named_and_set_aside_and_all_ranks_fall_back(run, untouched, name, damage):
    run.stop_after(14, 2)
    verify(run.path).expect(0)
    damage(run.path / "latest" / name)
    damaged, before = contents(run.path / "latest"), contents(run.path)

    report = verify(run.path).expect(3).output
    assert "step-000000011: ok" in report
    assert f"step-000000014: DAMAGED: {name}" in report
    assert contents(run.path) == before

    assert f"step-000000014 is damaged: {name}" in run.finish(3).output
    assert run.records("start")[-1]["resumed_from"] == "step-000000011"
    assert contents(run.path / "set-aside" / "step-000000014") == damaged
    untouched.check(run)


def test_a_dangling_latest(run, untouched):
    run.stop_after(14)
    shutil.rmtree((run.path / "latest").resolve())
    assert "latest: DAMAGED" in verify(run.path).expect(3).output
    run.finish(2)
    untouched.check(run)


def test_a_finished_run_with_a_stale_latest_is_repaired(run):
    run.finish()
    (run.path / "latest").unlink()
    (run.path / "latest").symlink_to("checkpoints/step-000000011")
    run.finish()
    assert run.link() == "step-000000033"


@pytest.mark.parametrize("loss", ["damaged", "deleted"])
def test_no_usable_checkpoint_is_never_a_silent_start(run, loss):
    run.stop_after(14)
    for checkpoint in (run.path / "checkpoints").iterdir():
        flip_byte(checkpoint / "model.safetensors") if loss == "damaged" else shutil.rmtree(
            checkpoint
        )
    before = contents(run.path)
    for ranks in (2, None):
        run.start(ranks).expect_error(3, "no checkpoint", "usable")
    assert contents(run.path) == before


def test_resume_from_a_path_that_will_not_do(run, tmp_path):
    run.stop_after(3)
    flip_byte(run.path / "latest" / "run.json")
    other = Run(tmp_path / "other", **run.settings)
    other.start(2, resume=run.path / "latest").expect_error(3, "run.json")
    other.start(resume=tmp_path / "nowhere").expect_error(2, "not a directory")
    other.start(resume=tmp_path).expect_error(2, "holds no checkpoint")
    assert not other.path.exists()


def test_the_users_files_are_never_deleted(run):
    run.stop_after(1)
    mine = [
        "notes.txt",
        "checkpoints/step-7/a",
        "checkpoints/old.pt",
        "checkpoints/step-000000001/plot.png",
    ]
    for name in [*mine, "config.yaml"]:
        (run.path / name).parent.mkdir(exist_ok=True)
        (run.path / name).write_text("mine")
    run.finish(keep_last=1, save_steps=2)
    for name in [*mine, "set-aside/config.yaml"]:
        assert (run.path / name).read_text() == "mine"


def test_a_newer_format_is_refused_with_both_versions(run):
    run.stop_after(14)
    manifest = run.path / "latest" / "manifest.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format_version": 7}))
    before = contents(run.path)
    run.start(2).expect_error(3, "format 7", "up to format 1")
    assert "format 7" in verify(run.path).expect(3).output
    assert contents(run.path) == before


def test_a_run_whose_checkpoints_and_links_were_purged_does_not_start_again(run):
    run.stop_after(14)
    shutil.rmtree(run.path / "checkpoints")
    for link in ("latest", "best"):
        (run.path / link).unlink()
    before = contents(run.path)
    run.start(2).expect_error(3, "they are gone")
    verify(run.path).expect(3)
    assert contents(run.path) == before


def test_the_users_files_with_stints_names_are_set_aside(run):
    run.path.mkdir()
    (run.path / "best").symlink_to("../elsewhere")
    (run.path / "metrics.jsonl").write_text('{"loss": NaN}')
    run.finish()
    assert (run.path / "set-aside" / "best").readlink() == Path("../elsewhere")
    assert (run.path / "set-aside" / "metrics.jsonl").read_text() == '{"loss": NaN}'
