"""Checks that a run took the steps that PyTorch takes."""

import pytest
import torch
from reference import backward_in_lanes
from safetensors.torch import load_file


def weights_of(run):
    return load_file(run.path / "latest" / "model.safetensors")


def check_follows(run, model, steps, loss_of, tolerance, left_out=frozenset()):
    """Each tensor's error is within `tolerance` of how far training moved it."""
    initial = {name: value.clone() for name, value in model.state_dict().items()}
    optimizer = torch.optim.SGD(model.parameters(), run.settings["lr"])
    for got, lanes in zip(run.records("step"), steps, strict=True):
        optimizer.zero_grad()
        assert got["loss"] == pytest.approx(backward_in_lanes(model, loss_of, lanes), rel=tolerance)
        optimizer.step()
    trained = weights_of(run)
    assert trained.keys() - left_out == initial.keys()
    for name, value in model.state_dict().items():
        error, moved = ((value - other[name]).double().norm() for other in (trained, initial))
        assert error <= tolerance * moved + 1e-7 * value.double().norm() + 1e-7, name


def check_validates(run, model, x, y, loss_of):
    """PyTorch takes the trained weights back, and finds the same loss with them."""
    model.load_state_dict(weights_of(run))
    with torch.no_grad():
        loss = loss_of(model.eval()(x), y).item()
    assert run.records("epoch")[-1]["val_loss"] == pytest.approx(loss, rel=2e-5)
