"""Datasets, paths, streams, and the choice of samples."""

import collections

import h5py
import kinds
import numpy as np
import pytest
import torch
from runs import Run
from scripts import check_same
from torch.nn import functional as fn
from torch.utils.data import DataLoader, TensorDataset

import stint


def seen_by_step(small, **changes):
    """Trains on samples that are their own indices."""
    seen = collections.defaultdict(list)

    class Start:
        def on_start(self, context):
            seen.clear()

    def loss(model, batch, at):
        seen[at.step] += batch[0].tolist()
        return model(torch.ones(1, 4)).sum()

    own = {"data": TensorDataset(torch.arange(23)), "loss": loss, "callbacks": [Start()]}
    steps = small.train(**own | changes).step
    return [seen[step] for step in range(steps)]


def test_each_epoch_has_every_sample_once(small):
    steps = seen_by_step(small, max_steps=6)
    epochs = [[row for step in part for row in step] for part in (steps[:3], steps[3:])]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(23))
    assert epochs[0] != epochs[1]


def test_sample_weights(small):
    weights = [0] * 20 + [1, 0, 3]
    steps = seen_by_step(
        small, sample_weights=weights, batch_size=23, global_batch_size=23, max_steps=100
    )
    counts = collections.Counter(row for step in steps for row in step)
    assert counts.keys() == {20, 22}
    assert counts[22] / 2300 == pytest.approx(0.75, abs=0.03)


def test_indices_may_give_lanes_of_any_size(small):
    def indices(step, lane):
        return range(step, step + lane)

    assert seen_by_step(small, indices=indices, max_steps=2) == [
        [row for lane in range(5) for row in indices(step, lane)] for step in range(2)
    ]
    small.train(name="mean", indices=indices, max_steps=1)
    own = small.arguments()
    expected = kinds.mse(own["model"], own["data"][[0, 0, 1, 0, 1, 2, 0, 1, 2, 3]])
    assert Run(small.folder / "mean").records("step")[0]["loss"] == pytest.approx(expected.item())


class Counting:
    """A lane's share of the numbers below 23."""

    def __init__(self, lane, lanes):
        self.rows, self.place = range(lane, 23, lanes), 0

    def __iter__(self):
        for row in self.rows[self.place :]:
            self.place += 1
            yield torch.rand(4) + row, torch.zeros(2)

    def state_dict(self):
        return {"place": self.place}

    def load_state_dict(self, state):
        self.place = state["place"]


class Forgetful(Counting):
    def load_state_dict(self, state):
        pass


def test_a_stream_with_and_without_workers(small):
    own = {"data": Counting, "val_data": Counting, "val_every": 4}
    small.stop_after(2, **own, num_workers=5)
    small.stop_after(3, **own)
    small.train(**own, num_workers=2)
    small.train(name="twin", **own)
    check_same(small.run, Run(small.folder / "twin"))
    assert [record["val_examples"] for record in small.run.records("validation")] == [23] * 3


@pytest.mark.parametrize(
    ("said", "changes"),
    [
        ("does not go on as it would have", {"data": Forgetful}),
        ("state_dict and load_state_dict", {"data": lambda lane, lanes: iter([1])}),
        ("end it with max_steps", {"data": Counting, "max_steps": None}),
        ("give its dataset", {"data": DataLoader([1])}),
        ("TensorDataset", {"data": (torch.ones(5, 4), torch.ones(5, 2))}),
        ("name rows of all", {"indices": lambda step, lane: [0], "val_fraction": 0.2}),
        ("has no sample", {"data": []}),
        ("23 finite numbers", {"sample_weights": [1, 2]}),
        (r"indices\(\d, 0\) gives 23", {"indices": lambda step, lane: [23]}),
    ],
)
def test_data_that_is_refused(small, said, changes):
    small.refuses(said, **changes)


def test_hugging_faces_stream_is_not_split_again_by_the_workers(small):
    from datasets import Dataset

    x, y = kinds.pairs(40).tensors
    whole = Dataset.from_dict({"x": x, "y": y}).to_iterable_dataset(10).with_format("torch")
    own = {"global_batch_size": 4, "max_steps": 25}
    own["loss"] = lambda model, batch: kinds.mse(model, (batch["x"], batch["y"]))

    def shuffled(buffer):
        return lambda lane, lanes: whole.shard(lanes, lane).shuffle(0, buffer_size=buffer)

    small.refuses("saves no buffer.*buffer_size=1", data=shuffled(1000), **own)
    for steps in (3, 4, 6):
        small.stop_after(steps, data=shuffled(1), **own, num_workers=2)
    small.train(data=shuffled(1), **own)
    small.train(name="twin", data=shuffled(1), **own)
    check_same(small.run, Run(small.folder / "twin"))


def test_a_stream_that_gives_every_lane_the_same(small):
    class Same(Counting):
        def __iter__(self):
            return ((x.floor(), y) for x, y in super().__iter__())

    small.refuses("lanes 0 and 1 get the same", data=lambda lane, lanes: Same(0, 1))


def test_other_data_is_refused_on_resume(small):
    small.stop_after(2)
    small.refuses("data had 23 rows and has 30", data=kinds.pairs(30))
    small.refuses("other values.*\n.*--allow-change data", data=kinds.pairs())
    small.train(data=kinds.pairs(), allow_change="data")


def test_a_share_of_a_dataset_is_held_out(small):
    seen = {True: set(), False: set()}

    def loss(model, batch):
        seen[model.training].update(batch[0].tolist())
        return model(torch.ones(1, 4)).sum()

    small.train(data=TensorDataset(torch.arange(30)), loss=loss, num_samples=20, val_fraction=0.25)
    assert len(seen[False]) == 5
    assert seen[True] == set(range(20)) - seen[False]


@pytest.mark.parametrize("more", [{}, {"memory_budget": "64K"}])
def test_a_path_is_read_by_the_core(small, more):
    pixels = np.random.default_rng(0).integers(0, 256, (2000, 8, 8), np.uint8)
    with h5py.File(path := small.folder / "data.h5", "w") as file:
        file.create_dataset("images", data=pixels, chunks=(20, 8, 8), compression="gzip")
        file["labels"] = (pixels[:, 0, 0] > 127).astype(np.int8)

    def loss(model, batch):
        assert torch.equal(batch["labels"], (batch["images"][:, 0, 0] > 0.5).long())
        return fn.cross_entropy(model(batch["images"].flatten(1)), batch["labels"])

    def make():
        return {"model": kinds.mlp(64, 2), "data": path, "loss": loss, "val_batch_size": 64, **more}

    small.stop_after(4, make, num_workers=2)
    result = small.train(make)
    small.train(make, "twin")
    check_same(small.run, Run(small.folder / "twin"))
    assert result.history[-1]["val_examples"] == 400
    assert stint.evaluate(small.last["model"], loss, path, batch_size=500)["val_examples"] == 2000


def test_missing_targets_of_a_path_come_as_nan_and_the_cure_is_exact(small):
    x, y = (values.numpy() for values in kinds.pairs(10).tensors)
    y[::3, 0] = -999
    with h5py.File(file := small.folder / "sea.h5", "w") as own:
        own["today"], own["tomorrow"] = x, y
        own["tomorrow"].attrs["_FillValue"] = y[0, 0]

    def plain(model, batch):
        return (model(batch["today"]) - batch["tomorrow"]).square().mean()

    def masked(model, batch):
        known = ~batch["tomorrow"].isnan()
        errors = model(batch["today"])[known] - batch["tomorrow"][known]
        return stint.Mean(errors.square().mean(), known.sum())

    flags = {"data": file, "input": "today", "target": "tomorrow", "val_fraction": 0}
    with pytest.raises(KeyError, match=r"The batch has \['today', 'tomorrow'\]"):
        small.train(loss=lambda _, batch: batch["inputs"], **flags)
    small.refuses("'tomorrow' has missing values", loss=plain, **flags)
    errors = small.arguments()["model"](torch.tensor(x)) - torch.tensor(y)
    small.train(loss=masked, **flags)
    expected = errors[y != -999].square().mean().item()
    assert small.run.records("step")[0]["loss"] == pytest.approx(expected, rel=1e-5)
