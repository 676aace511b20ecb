"""Runs that go by steps: validation, schedules, the average of weights, and the audit."""

import math

import pytest
import torch
from inference import evaluate
from runs import Run
from safetensors.torch import load_file


def test_validation_by_steps_keeps_the_promise_and_decides_the_best(run, untouched):
    run.settings.update(val_every=4, val_first=True, val_samples=15, val_batch_size=1, lr=0.1)
    run.kill_at("step-000000008", 2)
    run.stop_after(5, 3, save_steps=1)
    run.finish()
    untouched.check(run)
    records = run.records("validation")
    assert records == untouched.twin_of(run).records("validation")
    assert [record["step"] for record in records] == [*range(0, 33, 4), 33]
    assert {record["val_examples"] for record in records} == {15}
    assert not any("val_loss" in epoch for epoch in run.records("epoch"))
    best = min(records, key=lambda record: record["val_loss"])
    assert run.link("best") == f"step-{best['step']:09}"
    assert evaluate(run_dir=run.path)["val_loss"] == best["val_loss"]
    assert [audit["equal"] for audit in run.records("audit")] == [True, True]


def test_patience_counts_validations(run):
    run.finish(val_every=2, patience=3, lr=0)
    assert [record["step"] for record in run.records("validation")] == [2, 4, 6, 8]
    assert run.records("stop")[0]["detail"] == "patience"


def test_an_extended_run_equals_one_that_was_planned_so(run, untouched):
    run.settings.update(val_every=4, epochs=None)
    run.finish(max_steps=6)
    run.finish(max_steps=11)  # Where an epoch ends.
    run.settings["max_steps"] = 13
    run.finish()
    assert run.weights() == untouched.twin_of(run).weights()
    assert run.records("validation") == untouched.twin_of(run).records("validation")


@pytest.mark.parametrize(
    ("flags", "share"),
    [
        ({"schedule": "wsd", "decay_steps": 4}, lambda step: min(1, (10 - step) / 4)),
        ({"schedule": "wsd"}, lambda step: min(1, (10 - step) / 2)),
        ({"schedule": "linear"}, lambda step: 1 - step / 10),
        ({"schedule": "cosine-step"}, lambda step: (1 + math.cos(math.pi * step / 10)) / 2),
    ],
)
def test_a_schedule_falls_to_the_least_rate(run, flags, share):
    run.finish(epochs=None, max_steps=10, min_lr=0.002, **flags)
    expected = [0.002 + 0.008 * share(step) for step in range(10)]
    assert [step["lr"] for step in run.records("step")] == pytest.approx(expected)


def test_the_average_of_weights(run, small, tmp_path):
    run.settings.update(
        ema=0.75, epochs=None, max_steps=4, val_first=True, save_steps=1, keep_last=9
    )
    run.stop_after(2, 3)
    run.finish(2)
    first, *later = (
        load_file(path) for path in sorted(run.path.glob("checkpoints/step-?????????/model.*"))
    )
    assert len(later) == 4
    for weights in later:
        first = {name: own.lerp(weights[name], 0.25) for name, own in first.items()}
    torch.testing.assert_close(load_file(run.path / "latest" / "ema.safetensors"), first)
    twin = Run(tmp_path / "twin", **run.settings)
    twin.finish()
    assert len({(own.path / "latest/ema.safetensors").read_bytes() for own in (run, twin)}) == 1


def test_the_audit_reports_a_launch_that_computes_otherwise(run):
    run.stop_after(3)
    file = run.path / "metrics.jsonl"
    digest = run.records("lane")[-1]["digest"]
    file.write_text(file.read_text().replace(digest, digest[::-1]))
    assert "computes other bits" in run.finish().output
    assert [(audit["step"], audit["equal"]) for audit in run.records("audit")] == [(3, False)]
