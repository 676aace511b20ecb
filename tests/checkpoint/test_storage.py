"""Disks that fill up or refuse, and jobs that meet in one directory."""

import errno
import os
import signal
import subprocess

import pytest
from cluster import need
from jobs import Fault, Job, is_running, mpirun, send, wait_until
from runs import ENDLESS, contents
from shards import classes, write_shard


def test_with_no_room_for_a_copy_saves_pause_and_the_promise_holds(run, untouched, tmp_path):
    private = ["unshare", "--map-root-user", "--mount"]
    need(subprocess.run([*private, "true"]).returncode == 0, "there are no mount namespaces")
    (memory := tmp_path / "meminfo").write_text("MemTotal: 8000000 kB\nMemAvailable: 1 kB\n")
    short = [*private, "sh", "-c", 'mount --bind "$0" /proc/meminfo && exec "$@"', memory]
    kill = Fault("step-000000008", signal=signal.SIGKILL, rank=0).prefix()
    job = Job([*short, *mpirun(2), *kill, *run.command(save_steps=4)])
    assert job.wait() != 0
    assert "each save pauses training" in job.output
    assert run.link() == "step-000000004"
    Job([*short, *mpirun(3), *run.command()]).expect(0)
    untouched.check(run)


def test_one_ranks_write_fails_and_training_goes_on(run, untouched):
    job = run.start(3, Fault("optimizer-00001", "write", error=errno.EDQUOT, times=2), save_steps=4)
    assert job.expect(0).output.count("could not save") == 2
    assert "Disk quota exceeded (on rank 1)" in job.output
    untouched.check(run)


@pytest.mark.parametrize(
    "fault",
    [
        Fault("manifest.json", "fsync", times=1),
        Fault("latest", "symlink", times=1),
        Fault("metrics.jsonl", "write", first=3, times=2),
    ],
    ids=["manifest", "link", "history"],
)
def test_the_last_save_is_tried_again(run, untouched, fault):
    run.settings["epochs"] = 1
    assert "could not save" in run.finish(2, fault=fault).output
    untouched.check(run)


def test_the_best_epochs_save_is_written_on_the_retry(run, untouched, tmp_path):
    wrong = classes(40, seed=3)
    wrong["y"] = (wrong["y"] + 1) % 4
    run.settings["val_path"] = write_shard(tmp_path / "wrong.h5", **wrong)
    job = run.finish(2, fault=Fault("draft/model", "write", times=1), save_time="1h")
    assert "could not save" in job.output
    untouched.check(run)
    assert run.link("best") == "step-000000011"
    assert run.weights("best") == untouched.twin_of(run).weights("best")


def test_repeated_failure_ends_the_job_and_the_older_checkpoint_stays(run, untouched):
    run.stop_after(4)
    before = contents(run.path / "checkpoints")
    job = run.start(2, Fault("draft/model", "write"), epochs=ENDLESS, log_interval=10**6)
    job.expect_error(1, "step-000000004 is intact", "No space left")
    assert contents(run.path / "checkpoints") == before
    run.finish()
    untouched.check(run)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (Fault("/run/", error=errno.EROFS), "Read-only file system"),
        (Fault("/run/", "symlink", error=errno.EPERM), "cannot make the symlink"),
    ],
    ids=["read-only", "no symlinks"],
)
def test_a_directory_that_cannot_hold_checkpoints_is_found_at_start(run, fault, said):
    fault.path = f"{run.path}/"
    assert " samples/s" not in run.start(2, fault).expect_error(1, said).output


@pytest.fixture
def tiny_disk(tmp_path):
    """A tmpfs of 1 MiB, mounted in a namespace of its own and reached through /proc."""
    mount = tmp_path / "disk"
    mount.mkdir()
    script = 'mount -t tmpfs -o size=1m tiny "$1" && echo mounted && exec sleep infinity'
    for options in (["--mount"], ["--mount", "--map-root-user"]):
        if subprocess.run(["unshare", *options, "true"], capture_output=True).returncode == 0:
            holder = Job(["unshare", *options, "sh", "-c", script, "sh", mount])
            holder.wait_for("mounted")
            return type(mount)(f"/proc/{holder.process.pid}/root{mount}")
    return need(False, "mounting a file system needs root or user namespaces")


def fill(path):
    with path.open("ab", buffering=0) as file:
        try:
            while True:
                file.write(bytes(4096))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise


def test_a_real_disk_fills_up_and_is_freed(run, untouched, tiny_disk):
    run.path = tiny_disk / "run"
    run.settings.update(log_interval=500, data_path="synthetic", val_path=None, num_samples=10**6)
    run.settings.update(epochs=None, keep_last=1)
    job = run.start(2, epochs=ENDLESS, save_time="20ms")
    job.wait_for(run.link)

    def failed():
        fill(tiny_disk / "filler")
        return "could not save" in job.output

    job.wait_for(failed)
    Job(["stint", "verify", run.path]).expect(0)
    older = run.link()
    (tiny_disk / "filler").unlink()
    job.wait_for(lambda: run.link() != older)
    send(job.ranks()[0], signal.SIGTERM)
    job.expect(75)
    assert "No space left on device" in job.output
    run.settings["max_steps"] = run.state()["progress"]["step"] + 5
    run.finish(3)
    untouched.check(run)


def test_a_full_disk_is_pruned_to_a_lower_keep_last(run, untouched, tiny_disk):
    run.path = tiny_disk / "run"
    run.stop_after(9, save_steps=1, keep_last=9)
    fill(tiny_disk / "filler")
    run.finish(keep_last=1)
    untouched.check(run)


def test_a_real_disk_that_is_too_small_is_found_at_start(run, tiny_disk):
    run.path = tiny_disk / "run"
    run.start(2, data_path="synthetic", val_path=None, model_config=None).expect_error(
        1, "of free space, and a checkpoint needs 3.1 MiB"
    )


def test_a_second_job_is_refused_and_the_first_goes_on(run):
    run.settings.update(data_path="synthetic", val_path=None, num_samples=10**9, log_interval=500)
    no_flock = Fault("", "flock", error=errno.ENOSYS)
    first = run.start_endless(fault=no_flock)
    run.start(2, no_flock).expect_error(3, f"in use by process {first.process.pid} on")
    send(first.process, signal.SIGTERM)
    first.expect(75)
    assert len(run.records("start")) == 1


def test_of_jobs_that_start_together_one_owns_the_directory(run):
    run.settings.update(data_path="synthetic", val_path=None, num_samples=10**9)
    run.start_endless().kill()
    jobs = [run.start() for _ in range(4)]
    wait_until(lambda: sum(job.process.poll() == 3 for job in jobs) == 3)
    assert sum(" samples/s" in job.output for job in jobs) == 1
    assert len(run.records("start")) == 2


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_restart_waits_out_ranks_that_outlive_their_mpirun(run, untouched, ranks):
    job = run.start_endless(ranks)
    orphans = job.ranks()
    send(job.process, signal.SIGKILL)
    run.stop_after(3, epochs=ENDLESS)
    wait_until(lambda: not any(map(is_running, orphans)))
    run.finish_soon()
    untouched.check(run)


@pytest.mark.parametrize(
    "moment",
    [Fault("checkpoints/step-000000011", "rename"), Fault("/latest", "rename")],
    ids=["commit", "link"],
)
def test_a_frozen_owner_that_wakes_changes_nothing(run, untouched, moment):
    moment.signal, moment.times = signal.SIGSTOP, 1
    frozen = run.start(fault=moment)
    frozen.wait_for(lambda: frozen.process.status() == "stopped")
    assert "taking over from process" in run.finish(2, keep_last=1).output
    before = contents(run.path)
    send(frozen.process, signal.SIGCONT)
    frozen.expect_error(3, "another job has taken over")
    assert contents(run.path) == before
    untouched.check(run)


def test_an_owner_that_froze_in_its_start_finds_itself_replaced(run, untouched):
    frozen = run.start(fault=Fault("part1.h5", "pread", signal=signal.SIGSTOP, times=1))
    frozen.wait_for(lambda: frozen.process.status() == "stopped")
    run.finish()
    send(frozen.process, signal.SIGCONT)
    frozen.expect_error(3, "another job has taken over")
    untouched.check(run)


def test_a_rank_whose_mpirun_is_killed_before_it_starts_ends(run, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    waiting = ["sh", "-c", 'echo waits; exec >"$0.log" 2>&1; read -r _ <"$0"; exec "$@"', gate]
    job = Job([*mpirun(1), *waiting, *run.command(epochs=ENDLESS)])
    job.wait_for("waits")
    family = job.processes()
    send(job.process, signal.SIGKILL)
    job.wait()
    with gate.open("r+b", buffering=0) as opened:
        opened.write(b"\n")
        wait_until(lambda: not any(map(is_running, family)))
    assert not run.link()


def test_a_run_directory_that_ranks_do_not_share_is_found_at_start(run, tmp_path):
    # One path that leads each rank to a directory of its own, as a node-local disk does.
    command = run.command(run_dir="/proc/self/cwd/run")
    for name in "ab":
        (tmp_path / name / "run").mkdir(parents=True)
    job = Job(
        [
            *mpirun(1),
            "--wdir",
            tmp_path / "a",
            *command,
            ":",
            "-n",
            "1",
            "--wdir",
            tmp_path / "b",
            *command,
        ]
    )
    job.expect_error(2, "all nodes share")
    assert not list((tmp_path / "a" / "run").iterdir())
