"""Optimizers, schedules, losses, metrics and precisions, against PyTorch on 2 ranks."""

import numpy as np
import pytest
import torch
from reference import Lamb, backward_in_lanes, steps_of
from runs import Run
from safetensors.torch import load_file, save_file
from shards import write_shard
from torch.nn import functional as fn
from torch.optim import SGD, AdamW, lr_scheduler
from torch_models import Mlp

ROWS, EPOCHS = 131, 4
"""An epoch has three steps of 5 lanes of 8, and one of 11 samples."""
STEPS = 4 * EPOCHS

generator = torch.Generator().manual_seed(0)
X = torch.randn(ROWS, 5, 6, generator=generator)
LABELS = torch.arange(ROWS) * 3 % 7
REALS = 3 * torch.randn(ROWS, generator=generator)


def train_in_stint(tmp_path, y, outputs, **settings):
    torch.manual_seed(5)
    model = Mlp([30, 33, 18, outputs])
    model.layers[0].weight.data *= 4  # Its norm passes LAMB's cap.
    model.layers[0].bias.data *= 0
    save_file(model.state_dict(), tmp_path / "init.safetensors")
    (tmp_path / "model.yaml").write_text("hidden: [33, 18]\ndropout: 0")
    data = write_shard(tmp_path / "data.h5", x=X.numpy(), y=y.numpy())
    fixed = {"batch_size": 8, "global_batch_size": 40, "threads": 1, "log_interval": 1}
    run = Run(tmp_path / "run", data_path=data, val_path=data, epochs=EPOCHS, **fixed, **settings)
    run.finish(
        2,
        model_config=tmp_path / "model.yaml",
        init_weights=tmp_path / "init.safetensors",
        no_shuffle=True,
    )
    return run, model


def follow(run, model, y, loss_of, optimizer, clip=None, after_step=None, after_epoch=None):
    """Losses agree to 1e-5 of their value, and weights to 1e-5."""
    expected = []
    for _ in range(EPOCHS):
        for lanes in steps_of(X, y, 8, 5):
            optimizer.zero_grad()
            record = {"loss": backward_in_lanes(model, loss_of, lanes)}
            record["lr"] = optimizer.param_groups[0]["lr"]
            if clip:
                record["grad_norm"] = torch.nn.utils.clip_grad_norm_(
                    model.parameters(), clip
                ).item()
            expected.append(record)
            optimizer.step()
            if after_step:
                after_step()
        if after_epoch:
            after_epoch()
    for got, record in zip(run.records("step"), expected, strict=True):
        assert {key: got[key] for key in record} == pytest.approx(record, rel=1e-5)
    trained = load_file(run.path / "latest" / "model.safetensors")
    torch.testing.assert_close(trained, dict(model.state_dict()), rtol=0, atol=1e-5)
    return expected


def sparing_biases(model):
    matrices = [p for p in model.parameters() if p.ndim > 1]
    others = [p for p in model.parameters() if p.ndim == 1]
    return [{"params": matrices}, {"params": others, "weight_decay": 0}]


OPTIMIZERS = {
    "adamw": ({"optimizer": "adamw", "lr": 0.01}, lambda m: AdamW(m.parameters(), 0.01)),
    "adamw sparing biases": (
        {"optimizer": "adamw", "weight_decay": 2, "no_bias_decay": True},
        lambda m: AdamW(sparing_biases(m), weight_decay=2),
    ),
    "lamb": ({"optimizer": "lamb", "lr": 0.01}, lambda m: Lamb(m.parameters(), 0.01)),
    "lamb with decay and clipping": (
        {"optimizer": "lamb", "lr": 0.01, "weight_decay": 0.5, "clip_grad_norm": 0.5},
        lambda m: Lamb(m.parameters(), 0.01, 0.5),
    ),
    "sgd scaled and clipped": (
        {"optimizer": "sgd", "lr": 0.02, "scale_lr": True, "momentum": 0.9, "clip_grad_norm": 0.5},
        lambda m: SGD(m.parameters(), 0.1, 0.9),
    ),
}


@pytest.mark.parametrize("case", OPTIMIZERS)
def test_optimizers(tmp_path, case):
    settings, make = OPTIMIZERS[case]
    run, model = train_in_stint(tmp_path, LABELS, 7, **settings)
    clip = settings.get("clip_grad_norm")
    steps = follow(run, model, LABELS, fn.cross_entropy, make(model), clip)
    assert not clip or {step["grad_norm"] > clip for step in steps} == {True, False}


def warm_then(optimizer, schedule):
    warm = lr_scheduler.LinearLR(optimizer, 1 / 3, total_iters=2)
    return lr_scheduler.SequentialLR(optimizer, [warm, schedule], [3])


SCHEDULES = {
    "cosine-step": ({}, lambda o: lr_scheduler.CosineAnnealingLR(o, STEPS)),
    "linear": (
        {"warmup_steps": 3},
        lambda o: warm_then(o, lr_scheduler.LinearLR(o, 1, 0, STEPS - 3)),
    ),
    "step": ({"decay_epochs": 2, "decay_factor": 0.3}, lambda o: lr_scheduler.StepLR(o, 2, 0.3)),
    "constant": ({"warmup_steps": 3}, lambda o: lr_scheduler.LinearLR(o, 1 / 3, total_iters=2)),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_schedules(tmp_path, name):
    settings, make = SCHEDULES[name]
    run, model = train_in_stint(
        tmp_path, LABELS, 7, optimizer="sgd", lr=0.1, schedule=name, **settings
    )
    optimizer = SGD(model.parameters(), 0.1)
    when = "after_epoch" if name == "step" else "after_step"
    follow(run, model, LABELS, fn.cross_entropy, optimizer, **{when: make(optimizer).step})


def signed_log(y):
    return y.sign() * y.abs().log1p()


def rank_share(outputs, y, k):
    """Of batches, not samples."""
    batches = zip(outputs.split(8), y.split(8), strict=True)
    return np.mean([t.argmax() in o.topk(min(k, len(o))).indices for o, t in batches])


def class_metrics(outputs, y):
    hits = outputs.topk(5, dim=1).indices == y.unsqueeze(1)
    return {"accuracy": hits[:, 0].double().mean(), "top5": hits.any(1).double().mean()}


def real_metrics(outputs, y):
    ranks = {f"rank_top{k}": rank_share(outputs, y, k) for k in (1, 5)}
    return {"mae": (outputs - y).abs().mean(), **ranks}


LOSSES = {
    "smoothed": (
        {"label_smoothing": 0.2, "metrics": "accuracy,top5"},
        (LABELS, (7,)),
        lambda o, y: fn.cross_entropy(o, y, label_smoothing=0.2),
        class_metrics,
    ),
    "per pixel": (
        {"metrics": "top5", "best_metric": "val_accuracy"},
        ((X * 2).abs().long().clamp(max=6), (7, 5, 6)),
        fn.cross_entropy,
        class_metrics,
    ),
    "bce": (
        {"loss": "bce"},
        ((X[:, 0, :3] > 0).float(), (3,)),
        fn.binary_cross_entropy_with_logits,
        lambda o, y: {"accuracy": ((o > 0) == y).double().mean()},
    ),
    "l1": ({"loss": "l1"}, (X[:, 1], (6,)), fn.l1_loss, lambda o, y: {"mae": fn.l1_loss(o, y)}),
    "huber": (
        {"loss": "huber", "huber_delta": 2, "metrics": "mae,rank_top1,rank_top5"},
        (REALS, ()),
        lambda o, y: fn.huber_loss(o, y, delta=2),
        real_metrics,
    ),
    "signed-log": (
        {"loss": "mse", "target_transform": "signed-log", "metrics": "mae,rank_top1,rank_top5"},
        (REALS, ()),
        lambda o, y: fn.mse_loss(o, signed_log(y)),
        lambda o, y: real_metrics(o, signed_log(y)),
    ),
}


@pytest.mark.parametrize("case", LOSSES)
def test_losses_and_metrics(tmp_path, case):
    settings, (y, shape), loss, metrics = LOSSES[case]
    run, model = train_in_stint(
        tmp_path, y, int(np.prod(shape)), optimizer="sgd", lr=0.1, **settings
    )
    optimizer = SGD(model.parameters(), 0.1)
    follow(run, model, y, lambda o, t: loss(o.view(-1, *shape), t), optimizer)
    outputs = model(X).detach().view(-1, *shape)
    last = run.records("epoch")[-1]
    for name, value in {"loss": loss(outputs, y), **metrics(outputs, y)}.items():
        assert last[f"val_{name}"] == pytest.approx(float(value), rel=1e-5), name


@pytest.mark.parametrize(("name", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.float16)])
def test_precisions_follow_autocast_and_its_grad_scaler(tmp_path, name, dtype):
    run, model = train_in_stint(
        tmp_path,
        10 * REALS,
        1,
        loss="mse",
        optimizer="sgd",
        lr=0.001,
        precision=name,
        max_bad_steps=2,
    )
    optimizer = SGD(model.parameters(), 0.001)
    scaler = torch.amp.GradScaler("cpu", enabled=name == "fp16")
    scaler.scale(torch.ones(()))
    steps = steps_of(X, 10 * REALS, 8, 5) * EPOCHS
    for got, lanes in zip(run.records("step"), steps, strict=True):
        scale = scaler.get_scale()
        optimizer.zero_grad()
        loss = backward_in_lanes(model, lambda o, y: fn.mse_loss(o[:, 0], y), lanes, dtype, scale)
        scaler.step(optimizer)
        scaler.update()
        assert got["loss"] == pytest.approx(loss, rel=1e-3)
        assert got.get("loss_scale", 1) == scale
        assert got.get("skipped", False) == (scaler.get_scale() < scale)
    # More overflows in a row than --max-bad-steps, and a whole epoch of them.
    assert name == "bf16" or all(step["skipped"] for step in run.records("step")[:4])
    trained = load_file(run.path / "latest" / "model.safetensors")
    initial = load_file(tmp_path / "init.safetensors")
    for key, value in model.state_dict().items():
        assert (trained[key] - value).norm() < 0.01 * (value - initial[key]).norm()
    fp32 = fn.mse_loss(model(X)[:, 0], 10 * REALS).item()
    assert run.records("epoch")[-1]["val_loss"] != pytest.approx(fp32, rel=1e-7)


def test_fp16_diverges_only_at_the_smallest_scale(tmp_path):
    data = write_shard(tmp_path / "x.h5", x=np.ones((64, 3)), y=np.full(64, 1e6))
    run = Run(tmp_path / "run", data_path=data, precision="fp16", batch_size=1, log_interval=1)
    run.start(loss="mse").expect_error(4, "steps 17 to 21")
    assert [step["loss_scale"] for step in run.records("step")[15:18]] == [2, 1, 1]
    # No scale can cure the forward pass.
    write_shard(data, x=np.full((64, 3), 1e9), y=np.arange(64) % 2)
    run.start(run_dir=tmp_path / "forward").expect_error(4, "steps 1 to 5", "65504")


def test_a_stretched_schedule_ends_with_the_run_after_a_change_of_batch(run):
    run.settings.update(schedule="linear", epochs=4)
    run.stop_after(25)
    changes = {"batch_size": 12, "global_batch_size": 60, "allow_change": "batch-size,schedule"}
    run.finish(**changes)
    last = run.records("step")[-1]
    assert last["lr"] == pytest.approx(0.01 / last["step"])


def test_settings_that_do_nothing_draw_a_warning(run):
    idle = {"decay_epochs": 2, "huber_delta": 2, "betas": "0.5,0.5", "warmup_steps": 999}
    output = run.finish(dry_run=True, optimizer="sgd", **idle).output
    warnings = "".join(line for line in output.splitlines() if " WARN " in line)
    assert all("--" + name.replace("_", "-") in warnings for name in idle)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"loss": "mse", "metrics": "top5"}, "--loss mse has no top5"),
        ({"best_metric": "val_mae"}, "has no mae"),
        ({"target_transform": "signed-log"}, "real targets"),
        ({"loss": "bce"}, "but --loss bce takes 0 to 1"),
    ],
)
def test_refusals(run, settings, said):
    run.start(**settings).expect_error(2, said)


def test_rows_of_flags_do_not_pass_for_pixels(run, tmp_path):
    data = write_shard(tmp_path / "x.h5", x=np.zeros((9, 5, 6)), y=np.tri(9))
    run.start(data_path=data, val_path=None).expect_error(2, "(9)", "(5, 6)", "--loss bce")
