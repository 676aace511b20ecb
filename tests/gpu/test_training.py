"""Whole runs with --device cuda, on real GPUs or on stand-ins."""

import json
import os
import signal

import numpy as np
import pytest
import torch
from chaos import KILLS, torment
from jobs import ROOT
from reference import Lamb, backward_in_lanes, steps_of
from runs import Run
from safetensors.torch import load_file, save_file
from shards import write_shard
from torch.nn import functional as fn
from torch_models import BoardConvnet

RANDOM = np.random.default_rng(0)
BOARDS = {"x": RANDOM.integers(0, 13, (61, 8, 8)), "y": RANDOM.normal(size=61).astype("f4")}
IMAGES = {"x": RANDOM.integers(0, 256, (38, 3, 33, 33), np.uint8), "y": np.arange(38) % 5}
PIXELS = {"x": IMAGES["x"][:, 0, :6, :6], "y": RANDOM.integers(0, 3, (38, 6, 6))}
SMALL = {"embed_dim": 8, "nlayers": 2, "dropout": 0.1}

CASES = {
    "convnet": (BOARDS, SMALL, {"model": "board_convnet", "optimizer": "lamb", "loss": "mse"}),
    "transformer": (
        BOARDS,
        SMALL,
        {"model": "board_transformer", "precision": "fp16", "clip_grad_norm": 1, "loss": "huber"},
    ),
    "pixels": (PIXELS, {"hidden": [40]}, {"precision": "bf16", "optimizer": "adamw"}),
    "resnet": (IMAGES, {}, {"model": "resnet18", "train_only": "layer1,fc", "bucket_size": "64K"}),
}


if os.environ.get("STINT_TEST_GPUS"):
    # These tell nothing more about a stand-in, but a GPU has other kernels for each.
    CASES |= {
        f"whole resnet in {name}": (IMAGES, {}, {"model": "resnet18", "bucket_size": "4M", **flags})
        for name, flags in {
            "fp32": {"label_smoothing": 0.1},
            "tf32": {"tf32": True},
            "bf16": {"precision": "bf16"},
            "fp16": {"precision": "fp16"},
        }.items()
    }
    MANY = {name: np.concatenate([values] * 8) for name, values in BOARDS.items()}
    LARGE = {
        "model": "board_transformer",
        "loss": "mse",
        "batch_size": 64,
        "global_batch_size": 192,
    }
    CASES["transformer in fp32"] = (MANY, {**SMALL, "embed_dim": 32}, LARGE)


def make_run(folder, data, options, settings):
    shard = write_shard(folder / "data.h5", **data)
    (folder / "model.yaml").write_text(json.dumps(options))
    files = {"data_path": shard, "val_path": shard, "model_config": folder / "model.yaml"}
    common = {
        "batch_size": 4,
        "global_batch_size": 20,
        "threads": 1,
        "epochs": 2,
        "log_interval": 1,
    }
    return Run(
        folder / "run", **{**files, **common, "device": "cuda", "bucket_size": "4K", **settings}
    )


def weights_of(run):
    return load_file(run.path / "latest" / "model.safetensors")


@pytest.fixture
def rank_counts(real_gpus):
    return list(range(1, min(real_gpus or 4, 4) + 1))


def test_kills_on_varying_ranks_change_nothing(tmp_path, untouched, rank_counts):
    recipe = {"config": ROOT / "recipes" / "mlp.yaml", "global_batch_size": 320, "threads": 1}
    run = Run(tmp_path / "run", **recipe, device="cuda", bucket_size="256K", num_samples=1500)
    torment(run, 4, seed=3, rank_counts=rank_counts, ways=KILLS)
    assert {start["device"] for start in run.records("start")} == {"cuda"}
    untouched.check(run)


@pytest.mark.parametrize("case", CASES)
def test_a_resume_on_other_ranks_gives_the_same_bytes(tmp_path, untouched, rank_counts, case):
    run = make_run(tmp_path, *CASES[case])
    run.stop_after(3, rank_counts[-1], save_steps=1, num_workers=2)
    run.finish(min(3, rank_counts[-1]), bucket_size="1M")
    untouched.check(run)


def test_a_checkpoint_saved_while_training_goes_on_is_whole(tmp_path, rank_counts):
    busy, calm = (make_run(tmp_path / name, *CASES["convnet"]) for name in ("busy", "calm"))
    busy.finish(rank_counts[-1], save_steps=1, keep_last=99)
    calm.stop_after(2)
    assert busy.weights("checkpoints/step-000000002") == calm.weights()


def test_it_follows_pytorch_on_the_same_device(tmp_path, rank_counts, real_gpus):
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    options = {"ntoken": 13, "embed_dim": 6, "inner_dim": 10, "nlayers": 2}
    model = BoardConvnet(**options)
    save_file(model.state_dict(), tmp_path / "initial.safetensors")
    run = make_run(tmp_path, BOARDS, options, CASES["convnet"][2])
    run.finish(
        rank_counts[-1], init_weights=tmp_path / "initial.safetensors", no_shuffle=True, epochs=1
    )

    device = "cuda" if real_gpus else "cpu"
    optimizer = Lamb(model.to(device).parameters(), 0.001)
    steps = steps_of(*(torch.tensor(BOARDS[name], device=device) for name in "xy"), 4, 5)
    for got, lanes in zip(run.records("step"), steps, strict=True):
        optimizer.zero_grad()
        assert got["loss"] == pytest.approx(backward_in_lanes(model, fn.mse_loss, lanes), rel=1e-3)
        optimizer.step()
    torch.testing.assert_close(weights_of(run), model.cpu().state_dict(), rtol=1e-3, atol=1e-4)


def test_a_checkpoint_moves_between_gpus_and_processors(tmp_path, rank_counts, real_gpus):
    settings = {"model": "board_convnet", "loss": "mse", "optimizer": "sgd", "momentum": 0.9}
    moved, kept = (make_run(tmp_path / name, BOARDS, {}, settings) for name in ("moved", "kept"))
    moved.stop_after(2, rank_counts[-1])
    assert "processor was" in moved.stop_after(3, 2, device="cpu").output
    moved.finish(device="auto")
    kept.finish(device="cpu")
    assert [start["device"] for start in moved.records("start")] == ["cuda", "cpu", "cuda"]
    error = 1e-3 if real_gpus else 0
    torch.testing.assert_close(weights_of(moved), weights_of(kept), rtol=error, atol=error / 10)


def test_mixed_is_fp16_on_a_gpu_and_stays_so(run):
    assert "; fp16" in run.stop_after(2, precision="mixed").output
    assert "; fp16" in run.stop_after(1, precision="mixed", device="cpu").output


def test_a_step_that_is_not_finite_is_skipped_on_all_ranks(tmp_path, rank_counts):
    data = {**BOARDS, "y": np.where(np.arange(61) == 38, 1e30, BOARDS["y"]).astype("f4")}
    run = make_run(tmp_path, data, *CASES["convnet"][1:])
    run.finish(rank_counts[-1], no_shuffle=True, epochs=1, save_steps=1, keep_last=99)
    assert [step.get("skipped", False) for step in run.records("step")] == [
        False,
        True,
        False,
        False,
    ]
    first, second, third = (run.weights(f"checkpoints/step-00000000{step}") for step in "123")
    assert first == second != third


@pytest.mark.parametrize("change", [{"sync_bn": True}, {"reduce": "native"}])
def test_the_other_collectives_follow_the_processor(tmp_path, rank_counts, change):
    ranks = min(2, rank_counts[-1])
    settings = {"model": "board_convnet", "loss": "mse", "optimizer": "sgd", **change}
    runs = {device: make_run(tmp_path / device, BOARDS, {}, settings) for device in ("cuda", "cpu")}
    for device, run in runs.items():
        run.finish(ranks, device=device, global_batch_size=24)
    torch.testing.assert_close(*map(weights_of, runs.values()), rtol=1e-3, atol=1e-4)


def test_a_rank_that_freezes_ends_the_job(run, rank_counts):
    if rank_counts == [1]:
        pytest.skip("it takes two GPUs")
    run.stop_after(1, 2)  # The first start of a GPU's libraries may be slow.
    job = run.start_endless(2, hang_timeout="30s" if os.environ.get("STINT_TEST_GPUS") else "4s")
    job.ranks()[1].send_signal(signal.SIGSTOP)
    assert "hung for" in job.expect(75).errors[0]


def test_two_ranks_on_one_gpu_are_refused(run):
    job = run.start(2, env={"CUDA_VISIBLE_DEVICES": "0", "STAND_IN_GPUS": "1"})
    job.expect_error(2, "ranks 0 and 1 would share the GPU", "one rank per GPU")
    assert not run.path.exists()
