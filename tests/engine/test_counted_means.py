"""A step's loss and gradient are PyTorch's over the whole batch, wherever the labels fall."""

import copy

import numpy as np
import pytest
import torch
from following import weights_of
from one_step import check_promise, check_step, run_on
from runs import Run
from samples import as_pillow_reads, class_files, write_files
from torch import nn
from torch.nn import functional as fn
from torch_models import Mlp
from zoo import export

pytestmark = pytest.mark.filterwarnings("ignore")
LENGTH, WORDS = 14, 5


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, WORDS))

    def forward(self, x):
        return self.layers(x)


class Counting(Tagger):
    """Its mean is NaN where no label counts, and so is its gradient."""

    def forward(self, x, y):
        counts = y != -100
        each = fn.cross_entropy(self.layers(x).mT, y, reduction="none")
        return {"loss": each.sum() / counts.sum(), "loss_count": counts.sum()}


class Bare(Tagger):
    def forward(self, x, y):
        return fn.cross_entropy(self.layers(x).mT, y)


class MaskedByHand(Tagger):
    def forward(self, x, y):
        each = fn.cross_entropy(self.layers(x).mT, y.clamp(min=0), reduction="none")
        return (each * (y >= 0)).sum() / (y >= 0).sum()


class Regularised(Tagger):
    def forward(self, x, y):
        logits = self.layers(x)
        return fn.cross_entropy(logits.mT, y) + 0.1 * logits.square().mean()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taggers")
    x, y = torch.zeros(2, LENGTH, 3), torch.zeros(2, LENGTH, dtype=torch.long)
    return {
        kind: export(kind(), (x,) if kind is Tagger else (x, y), folder / f"{kind.__name__}.pt2")
        for kind in (Tagger, Counting, Bare, MaskedByHand, Regularised)
    }


def tokens(random, labelled_by_lane, batch):
    """Each lane has just so many labels that count."""
    y = np.full((len(labelled_by_lane), batch * LENGTH), -100)
    for lane, count in zip(y, labelled_by_lane, strict=True):
        lane[random.permutation(len(lane))[:count]] = random.integers(WORDS, size=count)
    y = torch.tensor(y.reshape(-1, LENGTH))
    return torch.tensor(random.normal(size=(len(y), LENGTH, 3)), dtype=torch.float32), y


@pytest.mark.parametrize("seed", range(20))
def test_one_step_over_random_lanes_ranks_masks_and_weights(tmp_path, files, seed):
    random = np.random.default_rng(seed)
    lanes, batch, ranks = (int(random.integers(1, most)) for most in (8, 5, 4))
    counts = random.integers(batch * LENGTH + 1, size=lanes + 1) * (random.random(lanes + 1) < 0.7)
    counts[0], counts[random.integers(1, lanes + 1)] = max(counts[0], 1), 0
    x, y = tokens(random, counts, batch)
    rows = len(y) - int(random.integers(batch))
    x, y = x[:rows], y[:rows]
    settings = {"batch_size": batch, "global_batch_size": batch * (lanes + 1), "ignore_label": -100}
    settings |= {"num_classes": WORDS, "bucket_size": "64B" if seed % 3 else None}
    weights, smoothing, model = None, 0.0, Counting() if seed % 4 > 1 else Tagger()
    if type(model) is Tagger:
        weights, smoothing = random.uniform(0.1, 3, WORDS).round(2), random.choice([0, 0.1])
        settings |= {"class_weights": ",".join(map(str, weights)), "label_smoothing": smoothing}
        weights = torch.tensor(weights, dtype=torch.float32)
    else:
        settings["loss"] = "model"
    scales = seed % 2 == 1
    run = run_on(tmp_path, files[type(model)], {"x": x, "y": y}, **settings)
    run.finish(ranks, precision="fp16" if scales else None)
    # A step that overflows is skipped, and the next epoch has the same batch.
    while run.records("step")[-1].get("skipped"):
        run.finish(ranks, precision="fp16", epochs=len(run.records("step")) + 1)
    assert ("loss_scale" in run.records("step")[0]) == scales
    loss = fn.cross_entropy(model.layers(x).mT, y, weights, label_smoothing=smoothing)
    check_step(run, model, loss, 5e-3 if scales else 1e-5)


@pytest.mark.parametrize("kind", [Tagger, Counting, Bare, MaskedByHand])
def test_uneven_and_empty_lanes_train_validate_and_keep_the_promise(
    tmp_path, files, untouched, kind
):
    x, y = tokens(np.random.default_rng(0), [22, 12, 9, 42, 0, 0, 0, 0, 0, 31, 0, 5], 4)
    loss = {"ignore_label": -100} if kind is Tagger else {"loss": "model"}
    run, model = run_on(tmp_path, files[kind], {"x": x, "y": y}, **loss), kind()
    run.stop_after(1, 2)
    check_step(run, model, fn.cross_entropy(model.layers(x[:16]).mT, y[:16]))
    before = run.weights()
    run.stop_after(1)
    assert run.weights() == before
    run.finish()
    assert not any(step.get("skipped") for step in run.records("step"))
    model.load_state_dict(weights_of(run))
    whole = fn.cross_entropy(model.layers(x).mT, y).item()
    assert run.records("epoch")[0]["val_loss"] == pytest.approx(whole, rel=1e-6)
    assert run.link("best")
    run.path = tmp_path / "killed"
    run.settings.update(optimizer="adamw", clip_grad_norm=0.5)
    check_promise(run, untouched)


def test_a_loss_that_is_a_sum_is_refused(tmp_path):
    class Summed(Tagger):
        def forward(self, x, y):
            return fn.cross_entropy(self.layers(x).mT, y, reduction="sum")

    x, y = tokens(np.random.default_rng(0), [56] * 4, 4)
    run = run_on(tmp_path, Summed(), {"x": x, "y": y}, loss="model")
    run.start().expect_error(2, "a sum over the batch")
    run.finish(batch_size=16)
    check_step(run, model := Summed(), model(x, y))


def test_clipping_sees_the_whole_batchs_gradient(tmp_path, files):
    x, y = tokens(np.random.default_rng(1), [3, 0, 50, 7], 4)
    run = run_on(tmp_path, files[Tagger], {"x": x, "y": y}, ignore_label=-100, clip_grad_norm=0.01)
    run.finish(2)
    model = Tagger()
    fn.cross_entropy(model(x).mT, y).backward()
    norm = nn.utils.clip_grad_norm_(model.parameters(), 0.01).item()
    assert run.records("step")[0]["grad_norm"] == pytest.approx(norm, rel=1e-5)


def test_a_loss_with_no_count_is_refused_only_where_labels_are_ignored(tmp_path, files):
    x, y = tokens(np.random.default_rng(2), [56, 56, 56, 55], 4)
    run = run_on(tmp_path, files[Regularised], {"x": x, "y": y}, loss="model")
    run.start().expect_error(2, "ignored", "loss_count")
    run = run_on(tmp_path, files[Regularised], {"x": x, "y": y.clamp(min=0)}, loss="model")
    run.finish(run_dir=run.path)
    check_step(run, model := Regularised(), model(x, y.clamp(min=0)))


@pytest.mark.parametrize(
    ("loss", "function"),
    [("mse", fn.mse_loss), ("l1", fn.l1_loss), ("bce", fn.binary_cross_entropy_with_logits)],
)
def test_real_targets_can_be_ignored(tmp_path, files, untouched, loss, function):
    x, labels = tokens(np.random.default_rng(3), [40, 0, 2, 17] * 3, 4)
    y = torch.rand(*labels.shape, WORDS).masked_fill(labels[..., None] < 0, -1)
    run = run_on(tmp_path, files[Tagger], {"x": x, "y": y}, loss=loss, ignore_label=-1)
    run.stop_after(1, 2)
    counts = y[:16] != -1
    check_step(run, model := Tagger(), function(model(x[:16])[counts], y[:16][counts]))
    run.path = tmp_path / "killed"
    check_promise(run, untouched)


def test_batch_norm_statistics_are_weighted_by_samples_and_not_by_labels(tmp_path):
    x, y = tokens(np.random.default_rng(4), [50, 1, 0, 9], 4)
    model = nn.Sequential(nn.BatchNorm1d(LENGTH), nn.Linear(3, WORDS))
    run = run_on(tmp_path, copy.deepcopy(model), {"x": x, "y": y}, ignore_label=-100)
    run.finish(2)
    model(x)
    torch.testing.assert_close(weights_of(run)["0.running_mean"], model[0].running_mean)


def test_skipped_images_leave_the_mean_over_those_that_were_read(tmp_path):
    files = class_files(12)
    bad = [*files][:5] + [*files][-1:]
    data = write_files(tmp_path / "data", files | dict.fromkeys(bad, b"no picture"))
    (tmp_path / "model.yaml").write_text("{hidden: [], dropout: 0}")
    run = Run(tmp_path / "run", data_path=data, model_config=tmp_path / "model.yaml", lr=0.1)
    settings = {"batch_size": 4, "global_batch_size": 12, "val_fraction": 0, "log_interval": 1}
    run.finish(2, optimizer="sgd", epochs=1, max_bad_images=6, no_shuffle=True, **settings)
    torch.manual_seed(0)
    model = Mlp([3 * 20 * 24, 3])
    x = torch.tensor(np.array([as_pillow_reads(files[name]) for name in files if name not in bad]))
    check_step(run, model, fn.cross_entropy(model(x), torch.arange(12)[5:11] // 4))


def test_class_weights_must_fit_the_classes(run):
    run.start(class_weights="1,2,3").expect_error(2, "3 weights", "4 classes")
