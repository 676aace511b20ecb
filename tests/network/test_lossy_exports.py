"""A model file that has lost something is refused, its cure works, and its neighbour passes."""

import pytest
import torch
from following import check_follows, check_validates, weights_of
from inference import evaluate
from one_step import check_promise, check_step, run_on, weights_file
from reference import steps_of
from torch import nn
from torch.nn import functional as fn
from zoo import export, normal, whole

pytestmark = pytest.mark.filterwarnings("ignore")
X, Y = normal(16, 7), torch.arange(16) % 3
ROWS = {"x": X, "y": Y}


def check_one_step(run, model, x=X):
    check_step(run, model, fn.cross_entropy(model(x), Y))


class Around(nn.Module):
    """`middle(self, values)` between two layers."""

    def __init__(self, middle):
        super().__init__()
        torch.manual_seed(0)
        self.below, self.above, self.middle = nn.Linear(7, 6), nn.Linear(6, 3), middle

    def forward(self, x):
        return self.above(self.middle(self, self.below(x)))


@pytest.mark.parametrize("layer", [nn.Dropout(0.4), nn.BatchNorm1d(6)], ids=["dropout", "norm"])
def test_an_export_in_evaluation_mode(tmp_path, layer):
    model = nn.Sequential(nn.Sequential(nn.Linear(7, 6), layer), nn.Linear(6, 3)).eval()
    run = run_on(tmp_path, model, ROWS)
    run.start().expect_error(2, "`0.1`", "model.train()")
    weights = weights_file(model, tmp_path / "w.safetensors")
    result = evaluate(
        model=run.settings["model"], init_weights=weights, data_path=run.settings["data_path"]
    )
    assert result["val_loss"] == pytest.approx(fn.cross_entropy(model(X), Y).item())
    run.finish(run_dir=tmp_path / "frozen", freeze="0")
    run = run_on(tmp_path, model.train(), ROWS)
    run.finish()
    check_validates(run, model, X, Y, fn.cross_entropy)


def test_evaluation_mode_that_changes_nothing_passes(tmp_path):
    model = nn.Sequential(nn.Linear(7, 6), nn.Dropout(0), nn.LayerNorm(6), nn.Linear(6, 3)).eval()
    run = run_on(tmp_path, model, ROWS)
    run.finish()
    check_one_step(run, model)


class AlwaysOn(nn.Module):
    def forward(self, _, x):
        return fn.dropout(x, 0.5)


def follow_the_scale(self, x):
    if self.training:
        self.scale.mul_(0.8).add_(0.2 * x.detach().abs().mean())
    return x / self.scale.clone()


@pytest.mark.parametrize(
    ("middle", "said"),
    [(follow_the_scale, "`scale`"), (AlwaysOn(), "self.training")],
    ids=["a moving buffer", "dropout that stays on"],
)
def test_a_lone_graph_that_cannot_validate(tmp_path, middle, said):
    model = Around(middle)
    model.register_buffer("scale", torch.ones(()))
    run = run_on(tmp_path, model, ROWS)
    run.start().expect_error(2, said, "--eval-model")
    run.finish(run_dir=tmp_path / "no validation", val_path=None, val_fraction=0)
    run.finish(eval_model=export(model.eval(), (X,), tmp_path / "eval.pt2"))
    model.load_state_dict(weights_of(run))
    without_dropout = fn.cross_entropy(model.above(model.below(X) / model.scale), Y).item()
    for result in (run.records("epoch")[0], evaluate(run_dir=run.path, batch_size=5)):
        is_plain = result["val_loss"] == pytest.approx(without_dropout, rel=1e-5)
        assert is_plain == (middle is follow_the_scale)


class Rounding(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.round()

    @staticmethod
    def backward(_, gradient):
        return gradient


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.view_as(x)

    @staticmethod
    def backward(_, gradient):
        return -gradient


@pytest.mark.parametrize(
    ("lossy", "plain"),
    [
        (lambda _, x: Rounding.apply(x), lambda _, x: x + (x.round() - x).detach()),
        (lambda _, x: Reversal.apply(x), lambda _, x: 2 * x.detach() - x),
    ],
    ids=["straight through", "reversal"],
)
def test_a_backward_that_export_dropped(tmp_path, lossy, plain):
    run = run_on(tmp_path, Around(lossy), ROWS)
    run.start().expect_error(2, "autograd.Function", "below.weight", "detach()")
    run.finish(run_dir=tmp_path / "frozen", freeze="below")
    run = run_on(tmp_path, Around(plain), ROWS)
    run.finish()
    check_one_step(run, Around(lossy))


def test_a_module_that_forward_makes_is_no_function(tmp_path):
    class Gate(nn.Module):
        def forward(self, x):
            return (x > 0).float()

    class Gated(nn.Linear):
        def forward(self, x):
            x = super().forward(x)
            return nn.Softsign()(x) * Gate()(x)

    run = run_on(tmp_path, model := Gated(7, 3), ROWS)
    assert "autograd.Function" not in run.finish().output
    check_one_step(run, model)


def test_unread_parameters_stay_and_are_named(tmp_path):
    model = Around(lambda _, x: x.tanh())
    model.pooler = nn.Linear(6, 6)
    run = run_on(tmp_path, model, ROWS, optimizer="adamw", weight_decay=0.5)
    assert "does not depend on pooler.weight, pooler.bias" in run.finish().output
    moved = {k for k, v in weights_of(run).items() if not v.equal(model.state_dict()[k])}
    assert moved == {"below.weight", "below.bias", "above.weight", "above.bias"}


def test_a_loss_that_draws_noise_validates_with_the_same_noise(tmp_path, untouched):
    class Denoiser(nn.Linear):
        def forward(self, x, _):
            noise = torch.randn_like(x)
            return fn.mse_loss(super().forward(x + noise), noise)

    model = Denoiser(7, 7, bias=False)
    nn.init.zeros_(model.weight)
    x = normal(800, 7)
    run = run_on(tmp_path, model, {"x": x, "y": x}, loss="model", lr=0, batch_size=80)
    run.settings["global_batch_size"] = 240
    check_promise(run, untouched)
    first, second = run.records("epoch")
    assert first["val_loss"] == second["val_loss"] == pytest.approx(1, abs=0.06)
    assert first["train_loss"] != second["train_loss"]


class Tracking(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(7, 3)

    def forward(self, x):
        self.seen.data.add_(x.mean(0) / 10)
        return self.linear(x + self.seen.clone())


class Listing(nn.Module):
    seen: list[torch.Tensor]

    def __init__(self):
        super().__init__()
        self.linear, self.seen = nn.Linear(7, 3), []

    def forward(self, x):
        self.seen.append(x.mean())
        return self.linear(x) / len(self.seen)


@pytest.mark.parametrize("place", ["an attribute", "a frozen parameter", "a list", "a buffer"])
def test_state_that_no_checkpoint_holds(tmp_path, untouched, place):
    model, zeros = Listing() if place == "a list" else Tracking(), torch.zeros(7)
    if place == "a buffer":
        model.register_buffer("seen", zeros)
    elif place != "a list":
        model.seen = zeros if place == "an attribute" else nn.Parameter(zeros, False)
    torch.jit.script(model).save(tmp_path / "net.pt")
    run = run_on(tmp_path, tmp_path / "net.pt", ROWS, global_batch_size=8)
    if place == "a buffer":
        check_promise(run, untouched)
    else:
        run.start().expect_error(2, "seen", "buffer")


def test_synced_norms_in_a_decomposed_graph(tmp_path):
    model = nn.Sequential(nn.BatchNorm1d(7), nn.Linear(7, 3))
    run = run_on(tmp_path, model, ROWS, sync_bn=True, batch_size=8)
    decomposed = torch.export.load(run.settings["model"]).run_decompositions()
    torch.export.save(decomposed, tmp_path / "decomposed.pt2")
    run.start(2, model=tmp_path / "decomposed.pt2").expect_error(2, "run_decompositions")
    run.finish(2)
    check_follows(run, model, steps_of(X, Y, 16, 1), fn.cross_entropy, 1e-4)


def test_an_embedding_that_renormalises_itself(tmp_path):
    rows = {"x": whole(5, (16, 1)), "y": Y}
    model = nn.Sequential(nn.Embedding(5, 3, max_norm=0.5), nn.Flatten())
    run_on(tmp_path, model, rows).start().expect_error(2, "max_norm")
    model[0].max_norm = None
    run = run_on(tmp_path, model, rows)
    run.finish()
    check_one_step(run, model, rows["x"])


def test_complex_weights(tmp_path):
    def filtered(self, x):
        gains = self.gains if self.gains.is_complex() else torch.view_as_complex(self.gains)
        return torch.fft.irfft(torch.fft.rfft(x) * gains)

    model = Around(filtered)
    model.gains = nn.Parameter(normal(4, dtype=torch.cfloat))
    run_on(tmp_path, model, ROWS).start().expect_error(2, "gains", "complex", "view_as_complex")
    model.gains = nn.Parameter(normal(4, 2))
    run = run_on(tmp_path, model, ROWS)
    run.finish()
    check_one_step(run, model)
