"""What else a run does on a GPU: saving, moving, skipping and failing."""

import signal

import numpy as np
import pytest
import torch
from following import weights_of
from gpu_target import BOARDS, CONVNET, TARGET, built_in_run, needs_gpu
from jobs import Job
from torch import nn
from zoo import LABELS, SAMPLES, Case, export

NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "STAND_IN_GPUS": "0"}


def test_a_checkpoint_saved_while_training_goes_on_is_whole(tmp_path):
    busy, calm = (built_in_run(tmp_path / name, *CONVNET) for name in ("busy", "calm"))
    busy.finish(TARGET.ranks(4), save_steps=1, keep_last=99)
    calm.stop_after(2)
    assert busy.weights("checkpoints/step-000000002") == calm.weights()


@needs_gpu
def test_a_run_leaves_its_gpus_only_when_told_to(tmp_path):
    settings = {"model": "board_convnet", "loss": "mse", "optimizer": "sgd", "momentum": 0.9}
    moved, kept = (
        built_in_run(tmp_path / name, BOARDS, {}, settings) for name in ("moved", "kept")
    )
    moved.stop_after(2, TARGET.ranks(4))
    for device in ("auto", "cuda"):
        output = moved.start(env=NO_GPU, device=device).expect(75).output
        assert "this run trains on GPUs" in output
        assert "--device cpu" in output
    assert "processor was" in moved.stop_after(3, 2, device="cpu").output
    moved.finish(device="auto")
    assert "already finished" in moved.finish(env=NO_GPU, device="auto").output
    kept.finish(device="cpu")
    assert [start["device"] for start in moved.records("start")] == ["cuda", "cpu", "cuda"]
    error = 0 if TARGET.is_stand_in else 1e-3
    torch.testing.assert_close(weights_of(moved), weights_of(kept), rtol=error, atol=error / 10)


@needs_gpu
def test_mixed_is_fp16_on_a_gpu_and_stays_so(run):
    assert "; fp16" in run.stop_after(2, precision="mixed").output
    assert "; fp16" in run.stop_after(1, precision="mixed", device="cpu").output


def test_a_step_that_is_not_finite_is_skipped_on_all_ranks(tmp_path):
    data = {**BOARDS, "y": np.where(np.arange(61) == 38, 1e30, BOARDS["y"]).astype("f4")}
    run = built_in_run(tmp_path, data, *CONVNET[1:])
    run.finish(TARGET.ranks(4), no_shuffle=True, epochs=1, save_steps=1, keep_last=99)
    assert [step["step"] for step in run.records("step") if step.get("skipped")] == [2]
    first, second, third = (run.weights(f"checkpoints/step-00000000{step}") for step in "123")
    assert first == second != third


@pytest.mark.parametrize("change", [{"sync_bn": True}, {"reduce": "native"}])
def test_the_other_collectives_follow_the_processor(tmp_path, change):
    settings = {"model": "board_convnet", "loss": "mse", "optimizer": "sgd", **change}
    runs = [built_in_run(tmp_path / name, BOARDS, {}, settings) for name in ("tried", "cpu")]
    for run, device in zip(runs, (TARGET.device, "cpu"), strict=True):
        run.finish(TARGET.ranks(2), device=device, global_batch_size=24)
    torch.testing.assert_close(*map(weights_of, runs), rtol=1e-3, atol=1e-4)


@pytest.mark.skipif(TARGET.most_ranks == 1, reason="it takes two GPUs")
def test_a_rank_that_freezes_ends_the_job(run):
    run.stop_after(1, 2, device=TARGET.device)  # The first start of a GPU's libraries may be slow.
    timeout = "30s" if TARGET.name == "cuda" else "4s"
    job = run.start_endless(2, hang_timeout=timeout, device=TARGET.device)
    job.ranks()[1].send_signal(signal.SIGSTOP)
    assert "hung for" in job.expect(75).errors[0]


@needs_gpu
def test_two_ranks_on_one_gpu_are_refused(run):
    job = run.start(2, env={"CUDA_VISIBLE_DEVICES": "0", "STAND_IN_GPUS": "1"})
    job.expect_error(2, "ranks 0 and 1 would share the GPU", "one rank per GPU")
    assert not run.path.exists()


class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.eye(5))

    def forward(self, x):
        return self.table[x[:, 0].long()]


@pytest.mark.skipif(not TARGET.is_stand_in, reason="a real GPU cannot be made to fail")
@pytest.mark.parametrize(("row", "place"), [(0, "in the trial at the start"), (20, "in step 2")])
def test_broken_hardware_that_libtorch_meets_first_is_tried_again(tmp_path, row, place):
    indices = torch.zeros(SAMPLES, 1)
    indices[row] = 99
    case = Case(None, indices, LABELS)
    file = export(Lookup(), (torch.zeros(2, 1),), tmp_path / "net.pt2")
    run = case.run(tmp_path, file, no_shuffle=True, device="cuda")
    assert f"{place}, the GPU has failed" in run.start(env={"STAND_IN_ECC": "1"}).expect(75).output


@needs_gpu
def test_a_failed_assertion_names_its_step_once_and_is_not_requeued(tmp_path):
    """Lanes of 6 rows in steps of 18: on any rank count, both bad rows are in the second step."""
    indices = (torch.arange(SAMPLES) % 5).float()[:, None]
    if not TARGET.is_stand_in:
        indices[[20, 33]] = 99
    case = Case(None, indices, LABELS)
    file = export(Lookup(), case.arguments, tmp_path / "net.pt2")
    run = case.run(tmp_path, file, no_shuffle=True, device="cuda")
    # Each rank scores three batches in the trial, and then one in each step.
    job = run.start(TARGET.ranks(3), env={"STAND_IN_ASSERT": "5"})
    job.expect_error(2, "in step 2, a kernel failed an assertion", "--device cpu")
    # srun may report the code of a rank that it killed.
    verdict = Job(["stint", "should-requeue", "137", *run.command()[2:]]).expect(1)
    assert "not requeueing: the launch exited 137" in verdict.output
    assert "in step 2" in Job(["stint", "status", run.path]).expect(0).output

    run.stop_after(1)
    Job(["stint", "should-requeue", "137", *run.command()[2:]]).expect(0)
