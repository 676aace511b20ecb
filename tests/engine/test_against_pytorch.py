"""From the same weights and batches, Stint follows PyTorch."""

import numpy as np
import pytest
import torch
from runs import Run
from safetensors.torch import load_file, save_file
from shards import write_shard
from torch import nn
from torch_models import Mlp

ROWS = 131
"""With a global batch of 40, an epoch ends in a step of 11 samples."""


def make_run(tmp_path, x, y, dropout=0.0, **settings):
    (tmp_path / "model.yaml").write_text(f"hidden: [33, 18]\ndropout: {dropout}")
    return Run(
        tmp_path / "run",
        data_path=write_shard(tmp_path / "train.h5", x=x, y=y),
        val_path=write_shard(tmp_path / "val.h5", x=x[:21], y=y[:21]),
        model_config=tmp_path / "model.yaml",
        batch_size=8,
        global_batch_size=40,
        threads=1,
        log_interval=1,
        **settings,
    )


@pytest.fixture
def images():
    random = np.random.default_rng(0)
    return random.integers(0, 256, (ROWS, 5, 6), np.uint8), random.integers(0, 7, ROWS)


CASES = {
    "adam": ({}, lambda p: torch.optim.Adam(p)),
    "adam with options": (
        {"lr": 0.003, "betas": "0.8,0.9", "eps": 1e-5, "weight_decay": 0.1},
        lambda p: torch.optim.Adam(p, 0.003, (0.8, 0.9), 1e-5, 0.1),
    ),
    "sgd": ({"optimizer": "sgd", "lr": 0.1}, lambda p: torch.optim.SGD(p, 0.1)),
    "sgd with momentum and cosine": (
        {
            "optimizer": "sgd",
            "lr": 0.05,
            "momentum": 0.9,
            "weight_decay": 0.01,
            "schedule": "cosine",
        },
        lambda p: torch.optim.SGD(p, 0.05, 0.9, weight_decay=0.01),
    ),
}


@pytest.mark.parametrize("loss", ["cross-entropy", "mse"])
@pytest.mark.parametrize("case", CASES)
def test_twenty_steps_agree(tmp_path, images, case, loss):
    x, y = images
    if loss == "mse":
        y = np.random.default_rng(1).normal(size=(ROWS, 2, 3)).astype(np.float32)
    torch.manual_seed(5)
    model = Mlp([30, 33, 18, 6 if loss == "mse" else 7])
    save_file(model.state_dict(), tmp_path / "init.safetensors")
    settings, make_optimizer = CASES[case]
    run = make_run(tmp_path, x, y, loss=loss, no_shuffle=True, epochs=5, **settings)
    run.finish(2, init_weights=tmp_path / "init.safetensors")

    inputs, targets = torch.tensor(x) / 255, torch.tensor(y)

    def loss_of(rows):
        outputs = model(inputs[rows])
        if loss == "mse":
            return nn.functional.mse_loss(outputs.view(-1, 2, 3), targets[rows])
        return nn.functional.cross_entropy(outputs, targets[rows])

    optimizer = make_optimizer(model.parameters())
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 5)
    losses, val_losses = [], []
    for _ in range(5):
        for first in range(0, ROWS, 40):
            optimizer.zero_grad()
            value = loss_of(slice(first, first + 40))
            value.backward()
            optimizer.step()
            losses.append(value.item())
        val_losses.append(loss_of(slice(21)).item())
        if "schedule" in settings:
            cosine.step()

    assert len(losses) == 20
    epochs = run.records("epoch")
    assert [step["loss"] for step in run.records("step")] == pytest.approx(losses, rel=1e-5)
    assert [epoch["val_loss"] for epoch in epochs] == pytest.approx(val_losses, rel=1e-5)
    assert epochs[0]["train_loss"] == pytest.approx(
        np.average(losses[:4], weights=[40, 40, 40, 11])
    )
    trained = load_file(run.path / "latest" / "model.safetensors")
    torch.testing.assert_close(trained, dict(model.state_dict()), rtol=0, atol=2e-6)


def test_pytorch_loads_the_checkpoint_and_gets_its_validation_metrics(tmp_path, images):
    x, y = images
    run = make_run(tmp_path, x, y, dropout=0.3, lr=0.01)
    run.finish(3)
    model = Mlp([30, 33, 18, 7], dropout=0.3).eval()
    model.load_state_dict(load_file(run.path / "latest" / "model.safetensors"))
    logits, labels = model(torch.tensor(x[:21]) / 255), torch.tensor(y[:21])
    last = run.records("epoch")[-1]
    assert last["val_loss"] == pytest.approx(
        nn.functional.cross_entropy(logits, labels).item(), rel=1e-5
    )
    assert last["val_accuracy"] == (logits.argmax(1) == labels).sum().item() / 21


def test_a_seed_gives_pytorchs_initial_weights(tmp_path, images):
    run = make_run(tmp_path, *images, dropout=0.1, seed=9, lr=0, max_steps=1)
    run.finish()
    torch.manual_seed(9)
    expected = dict(Mlp([30, 33, 18, 7], dropout=0.1).state_dict())
    torch.testing.assert_close(
        load_file(run.path / "latest" / "model.safetensors"), expected, rtol=0, atol=0
    )


def test_dropout_differs_between_steps_and_between_lanes(tmp_path, images):
    same = np.repeat(images[0][:1], ROWS, axis=0)
    run = make_run(tmp_path, same, np.full(ROWS, 3), dropout=0.5, lr=0, max_steps=3)
    run.finish()
    five_lanes = [step["loss"] for step in run.records("step")]
    run.path = tmp_path / "one lane"
    run.finish(global_batch_size=8)
    one_lane = [step["loss"] for step in run.records("step")]
    assert np.diff(sorted(five_lanes + one_lane)).min() > 1e-6


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_initial_weights_of_other_float_types_are_converted(tmp_path, images, dtype):
    weights = Mlp([30, 33, 18, 7]).to(dtype).state_dict()
    weights["layers.0.bias"][0] = -3e-6  # A denormal in float16.
    save_file(weights, tmp_path / "init.safetensors")
    run = make_run(tmp_path, *images, lr=0, max_steps=1)
    run.finish(init_weights=tmp_path / "init.safetensors")
    saved = load_file(run.path / "latest" / "model.safetensors")
    torch.testing.assert_close(saved, {k: v.float() for k, v in weights.items()}, rtol=0, atol=0)


def test_initial_weights_that_do_not_fit_are_listed(tmp_path, images):
    weights = Mlp([30, 33, 18, 5]).state_dict()
    weights["extra"] = weights.pop("layers.0.bias")
    save_file(weights, tmp_path / "init.safetensors")
    make_run(tmp_path, *images).start(2, init_weights=tmp_path / "init.safetensors").expect_error(
        2,
        "missing: layers.0.bias",
        "unexpected: extra",
        "layers.4.weight is (5, 18) but should be (7, 18)",
    )


def test_a_resume_needs_no_initial_weights_but_refuses_other_ones(tmp_path, images):
    path = tmp_path / "init.safetensors"
    save_file(Mlp([30, 33, 18, 7]).state_dict(), path)
    run = make_run(tmp_path, *images, init_weights=path)
    run.stop_after(2)
    path.unlink()
    run.stop_after(2)
    save_file(Mlp([30, 33, 18, 7]).state_dict(), path)
    run.start().expect_error(2, "init-weights", "other contents")
