"""`--save-weights trainable` and `stint export`, with no Python."""

import shutil

import numpy as np
import torch
from following import weights_of
from inference import evaluate
from jobs import Job
from one_step import check_promise, run_on, weights_file
from safetensors.torch import load_file
from torch import nn

import stint

ROWS = {"x": np.random.default_rng(0).normal(size=(40, 5)).astype("f4"), "y": np.arange(40) % 3}


def layers():
    return nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 6), nn.Tanh(), nn.Linear(6, 3))


def export(run, folder, *more):
    return Job(["stint", "export", run.path, "-o", folder, *more])


def test_frozen_weights_come_from_the_initial_file(tmp_path, untouched):
    base = weights_file(layers(), tmp_path / "base.safetensors")
    run = run_on(tmp_path, layers(), ROWS, init_weights=base, freeze="0", ema=0.5)
    run.settings["save_weights"] = "trainable"
    check_promise(run, untouched)
    assert {name[0] for name in weights_of(run)} == {"2", "4"}
    whole = untouched.twin_of(type(run)(None, **run.settings | {"save_weights": "all"}))
    torch.testing.assert_close(
        stint.load(layers(), run.path / "latest").state_dict(), weights_of(whole), rtol=0, atol=0
    )
    assert evaluate(run_dir=run.path)["val_loss"] == evaluate(run_dir=whole.path)["val_loss"]
    export(run, tmp_path / "out").expect_error(2, "lacks 0.", "--save-weights all")

    moved = base.rename(tmp_path / "moved.safetensors")
    run.start(epochs=3).expect_error(2, "0.weight", f"{base}, which is gone")
    run.finish(epochs=3, init_weights=moved, save_weights="all")
    assert torch.equal(weights_of(run)["0.weight"], load_file(moved)["0.weight"])


def test_a_weight_that_is_frozen_after_it_has_trained_is_kept(tmp_path):
    run = run_on(tmp_path, layers(), ROWS, freeze="0", save_weights="trainable")
    run.finish()
    trained = weights_of(run)["2.weight"]
    run.finish(epochs=2, freeze="0,2", allow_change="freeze")
    run.finish(epochs=3, freeze="0,2")
    assert "0.weight" not in weights_of(run)
    assert torch.equal(weights_of(run)["2.weight"], trained)


def test_a_second_stage_outlives_the_checkpoint_that_it_began_from(tmp_path):
    base = weights_file(layers(), tmp_path / "base.safetensors")
    run = run_on(tmp_path, layers(), ROWS, init_weights=base, freeze="0", save_weights="trainable")
    run.finish()
    first, trained = (
        run.path.rename(tmp_path / "first"),
        tmp_path / "first/latest/model.safetensors",
    )
    expected = load_file(trained)["2.weight"]
    run.settings |= {"init_weights": trained, "freeze": "0,2"}
    run.finish()
    run.finish(epochs=2)
    shutil.rmtree(first)
    run.finish(epochs=3)
    assert "0.weight" not in weights_of(run)
    assert torch.equal(weights_of(run)["2.weight"], expected)


def test_export_rounds_as_pytorch_does_and_overwrites_nothing(tmp_path):
    model = nn.Sequential(nn.Linear(5, 300), nn.BatchNorm1d(300), nn.Linear(300, 3))
    model[1].running_mean += 1e6
    run = run_on(tmp_path, model, ROWS, ema=0.5, val_path=None, val_fraction=0)
    run.finish()
    for flags, file, kind in [
        ([], "model", torch.float32),
        (["--ema", "--precision", "bf16"], "ema", torch.bfloat16),
    ]:
        export(run, tmp_path / file, *flags).expect(0)
        saved = load_file(run.path / "latest" / f"{file}.safetensors")
        wanted = {k: own.to(kind) if own.is_floating_point() else own for k, own in saved.items()}
        found = load_file(tmp_path / file / "model.safetensors")
        torch.testing.assert_close(found, wanted, rtol=0, atol=0)
    before = sorted(tmp_path.iterdir())
    export(run, tmp_path / "model").expect_error(2, "new or empty folder")
    export(run, tmp_path / "new", "--precision", "fp16").expect_error(2, "running_mean", "65504")
    export(run, tmp_path / "new", "--checkpoint", "step-000000999").expect_error(2, "Try best")
    assert sorted(tmp_path.iterdir()) == before
