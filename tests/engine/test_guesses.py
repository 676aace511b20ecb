"""What is guessed about a user's model: axes, the order of inputs, the head, the weights' names."""

import json

import pytest
import torch
from following import weights_of
from inference import evaluate, predict
from one_step import check_step, run_on, weights_file
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as fn
from zoo import normal, whole

pytestmark = pytest.mark.filterwarnings("ignore")
WORDS = torch.stack([torch.randperm(9) for _ in range(16)])
ROWS = {"x": normal(16, 7), "y": torch.arange(16) % 3}


class Lookup(nn.Module):
    """It gives each word as its own label, with the classes on `axis`."""

    def __init__(self, axis):
        super().__init__()
        self.table, self.axis = nn.Embedding.from_pretrained(torch.eye(9), freeze=False), axis

    def forward(self, x):
        return self.table(x).movedim(-1, self.axis)


@pytest.mark.parametrize(("axis", "said"), [(1, "first"), (-1, "last")])
def test_as_many_positions_as_classes(tmp_path, axis, said):
    run = run_on(tmp_path, Lookup(axis), {"x": WORDS, "y": WORDS}, lr=0)
    assert f"on the {said} axis" in run.finish().output
    assert run.records("epoch")[0]["val_accuracy"] == 1
    assert evaluate(run_dir=run.path)["val_accuracy"] == 1


def test_an_axis_that_nothing_decides_is_asked_for(tmp_path):
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.ones(()))

        def forward(self, x):
            return self.gain * fn.one_hot(x, 9)

    run = run_on(tmp_path, Scaled(), {"x": WORDS, "y": WORDS}, lr=0)
    run.start().expect_error(2, "(9, 9)", "--class-axis")
    run.finish(class_axis="last")
    assert run.records("epoch")[0]["val_accuracy"] == 1


class Squeezing(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(7, 1)

    def forward(self, x):
        return self.linear(x).squeeze()


@pytest.mark.parametrize("form", ["exported", "scripted"])
def test_a_last_batch_of_one_survives_a_squeeze(tmp_path, form):
    model, x, y = Squeezing(), normal(13, 7), normal(13)
    torch.jit.script(model).save(script := tmp_path / "net.pt")
    run = run_on(tmp_path, model if form == "exported" else script, {"x": x, "y": y}, loss="mse")
    run.finish()
    check_step(run, model, fn.mse_loss(model(x), y))
    model.load_state_dict(weights_of(run))
    assert run.records("epoch")[0]["val_loss"] == pytest.approx(fn.mse_loss(model(x), y).item())
    outputs = predict(tmp_path / "p.h5", run_dir=run.path)["outputs"]
    torch.testing.assert_close(torch.tensor(outputs), model(x).detach())


@pytest.mark.parametrize("form", ["exported", "scripted"])
def test_inputs_are_matched_by_name(tmp_path, form):
    model = Masked()
    data = {"input_ids": WORDS, "attention_mask": whole(2, WORDS.shape), "y": ROWS["y"]}
    torch.jit.script(model).save(script := tmp_path / "net.pt")
    names = {"input": "attention_mask,input_ids", "target": "y"}
    run = run_on(tmp_path, model if form == "exported" else script, data, **names)
    run.finish()
    check_step(run, model, fn.cross_entropy(model(WORDS, data["attention_mask"]), data["y"]))


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(9, 3)

    def forward(self, input_ids, attention_mask):
        return (self.table(input_ids) * attention_mask.unsqueeze(-1)).sum(1)


class WithAuxiliary(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.main, self.side = nn.Linear(7, 5), nn.Linear(5, 3), nn.Linear(5, 3)

    def forward(self, x):
        x = self.trunk(x).relu()
        return {"side": self.side(x), "out": self.main(x)}


def test_features_beside_the_scores_do_not_pass_for_them(tmp_path):
    class Both(nn.Linear):
        def forward(self, x):
            return x, super().forward(x)

    run_on(tmp_path, Both(7, 3), ROWS).start().expect_error(2, "first output has 7", "`logits`")


def test_the_new_head_is_the_layer_that_feeds_the_loss(tmp_path):
    fresh, published = WithAuxiliary(), WithAuxiliary()
    run = run_on(tmp_path, fresh, ROWS, lr=0, new_head=True)
    job = run.finish(init_weights=weights_file(published, tmp_path / "w.safetensors"))
    assert "the new head is `main`" in job.output
    published.main = fresh.main
    torch.testing.assert_close(weights_of(run), dict(published.state_dict()), rtol=0, atol=0)


@pytest.mark.parametrize("settings", [{"freeze": "0"}, {"train_only": "1"}])
def test_a_frozen_batch_norm_with_no_parameters_keeps_its_statistics(tmp_path, settings):
    model = nn.Sequential(nn.BatchNorm1d(7, affine=False), nn.Linear(7, 3))
    model[0].running_mean += 0.5
    run = run_on(tmp_path, model, ROWS, **settings)
    run.finish()
    check_step(run, model, fn.cross_entropy(model.eval()(ROWS["x"]), ROWS["y"]))
    assert weights_of(run)["0.running_mean"].equal(model[0].running_mean)


class Gated(nn.Linear):
    def __init__(self, dtype):
        super().__init__(7, 3)
        self.register_buffer("gate", torch.ones(7, dtype=dtype))

    def forward(self, x):
        return super().forward(x * self.gate.float())


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.int32, torch.float64])
def test_initial_buffers_of_any_type_are_loaded(tmp_path, dtype):
    run = run_on(tmp_path, Gated(dtype), ROWS)
    published = Gated(dtype)
    published.gate[::2] = 0
    run.finish(init_weights=weights_file(published, tmp_path / "w.safetensors"))
    check_step(run, published, fn.cross_entropy(published(ROWS["x"]), ROWS["y"]))


def test_initial_weights_from_wrappers_and_in_several_files(tmp_path):
    run = run_on(tmp_path, nn.Linear(7, 3), ROWS, lr=0)
    weights = dict(nn.Linear(7, 3).state_dict())
    files = [tmp_path / "hub", tmp_path / "hub" / "model.safetensors.index.json"]
    files[0].mkdir()
    parts = {name: f"model-0000{n}-of-00002.safetensors" for n, name in enumerate(weights, 1)}
    files[1].write_text(json.dumps({"metadata": {"total_size": 96}, "weight_map": parts}))
    for name, part in parts.items():
        save_file({name: weights[name]}, files[0] / part)
    for prefix in ("module.", "_orig_mod.", "module._orig_mod."):
        files.append(tmp_path / f"{prefix}safetensors")
        save_file({prefix + name: value for name, value in weights.items()}, files[-1])
    for number, file in enumerate(files):
        run.path = tmp_path / str(number)
        run.finish(init_weights=file)
        torch.testing.assert_close(weights_of(run), weights, rtol=0, atol=0)


def test_a_pickle_is_named_with_its_cure(tmp_path):
    model = nn.Linear(7, 3)
    torch.save(model.state_dict(), pickled := tmp_path / "w.pth")
    run = run_on(tmp_path, nn.Linear(7, 3), ROWS)
    run.start(model=pickled).expect_error(2, "torch.export.save")
    run.start(data_path=pickled).expect_error(2, "pickle", "h5py")
    run.start(init_weights=pickled).expect_error(2, "pickle", "save_file")
    save_file(torch.load(pickled), tmp_path / "w.safetensors")
    run.finish(init_weights=tmp_path / "w.safetensors")
    check_step(run, model, fn.cross_entropy(model(ROWS["x"]), ROWS["y"]))
