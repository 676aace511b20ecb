"""The CUDA build where there is no GPU, and failures that only a stand-in can be made to have."""

import re
import subprocess
import sys

import pytest
from jobs import ROOT, Job, mpirun
from runs import Run

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def test_the_real_program_trains_on_the_processor(run, real_stint, untouched):
    Job([*mpirun(2), real_stint, *run.command()[1:]], NO_GPU).expect(0)
    assert run.records("start")[0]["device"] == "cpu"
    untouched.check(run)
    assert untouched.twin_of(run).records("start")[0]["device"] == "cuda"


def test_it_refuses_a_gpu_that_is_not_there(run, real_stint):
    job = Job([*mpirun(2), real_stint, *run.command(device="cuda")[1:]], NO_GPU)
    job.expect_error(2, "--device cuda finds no GPU")
    assert not run.path.exists()


def test_it_holds_kernels_for_both_architectures(real_stint):
    listing = subprocess.check_output(["cuobjdump", "--list-elf", real_stint], text=True)
    assert set(re.findall(r"sm_\d+", listing)) == {"sm_80", "sm_90"}


def test_the_gpu_command_fails_without_one():
    assert "no GPU" in Job([ROOT / "tests" / "gpu" / "run"], NO_GPU).expect(1).output


def test_the_gpu_benchmark_can_be_rehearsed_on_the_processor():
    script = ROOT / "benchmarks" / "bench_gpu.py"
    job = Job([sys.executable, script, "--rehearse", "--ranks=1", "--rounds=1"]).expect(0)
    assert len(re.findall(r"\dx$", job.output, re.M)) == 2


def test_ranks_must_agree_on_the_kind_of_device(run):
    second = ["-n", "1", "env", "STAND_IN_GPUS=0", *run.command()]
    job = Job([*mpirun(1), *run.command(), ":", *second])
    job.expect_error(2, "some ranks see a GPU and some do not", "on rank 1")


def test_the_host_waits_once_per_step(tmp_path, small):
    def waits(steps):
        run = Run(tmp_path / str(steps), **small, optimizer="lamb", clip_grad_norm=1)
        output = run.stop_after(steps, 2, bucket_size="1K", save_time="1h").output
        return [int(count) for count in re.findall(r"destroyed after (\d+) waits", output)]

    assert sum(waits(9)) - sum(waits(2)) == 2 * 7


def test_a_start_that_hangs_is_aborted(run):
    job = run.start(2, env={"STAND_IN_FAULT": "init"}, hang_timeout="4s").expect(75)
    assert "while starting NCCL" in job.errors[0]
    assert "stand-in: aborted" in job.output


@pytest.mark.parametrize("operation", [13, 14])
def test_a_link_that_fails_is_aborted_and_nothing_wrong_is_saved(run, untouched, operation):
    """After two to start with, a step has three operations, and the last gathers the weights."""
    job = run.start(2, env={"STAND_IN_FAULT": str(operation)}, stop_after_steps=4, save_steps=2)
    job.expect(75)
    assert "the stand-in's link is down" in job.errors[0]
    assert "stand-in: aborted" in job.output
    assert "step-000000004" not in run.checkpoints()
    run.finish(3)
    untouched.check(run)
