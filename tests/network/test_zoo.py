"""Whole models, exported from PyTorch: they follow it, and they keep the promise."""

import pytest
import torch
from following import check_follows, check_validates
from reference import steps_of
from torch.nn import functional as fn
from zoo import CASES, as_classifier, export

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", CASES)
def test_steps_and_validation_follow_pytorch(tmp_path, name):
    case = CASES[name]
    model = case.model()
    # A ReLU that rounding tips over has a large effect in a deep net with small lanes.
    lr, tolerance = (1e-4, 0.03) if name in ("resnet", "mobilenet") else (0.01, 0.002)
    file = export(model, case.arguments, tmp_path / "net.pt2")
    run = case.run(tmp_path, file, no_shuffle=True, lr=lr)
    run.finish()
    x, loss_of = as_classifier(case, model)
    check_follows(run, model, steps_of(x, case.y, 6, 3), loss_of, tolerance)
    check_validates(run, model, x, case.y, loss_of)


@pytest.mark.parametrize("name", [*CASES, "unet, scripted"])
def test_with_dropout_a_kill_and_other_ranks_change_nothing(tmp_path, untouched, name):
    case = CASES[name.split(",")[0]]
    model = case.model(dropout=0.3)
    if "scripted" in name:
        torch.jit.script(model).save(file := tmp_path / "net.pt")
    else:
        file = export(model, case.arguments, tmp_path / "net.pt2")
    run = case.run(tmp_path, file, epochs=2, save_steps=1)
    run.kill_at("step-000000004", ranks=2)
    assert 0 < run.state()["progress"]["step"] < 4
    run.finish(3)
    untouched.check(run)
    x, loss_of = as_classifier(case, model)
    check_validates(run, model, x, case.y, loss_of)


@pytest.mark.parametrize("name", ["unet", "lstm", "gpt"])
def test_dropout_is_really_on(tmp_path, name):
    """In file order and from the file's weights, only dropout depends on the seed."""
    case = CASES[name]
    file = export(case.model(dropout=0.3), case.arguments, tmp_path / "net.pt2")
    runs = [case.run(tmp_path / str(seed), file, no_shuffle=True, seed=seed) for seed in (0, 1)]
    for run in runs:
        assert "whatever --seed is" in run.finish().output
    assert runs[0].weights() != runs[1].weights()


def test_a_scripted_model_follows_pytorch(tmp_path):
    case = CASES["unet"]
    model = case.model()
    torch.jit.script(model).save(tmp_path / "net.pt")
    run = case.run(tmp_path, tmp_path / "net.pt", no_shuffle=True)
    run.finish()
    check_follows(run, model, steps_of(case.x, case.y, 6, 3), fn.cross_entropy, 0.002)
