"""State that no checkpoint holds is refused by name, or reported. Harmless state is neither."""

import json
import random

import kinds
import numpy as np
import pytest
import torch
from jobs import Job
from torch import nn
from torch.utils.checkpoint import checkpoint


class Holder(nn.Module):
    """Runs `change(self, x)` on its input."""

    def __init__(self, change, **attributes):
        super().__init__()
        self.change, self.net = change, kinds.mlp(4, 2)
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.net(self.change(self, x))


def anneal(self, x):
    self.heat *= 0.9
    return x * self.heat


def scale_by_first_batch(self, x):
    self.scale = x.std() if self.scale is None else self.scale
    return x / self.scale


def warm_up(self, x):
    self.calls += 1
    return x if self.calls < 500 else 2 * x


def remember(self, x):
    self.queue.append(x.mean())
    return x + torch.stack(self.queue).mean()


def centre(self, x):
    self.centre.lerp_(x.mean(0), 0.1)
    return x - self.centre


def own_noise(self, x):
    return x + torch.randn(x.shape, generator=self.generator)


def seldom_skip(self, x):
    return x * (self.chance.random() > 1e-3)


HIDDEN = {
    "chance": (seldom_skip, lambda: random.Random(0)),
    "heat": (anneal, lambda: 1.0),
    "scale": (scale_by_first_batch, lambda: None),
    "calls": (warm_up, lambda: 0),
    "queue": (remember, list),
    "centre": (centre, lambda: torch.zeros(4)),
    "generator": (own_noise, torch.Generator),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_state_in_a_module_is_named(small, name):
    change, make = HIDDEN[name]
    said = small.refuses("persistent buffer", model=Holder(change, **{name: make()}))
    assert said.startswith(f"`model.{name}` ")
    assert not small.run.checkpoints()


@pytest.mark.parametrize("replaces", [False, True])
def test_the_cure_is_a_buffer(small, replaces):
    def replace(self, x):
        scaled = x * self.centre.exp()
        self.centre = self.centre.lerp(x.mean(0), 0.1)
        return scaled

    def make():
        model = Holder(replace if replaces else centre)
        model.register_buffer("centre", torch.zeros(4))
        return {"model": model}

    small.check_promise(make)
    small.train(make, "one", max_steps=1, no_shuffle=True)
    expected = 0.1 * small.last["data"].tensors[0][:10].mean(0)
    torch.testing.assert_close(small.last["model"].centre, expected)


def test_state_in_the_loss(small):
    weight = 1.0

    def loss(model, batch):
        nonlocal weight
        weight *= 0.99
        return weight * kinds.mse(model, batch)

    small.refuses("`weight` changes", loss=loss)
    small.check_promise(loss=lambda model, batch, at: 0.99**at.step * kinds.mse(model, batch))


def test_a_buffer_of_the_loss_is_not_saved(small):
    class Annealed(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("heat", torch.ones(()))

        def forward(self, model, batch):
            return kinds.mse(model, batch) * self.heat.mul_(0.9).item()

    small.refuses("`loss.heat` changes", loss=Annealed())


class Noisy:
    def __init__(self, rng):
        self.rng = rng

    def __len__(self):
        return 23

    def __getitem__(self, index):
        return torch.full([4], self.rng.random() + random.random()), torch.rand(2)


def test_a_dataset_with_its_own_generator(small):
    small.refuses("`data.rng`", data=Noisy(np.random.default_rng()))
    small.check_promise(data=Noisy(np.random))


def test_a_random_tensor_that_is_not_saved(small):
    def make():
        waves = torch.tensor(np.random.default_rng().normal(size=(4, 4))).float()
        return {"model": Holder(lambda self, x: (x @ self.waves).sin(), waves=waves)}

    small.stop_after(2, make)
    small.refuses("`model.waves` is not the same as in the last launch", make)


def test_a_model_that_writes_its_weights(small):
    table = nn.Embedding(5, 4, max_norm=0.1)
    model = Holder(lambda self, x: self.table(x[:, 0].long().abs()), table=table)
    small.refuses("writes to the weight table.weight", model=model)

    def clamp(self, x):
        self.net[0].weight.data.clamp_(-0.1, 0.1)
        return x

    small.refuses("writes to the weight net.0.weight", model=Holder(clamp))


def test_an_optimizer_that_counts_outside_its_state(small):
    class Counting(torch.optim.SGD):
        steps = 0

        def step(self):
            self.steps += 1
            super().step()

    small.refuses("`steps`", optimizer=lambda model: Counting(model.parameters()))


def test_state_in_a_callback_is_reported_on_resume(small, capfd):
    class Cool:
        def on_step(self, context):
            context.model.heat *= 0.9

    def make():
        return {"model": Holder(lambda self, x: x * self.heat, heat=1.0), "callbacks": [Cool()]}

    small.stop_after(4, make)
    assert small.train(make).step == 9
    assert [(audit["step"], audit["equal"]) for audit in small.run.records("audit")] == [(4, False)]
    assert "computes other bits" in capfd.readouterr().err
    assert (
        "a resume differed at step 4" in Job(["stint", "status", small.run.path]).expect(0).output
    )
    status = json.loads(Job(["stint", "status", "--json", small.run.path]).expect(0).output)
    assert status[0]["differs_at"] == 4


def keep_for_later(self, x):
    self.calls += 1
    self.last = x.square().mean()
    if self.table is None:
        self.table = torch.arange(4.0)
    return x + self.table


def shared_twice(self, x):
    for _ in range(2):
        x = checkpoint(self.layer, x.requires_grad_(), use_reentrant=True)
    return self.layer(x)


HARMLESS = {
    "cache": lambda: Holder(keep_for_later, calls=0, table=None),
    "old spectral norm": lambda: nn.utils.spectral_norm(nn.Linear(4, 2)),
    "spectral norm": lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(4, 2)),
    "batch norm": lambda: nn.Sequential(
        nn.Unflatten(1, (1, 4)), nn.BatchNorm1d(1), nn.Flatten(), nn.Linear(4, 2)
    ),
    "lstm": lambda: Holder(
        lambda self, x: self.rnn(x[:, None])[0][:, 0], rnn=nn.LSTM(4, 4, batch_first=True)
    ),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_state(small, name):
    small.check_promise(lambda: {"model": HARMLESS[name](), "val_data": kinds.pairs(5)})


def test_a_shared_layer_under_reentrant_checkpointing(small):
    small.check_follows(
        lambda: {"model": Holder(shared_twice, layer=nn.Linear(4, 4))}, optimizer=kinds.sgd
    )


def test_a_collective_in_a_lane(small):
    def loss(model, batch):
        torch.distributed.all_reduce(batch[1])
        return kinds.mse(model, batch)

    small.refuses("torch.distributed.all_reduce is called inside a lane", loss=loss)
