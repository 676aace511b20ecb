"""What `should-requeue`, `--ranks` and `--restarts` do without a cluster."""

import errno
import os
import signal

import pytest
from jobs import Fault, Job, is_running, mpirun, send, wait_until
from runs import ENDLESS, status


def should_requeue(run, code, env=None, **changes):
    return Job(["stint", "should-requeue", code, *run.command(**changes)[2:]], env).wait() == 0


def test_exit_0_alone_is_not_taken_for_finished(run):
    assert should_requeue(run, 0)
    run.stop_after(11)
    assert should_requeue(run, 0)
    run.finish(epochs=1)  # The limit was lowered onto the checkpoint.
    assert not should_requeue(run, 0, epochs=1)


def test_exit_1_is_requeued_unless_stint_itself_gave_it(run):
    run.start(fault=Fault("draft", signal=signal.SIGKILL)).wait()
    assert should_requeue(run, 1)
    run.stop_after(1)
    assert not should_requeue(run, 1)
    job = {"SLURM_JOB_ID": "7"}
    assert should_requeue(run, 1, env=job)
    run.start(fault=Fault("metrics.jsonl", "rename"), env=job).expect(1)
    assert not should_requeue(run, 1, env=job)


def test_launches_that_die_before_they_start_are_counted_too(run):
    assert [should_requeue(run, 139, max_failed_launches=3) for _ in range(4)] == [
        True,
        True,
        False,
        True,
    ]


def test_a_finished_run_is_known_on_a_full_disk(run):
    run.finish()
    full = Fault(f"{run.path}/", error=errno.ENOSPC).variables()
    assert not should_requeue(run, 0, env=full)
    assert status(run.path)[0]["state"] == "finished"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ranks_turns_a_signal_to_its_group_into_a_clean_stop(run, untouched, number):
    job = Job([*run.command(epochs=ENDLESS), "--ranks", "3"])
    job.wait_for(" samples/s")
    os.killpg(job.process.pid, number)
    assert job.expect(75).output.splitlines()[-1].endswith("Run the same command again to go on")
    assert (run.records("start")[0]["ranks"], run.records("stop")[0]["reason"]) == (3, number.name)
    run.settings["epochs"] = run.state()["train_sampler"]["epoch"] + 2
    run.finish(gpus=2)
    untouched.check(run)


def test_ranks_holds_a_signal_until_a_rank_can_take_it(run):
    job = Job([*run.command(epochs=ENDLESS), "--ranks", "2"])
    job.wait_for(job.process.children)
    send(job.process, signal.SIGINT)
    job.expect(75)


def test_ranks_do_not_outlive_a_killed_parent(run):
    job = Job([*run.command(epochs=ENDLESS), "--ranks", "2"])
    job.wait_for(" samples/s")
    family = job.processes()
    send(job.process, signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, family)))


@pytest.mark.parametrize(("chosen", "setting"), [([], "no"), (["OMPI_MCA_pml=ob1"], None)])
def test_ucx_keeps_its_hooks_unless_the_network_is_known_to_be_unused(run, chosen, setting):
    job = Job(["env", "-u", "UCX_MEM_EVENTS", *chosen, *run.command(epochs=ENDLESS)])
    job.wait_for(" samples/s")
    assert job.process.environ().get("UCX_MEM_EVENTS") == setting


def test_ranks_must_agree_with_the_launcher(run):
    Job([*mpirun(2), *run.command(), "--ranks", "3"]).expect_error(2, "--ranks is 3")


@pytest.mark.parametrize(
    ("ranks", "fault", "timeout"),
    [
        (None, Fault("step-000000022", signal=signal.SIGKILL), None),
        (2, Fault("optimizer-00001", "fsync", hang=True, first=2), "4s"),
    ],
    ids=["crash", "hang"],
)
def test_ranks_are_launched_again_in_place(run, untouched, tmp_path, ranks, fault, timeout):
    (switch := tmp_path / "switch").touch()
    fault.while_exists = switch
    job = Job(run.command(ranks=ranks, restarts=99, hang_timeout=timeout), fault.variables())
    job.wait_for("a rank died or hung: restart 1 of 99")
    switch.unlink()
    job.expect(0)
    assert run.records("start")[-1]["resumed_from"]
    untouched.check(run)


def test_restarts_end_and_are_not_for_bad_input(run):
    crash = Fault("part1.h5", "pread", signal=signal.SIGKILL)
    job = Job(run.command(restarts=1), crash.variables())
    assert (job.wait() != 0, job.output.count("a rank died or hung")) == (True, 1)
    assert "restart" not in run.start(restarts=2, num_classes=2).expect(2).output
