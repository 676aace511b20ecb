"""The CUDA build where there is no GPU, and failures that only a stand-in can be made to have."""

import re
import sys

import numpy as np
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


def test_the_gpu_command_fails_without_one():
    assert "no GPU" in Job([ROOT / "tests" / "gpu" / "run"], NO_GPU).expect(1).output


def test_the_gpu_benchmark_can_be_rehearsed_on_the_processor():
    script = ROOT / "benchmarks" / "bench_gpu.py"
    job = Job([sys.executable, script, "gpt", "--device=cpu", "--ranks=1", "--no-compile"]).expect(
        0
    )
    assert len(re.findall(r"\dx$", job.output, re.M)) == 3


def test_a_node_that_is_not_ready_is_tried_again(run):
    second = ["-n", "1", "env", "STAND_IN_COUNT_ERROR=802", *run.command()]
    job = Job([*mpirun(1), *run.command(), ":", *second]).expect(75)
    assert "the GPUs are not ready" in job.output
    assert "(on rank 1)" in job.output
    assert not run.path.exists()
    run.start(env={"STAND_IN_COUNT_ERROR": "35"}).expect_error(
        2, "Update the driver", "--device cpu"
    )
    run.stop_after(1, env={"STAND_IN_COUNT_ERROR": "802"}, device="cpu")


def test_hidden_gpus_are_named_with_their_cure(run):
    job = run.start(2, env={"STAND_IN_BOUND_GPU": "1"}).expect(2)
    assert "give srun --gpu-bind=none" in job.errors[0]


def test_pytorchs_own_runtime_compiler_is_loaded(run):
    job = run.start_endless(2)
    loaded = [area.path for area in job.ranks()[0].memory_maps()]
    job.kill()
    assert any(re.search(r"site-packages/nvidia/.*/libnvrtc-builtins\.so", path) for path in loaded)


def test_one_rank_does_not_start_nccl(run):
    run.stop_after(2, env={"STAND_IN_FAULT": "init"}, hang_timeout="20s")
    assert run.records("stop")[0]["step"] == 2


def test_times_are_the_gpus_own(run):
    """On the stand-in's clock, each kernel and upload takes a second, and the host none."""
    run.finish(epochs=1, val_path=None, val_fraction=0, optimizer="sgd")
    (timing,) = run.records("timing")
    lanes, steps = 53, 11
    assert timing["data_seconds"] == 2 * lanes
    assert timing["compute_seconds"] == 3 * lanes
    assert timing["update_seconds"] == 2 * steps


def test_ranks_must_agree_on_the_kind_of_device(run):
    second = ["-n", "1", "env", "STAND_IN_GPUS=0", *run.command()]
    job = Job([*mpirun(1), *run.command(), ":", *second])
    job.expect_error(2, "some ranks see a GPU and some do not", "on rank 1")


def test_a_step_has_one_wait_of_the_host_and_one_group_for_all_weights(tmp_path, small):
    def counts(steps):
        run = Run(tmp_path / str(steps), **small, optimizer="lamb", clip_grad_norm=1)
        output = run.stop_after(steps, 2, bucket_size="2K", save_time="1h").output
        found = re.findall(r"after (\d+) waits of the host and (\d+) groups", output)
        return np.sort(np.array(found, int), axis=0)  # The ranks print in any order.

    # Two buckets, the scores, two kinds of norm, and the weights.
    assert (counts(9) - counts(2)).tolist() == [[7, 7 * 6]] * 2


def test_a_start_that_hangs_ends_the_job(run):
    job = run.start(2, env={"STAND_IN_FAULT": "init"}, hang_timeout="4s").expect(75)
    assert "while starting NCCL" in job.errors[0]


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


def test_the_selftest_passes(tmp_path):
    lines = Job([*mpirun(3), "stint", "selftest"], cwd=tmp_path).expect(0).output
    assert len(re.findall(r"^ok ", lines, re.M)) == 10
    assert "each with 1 core and a GPU" in lines
    assert re.search(r"^ok +exchange +NCCL .* GB/s", lines, re.M)


@pytest.mark.parametrize(
    ("variable", "check", "cure"),
    [
        ("STAND_IN_WRONG_KERNEL=1", "kernels", "keep jobs off that node"),
        ("STAND_IN_NAME=Other", "ranks", "nodes of one kind"),
        ("STAND_IN_GPUS=1", "ranks", "one rank per GPU"),
    ],
)
def test_the_selftest_finds_a_wrong_gpu(tmp_path, variable, check, cure):
    command = ["stint", "selftest"]
    job = Job([*mpirun(1), *command, ":", "-n", "1", "env", variable, *command], cwd=tmp_path)
    (failure,) = re.findall(r"^FAIL +(\w+) +(.*)", job.expect(1).output, re.M)
    assert failure[0] == check
    assert cure in failure[1]
