"""Small runs of a user's model, and one SGD step of them against PyTorch's whole batch."""

import numpy as np
import pytest
import torch
from following import weights_of
from runs import Run
from safetensors.torch import save_file
from shards import write_shard
from zoo import export


def run_on(folder, model, datasets, arguments=None, **settings):
    """`model` is a module to export, or a file. It validates on its training data."""
    data = write_shard(folder / "data.h5", **{k: np.asarray(v) for k, v in datasets.items()})
    if isinstance(model, torch.nn.Module):
        values = tuple(map(torch.as_tensor, datasets.values()))
        own = values if settings.get("loss") == "model" else values[:-1]
        model = export(model, arguments or own, folder / "net.pt2")
    usual = {"batch_size": 4, "global_batch_size": 16, "optimizer": "sgd", "lr": 0.1, "epochs": 1}
    usual |= {"threads": 1, "log_interval": 1, "no_shuffle": True, "val_path": data}
    return Run(folder / "run", data_path=data, model=model, **usual | settings)


def weights_file(model, path):
    save_file({name: value.clone() for name, value in model.state_dict().items()}, path)
    return path


def check_step(run, model, loss, tolerance=1e-5):
    """The run's only step took `loss` down from the model's weights."""
    assert run.records("step")[-1]["loss"] == pytest.approx(loss.item(), rel=tolerance)
    names, parameters = zip(*model.named_parameters(), strict=True)
    trained = weights_of(run)
    gradients = torch.autograd.grad(loss, parameters)
    for name, before, gradient in zip(names, parameters, gradients, strict=True):
        wanted = run.settings["lr"] * gradient
        error = (before - wanted - trained[name]).norm()
        assert error <= tolerance * wanted.norm() + 2e-7 * before.norm(), name


def check_promise(run, untouched, checkpoint="step-000000003"):
    run.settings.update(save_steps=1, no_shuffle=None, epochs=2)
    run.kill_at(checkpoint, ranks=2)
    assert run.link()
    run.finish(3)
    untouched.check(run)
