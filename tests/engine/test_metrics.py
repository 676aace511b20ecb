"""Metrics are the whole set's, as scikit-learn computes them, at any batch size."""

import numpy as np
import pytest
import torch
from following import weights_of
from inference import evaluate, validation_of
from one_step import check_promise, run_on
from sklearn import metrics
from torch import nn
from torch.nn import functional as fn
from zoo import normal, whole

pytestmark = pytest.mark.filterwarnings("ignore")
SCORES = {
    "f1": metrics.f1_score,
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "iou": metrics.jaccard_score,
}
X = normal(53, 6)
# Class 5 is never a target, and class 4 is rare.
LABELS = torch.where(torch.arange(53) == 7, 4, whole(4, (53,)))


def by_scikit_learn(truth, guess):
    return {k: f(truth, guess, average="macro", zero_division=0) for k, f in SCORES.items()}


def of_classes(outputs):
    perplexity = np.exp(metrics.log_loss(LABELS, outputs.softmax(1), labels=range(6)))
    return by_scikit_learn(LABELS, outputs.argmax(1)) | {"perplexity": perplexity}


class Own(nn.Linear):
    def forward(self, x, y):
        logits = super().forward(x)
        return {"loss": fn.cross_entropy(logits, y), "logits": logits}


CASES = {
    "classes": (nn.Linear, 6, LABELS, {"label_smoothing": 0.1}, of_classes),
    "the model's loss": (Own, 6, LABELS, {"loss": "model"}, of_classes),
    "one label": (
        *(nn.Linear, 1, LABELS % 2, {"loss": "bce"}),
        lambda o: by_scikit_learn(LABELS % 2, o[:, 0] > 0),
    ),
    "several labels": (
        *(nn.Linear, 3, (X[:, :3] > 0.5).float(), {"loss": "bce"}),
        lambda o: by_scikit_learn(X[:, :3] > 0.5, o > 0),
    ),
    "reals": (
        *(nn.Linear, 1, X[:, :1] ** 3, {"loss": "l1"}),
        lambda o: {"rmse": metrics.root_mean_squared_error(X[:, :1] ** 3, o)},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_against_scikit_learn_and_through_a_kill(tmp_path, untouched, case):
    kind, width, y, settings, expected_of = CASES[case]
    model = kind(6, width)
    names = list(expected_of(fn.linear(X, model.weight).detach()))
    run = run_on(tmp_path, model, {"x": X, "y": y}, metrics=",".join(names), **settings)
    check_promise(run, untouched, "step-000000004-val-000003")
    trained = weights_of(run)
    expected = expected_of(fn.linear(X, trained["weight"], trained["bias"]))
    other = evaluate(2, run_dir=run.path, checkpoint="latest", batch_size=25)
    for result in (run.records("epoch")[-1], other):
        assert {name: result[f"val_{name}"] for name in names} == pytest.approx(expected, rel=1e-5)


class Reporting(nn.Linear):
    def __init__(self, report):
        super().__init__(6, 6)
        self.report = report

    def forward(self, x, y):
        logits = super().forward(x)
        loss = fn.cross_entropy(logits, y)
        return {"loss": loss, **self.report(logits, y, loss)}


def own_metrics(logits, y, loss):
    is_zero = y == 0
    return {
        "ppl": loss.exp(),
        "rmse": logits.square().mean().sqrt(),
        "recall": (is_zero & (logits.argmax(1) == 0)).sum() / is_zero.sum(),
        "recall_count": is_zero.sum(),
        "share": logits.softmax(1).mean(0)[:2],
        "quality": -loss,
    }


def test_a_models_own_metrics_are_the_whole_sets_and_name_their_direction(tmp_path):
    model = Reporting(own_metrics)
    run = run_on(tmp_path, model, {"x": X, "y": LABELS}, loss="model", epochs=4, patience=1)
    assert "lowest val_ppl" in run.finish(2, best_metric="val_ppl").output
    assert (len(run.records("epoch")), run.link("best")) == (4, run.link())
    model.load_state_dict(weights_of(run))
    expected = model(X, LABELS)
    del expected["recall_count"]
    expected["share_0"], expected["share_1"] = expected.pop("share")
    expected = {f"val_{name}": value.item() for name, value in expected.items()}
    got = validation_of(run.records("epoch")[-1])
    assert got == pytest.approx(expected | {"val_examples": 53}, rel=1e-5)

    run.path = tmp_path / "by quality"
    run.start(best_metric="val_quality").expect_error(2, "val_quality", "--best-mode")
    assert "highest val_quality" in run.finish(best_metric="val_quality", best_mode="max").output
    assert (len(run.records("epoch")), run.link("best")) == (4, run.link())


class Shifting(nn.Embedding):
    """As Hugging Face's causal models are, with 0 for padding."""

    def forward(self, tokens):
        logits, labels = super().forward(tokens), tokens[:, 1:]
        loss = fn.cross_entropy(logits[:, :-1].flatten(0, 1), labels.flatten(), ignore_index=0)
        hits = (logits[:, :-1].argmax(-1) == labels) & (labels != 0)
        return {"loss": loss, "logits": logits, "acc": hits.sum() / (labels != 0).sum()}


def test_accuracy_is_of_what_the_models_loss_compares(tmp_path):
    tokens = (whole(5, (30, 1)) + torch.arange(9)) % 5 + 1
    tokens[torch.arange(9) > whole(9, (30, 1))] = 0
    model = Shifting(6, 6)
    model.weight.data = torch.eye(6)[[0, 2, 3, 4, 1, 1]]
    run = run_on(tmp_path, model, {"x": tokens}, loss="model", metrics="accuracy", lr=0)
    run.finish(2)
    right, last = model(tokens)["acc"].item(), run.records("epoch")[0]
    assert 0.5 < right < 1
    assert (last["val_accuracy"], last["val_acc"]) == pytest.approx((right, right))


def test_an_f1_of_each_batch_is_refused(tmp_path):
    """The test against scikit-learn follows the cure."""
    model = Reporting(lambda logits, y, _: {"f1": (logits.argmax(1) == y).float().mean()})
    run = run_on(tmp_path, model, {"x": X, "y": LABELS}, loss="model")
    run.start().expect_error(2, "`f1`", "Return `logits`", "--metrics")


def test_a_tiny_loss_is_logged_with_its_digits(tmp_path):
    model = nn.Linear(6, 1, bias=False)
    nn.init.zeros_(model.weight)
    y = torch.full((53,), 8.7e-7**0.5)
    assert "loss 8.7" in run_on(tmp_path, model, {"x": X, "y": y}, loss="mse", lr=0).finish().output
