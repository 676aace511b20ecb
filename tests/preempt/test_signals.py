"""Signals, the STOP file, and ranks that die or hang."""

import errno
import os
import signal
import subprocess

import pytest
from jobs import PATIENCE, Fault, Job, is_open_mpi, mpirun, plugin, send
from runs import ENDLESS, Run


def check_clean_stop(run, untouched, reason):
    stop = run.records("stop")[-1]
    assert stop["reason"] == reason
    assert run.state()["progress"]["step"] == stop["step"] == run.records("step")[-1]["step"]
    run.finish_soon(2)
    untouched.check(run)


@pytest.mark.parametrize(
    ("number", "rank"),
    [(signal.SIGTERM, 2), (signal.SIGINT, 0), (signal.SIGUSR1, 1), (signal.SIGUSR2, 2)],
)
def test_a_signal_to_one_rank_stops_all(run, untouched, number, rank):
    job = run.start_endless(3)
    send(job.ranks()[rank], number)
    job.expect(75)
    check_clean_stop(run, untouched, number.name)


@pytest.mark.parametrize(("ranks", "number"), [(3, signal.SIGUSR1), (None, signal.SIGINT)])
def test_a_signal_to_the_process_group(run, untouched, ranks, number):
    job = run.start_endless(ranks)
    os.killpg(job.process.pid, number)
    job.expect(75)
    check_clean_stop(run, untouched, number.name)


def test_signals_that_keep_coming(run, untouched):
    job = run.start_endless(3)
    ranks = job.ranks()

    def signal_again():
        for rank in ranks:
            send(rank, signal.SIGTERM)
        return job.process.poll() is not None

    job.wait_for(signal_again)
    job.expect(75)
    check_clean_stop(run, untouched, "SIGTERM")


def catches_term(process):
    with open(f"/proc/{process.pid}/status") as status:
        caught = next(line for line in status if line.startswith("SigCgt")).split()[1]
    return int(caught, 16) >> (signal.SIGTERM - 1) & 1


def test_a_signal_while_the_libraries_load(run):
    job = run.start(2, epochs=ENDLESS)
    send(job.wait_for(lambda: [r for r in job.ranks() if catches_term(r)])[0], signal.SIGTERM)
    job.expect(75)


@pytest.mark.parametrize(("path", "rank"), [("part1.h5", 1), ("model.safetensors", 1)])
def test_a_signal_while_data_or_a_checkpoint_is_read(run, untouched, path, rank):
    run.stop_after(4)
    job = run.start(2, Fault(path, "pread", signal=signal.SIGTERM, rank=rank)).expect(75)
    assert job.output.count("stopped by SIGTERM during start-up") == 1
    assert run.link() == "step-000000004"
    run.finish()
    untouched.check(run)


def test_a_signal_in_a_save_lets_it_end_and_makes_one_more(run, untouched):
    fault = Fault("optimizer-00001", "write", signal=signal.SIGTERM, times=1)
    run.start(2, fault, epochs=ENDLESS, save_steps=5).expect(75)
    assert run.records("checkpoint")[0]["step"] == 5
    check_clean_stop(run, untouched, "SIGTERM")


def test_the_stop_file_stops_the_run_until_the_user_removes_it(run, untouched):
    job = run.start_endless(2)
    (run.path / "STOP").touch()
    job.expect(75)
    latest = run.link()
    assert "remove it" in run.start(epochs=ENDLESS).expect(75).output
    assert run.link() == latest
    (run.path / "STOP").unlink()
    check_clean_stop(run, untouched, "stop-file")


def test_one_rank_is_killed(run, untouched):
    job = run.start_endless(3)
    send(job.ranks()[1], signal.SIGKILL)
    assert job.wait() not in (0, 2, 3, 4)
    assert job.ranks() == []
    run.finish_soon(2)
    untouched.check(run)


def test_one_rank_throws(run, untouched):
    run.stop_after(4)
    fault = Fault("part1.h5", "pread", error=errno.EIO, rank=1)
    assert "part1.h5: Input/output error (on rank 1)" in run.start(2, fault).expect(75).output
    run.finish()
    untouched.check(run)


@pytest.mark.parametrize("rank", [0, 2])
def test_one_rank_freezes(run, untouched, rank):
    job = run.start_endless(3, hang_timeout="5s")
    send(job.ranks()[rank], signal.SIGSTOP)
    assert job.wait() == 75 or (job.wait() == 9 and not is_open_mpi())
    assert "after step " in job.errors[0]
    assert "waiting for another rank" in job.errors[0]
    run.finish_soon(2)
    untouched.check(run)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (Fault("part1.h5", "pread", hang=True, rank=1), "rank 1: hung for"),
        (Fault("optimizer-00001", "fsync", hang=True), "while writing a checkpoint"),
        (Fault("checkpoints/step", "rename", hang=True), "while committing a checkpoint"),
    ],
    ids=["read", "write", "commit"],
)
def test_the_file_system_hangs(run, untouched, fault, said):
    job = run.start(2, fault, hang_timeout="5s").expect(75)
    assert said in job.errors[0]
    run.finish()
    untouched.check(run)


def test_a_rank_never_joins(run):
    command = run.command(hang_timeout="2s")
    job = Job([*mpirun(1), *command, ":", "-n", "1", "sleep", "infinity"]).expect(75)
    assert "starting or ending MPI" in job.errors[0]


def test_launches_that_get_nowhere_end_in_a_final_failure(run, untouched):
    run.settings["max_failed_launches"] = 2
    crash = Fault("part1.h5", "pread", signal=signal.SIGKILL)
    hang = Fault("part1.h5", "pread", hang=True)
    run.start(fault=crash).expect(-signal.SIGKILL)
    run.start(fault=hang, hang_timeout="2s").expect(75)
    run.start(2, crash).expect_error(1, "2 launches in a row")
    run.finish()
    untouched.check(run)


def test_crashes_with_progress_between_them_are_not_a_failure(run, untouched):
    run.settings["max_failed_launches"] = 1
    crash = Fault("latest", "symlink", signal=signal.SIGKILL, first=3)
    for _ in range(3):
        run.start(fault=crash, save_steps=2).expect(-signal.SIGKILL)
    run.finish()
    untouched.check(run)


@pytest.mark.parametrize(
    ("other", "said"),
    [({"lr": 0.5}, "--lr is 0.01 on rank 0 and 0.5 on rank 1"), ({"lr": "x"}, "(on rank 1)")],
)
def test_ranks_with_different_flags_are_refused(run, other, said):
    Job([*mpirun(1), *run.command(), ":", "-n", "2", *run.command(**other)]).expect_error(2, said)
    assert not run.path.exists()


def test_tasks_that_are_each_a_world_of_their_own_are_refused(tmp_path):
    run = Run(tmp_path / "run", data_path="synthetic")
    tasks = [run.start(env={"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": task}) for task in "01"]
    tasks[0].expect_error(2, f"srun --mpi={plugin()}")
    assert tasks[1].expect(2).output == ""
    assert not run.path.exists()


def test_rank_0_freezes_while_it_takes_the_lock(run):
    fault = Fault("/.lock", "rename", signal=signal.SIGSTOP)
    job = run.start(2, fault, hang_timeout="5s").expect(75)
    assert "locking the run directory" in job.errors[0]


def test_a_log_that_blocks_still_ends_in_exit_75(run):
    reader, writer = os.pipe()
    command = run.command(epochs=ENDLESS, hang_timeout="2s")
    assert subprocess.run(command, stdout=writer, stderr=writer, timeout=PATIENCE).returncode == 75
    os.close(reader)
    os.close(writer)
