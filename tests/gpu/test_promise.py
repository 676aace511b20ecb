"""A run that is killed, or stopped, and resumed on other ranks has an untouched run's bytes."""

import numpy as np
import pytest
import torch
from chaos import KILLS, torment
from gpu_target import BOARDS, CONVNET, IMAGES, PIXELS, SMALL, TARGET, built_in_run
from jobs import ROOT
from runs import Run
from zoo import CASES, export

pytestmark = pytest.mark.filterwarnings("ignore")
PRECISIONS = ["fp32", "bf16", "fp16"]

BUILT_IN = {
    "transformer": (
        BOARDS,
        SMALL,
        {"model": "board_transformer", "precision": "fp16", "clip_grad_norm": 1, "loss": "huber"},
    ),
    "pixels": (PIXELS, {"hidden": [40]}, {"precision": "bf16", "optimizer": "adamw"}),
    "resnet": (IMAGES, {}, {"model": "resnet18", "train_only": "layer1,fc", "bucket_size": "64K"}),
}
EXPORTED = [("unet", precision) for precision in PRECISIONS]

if not TARGET.is_stand_in:
    # These tell nothing more about a stand-in, but a GPU has other kernels for each.
    BUILT_IN |= {
        f"whole resnet in {name}": (IMAGES, {}, {"model": "resnet18", "bucket_size": "4M", **flags})
        for name, flags in {
            "fp32": {"label_smoothing": 0.1},
            "tf32": {"tf32": True},
            "bf16": {"precision": "bf16"},
            "fp16": {"precision": "fp16"},
        }.items()
    }
    BUILT_IN["transformer in fp32"] = (
        {name: np.concatenate([values] * 8) for name, values in BOARDS.items()},
        {**SMALL, "embed_dim": 32},
        {"model": "board_transformer", "loss": "mse", "batch_size": 64, "global_batch_size": 192},
    )
    EXPORTED += [("gpt", precision) for precision in PRECISIONS]
    EXPORTED += [("lstm", "fp32"), ("vit", "bf16"), ("mobilenet", "fp32")]


def check_a_kill(run, untouched):
    job = run.start_endless(TARGET.ranks(2), save_steps=1)
    # In fp16 the first steps overflow, and a resume from before any update would prove little.
    job.wait_for(lambda: any(not step.get("skipped") for step in run.records("step")))
    updated = len(run.records("step"))
    job.wait_for(lambda: any(saved["step"] >= updated for saved in run.records("checkpoint")))
    job.kill()
    run.finish_soon(TARGET.ranks(3))
    assert run.records("start")[-1]["step"] >= updated
    assert {start["device"] for start in run.records("start")} == {TARGET.device}
    untouched.check(run)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_built_in_through_a_kill(tmp_path, untouched, precision):
    data, options, settings = CONVNET
    check_a_kill(
        built_in_run(tmp_path, data, options, settings | {"precision": precision}), untouched
    )


@pytest.mark.parametrize("case", BUILT_IN)
def test_built_in_through_a_stop(tmp_path, untouched, case):
    run = built_in_run(tmp_path, *BUILT_IN[case])
    run.stop_after(3, TARGET.ranks(4), save_steps=1, num_workers=2)
    run.finish(TARGET.ranks(3), bucket_size="1M")
    untouched.check(run)


@pytest.mark.parametrize(("name", "precision"), EXPORTED)
def test_exported_through_a_kill(tmp_path, untouched, name, precision):
    case = CASES[name]
    file = export(case.model(dropout=0.3), case.arguments, tmp_path / "net.pt2")
    check_a_kill(case.run(tmp_path, file, precision=precision, device=TARGET.device), untouched)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_scripted_through_a_kill(tmp_path, untouched, precision):
    case = CASES["unet"]
    torch.jit.script(case.model(dropout=0.3)).save(file := tmp_path / "net.pt")
    check_a_kill(case.run(tmp_path, file, precision=precision, device=TARGET.device), untouched)


def test_built_in_through_kills_at_random_moments(tmp_path, untouched):
    recipe = {"config": ROOT / "recipes" / "mlp.yaml", "global_batch_size": 320, "threads": 1}
    run = Run(
        tmp_path / "run", **recipe, device=TARGET.device, bucket_size="256K", num_samples=1500
    )
    torment(run, 4, seed=3, rank_counts=range(1, TARGET.ranks(4) + 1), ways=KILLS)
    untouched.check(run)
