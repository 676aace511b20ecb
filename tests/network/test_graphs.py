"""What an exported graph may hold, what is refused, and what a run keeps of the file."""

import json
import shutil
import zipfile

import pytest
import torch
from following import check_follows, check_validates, weights_of
from jobs import preloading
from reference import steps_of
from runs import Run
from shards import write_shard
from torch import nn
from torch.nn import functional as fn
from zoo import LABELS, SAMPLES, Case, export, normal, whole

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = Case(None, normal(SAMPLES, 8), LABELS)


class Net(nn.Module):
    """A linear layer, and then `after(self, its_outputs)`."""

    def __init__(self, after=lambda _, x: x):
        super().__init__()
        torch.manual_seed(0)
        self.linear = nn.Linear(8, 5)
        self.after = after

    def forward(self, x):
        return self.after(self, self.linear(x))


class Oddities(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.frozen, self.unused = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(2, 2)
        self.again = self.first
        self.frozen.requires_grad_(False)
        self.register_buffer("average", torch.zeros(8))
        self.register_buffer("mask", torch.tensor([0, 0, 0, 0, 0, 0, 0, float("-inf")]))
        self.register_buffer("calls", torch.zeros((), dtype=torch.long))
        self.plain = torch.linspace(1, 2, 8)

    def forward(self, x):
        x = self.again(self.frozen(self.first(x)).tanh()) * self.plain
        with torch.no_grad():
            if self.training:
                self.average.lerp_(x.mean(0), 0.5)
                self.calls += 1
            scale = x.abs().amax(1, keepdim=True) + 1
        with torch.autocast("cpu", enabled=False):
            x = (x / scale + self.mask).softmax(1).reshape(x.shape[0] * 2, 4).reshape(-1, 8)
        top, _ = x.masked_fill(x < 0, float("-inf")).topk(5)
        return torch.cond(x.sum() > 0, lambda t: 9 * t, lambda t: t + 1, (top,)), x


def exported_run(tmp_path, model, **settings):
    return ROWS.run(tmp_path, export(model, ROWS.arguments, tmp_path / "net.pt2"), **settings)


def edit_graph(file, edit):
    """`edit` changes the list of nodes."""
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = next(name for name in members if name.endswith("models/model.json"))
    program = json.loads(members[name])
    edit(program["graph_module"]["graph"]["nodes"])
    members[name] = json.dumps(program)
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def test_ties_buffers_constants_and_frozen_and_unused_parameters(tmp_path):
    torch.manual_seed(0)
    model = Oddities()
    run = exported_run(tmp_path, model, no_shuffle=True, lr=0.1)
    run.finish(2)
    model.register_forward_hook(lambda _, __, outputs: outputs[0])
    mask = model._buffers.pop("mask")
    model.mask = mask
    assert weights_of(run)["mask"].equal(mask)
    check_follows(run, model, steps_of(ROWS.x, ROWS.y, 6, 3), fn.cross_entropy, 1e-3, {"mask"})


def test_state_outside_the_state_dict_survives_a_resume(tmp_path, untouched):
    def drift(self, x):
        self.offset.add_(x.detach().mean(0))
        return x + self.offset.clone()

    model = Net(drift)
    model.register_buffer("offset", torch.zeros(5), persistent=False)
    run = exported_run(tmp_path, model, val_path=None, val_fraction=0)
    run.stop_after(2)
    run.finish()
    untouched.check(run)
    assert "offset" not in weights_of(run)


def test_several_inputs_and_the_models_own_loss_and_metrics(tmp_path):
    class Both(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.linear = nn.Embedding(9, 3), nn.Linear(11, 1)

        def forward(self, words, numbers, targets):
            guess = self.linear(torch.cat([self.words(words).mean(1), numbers], 1)).squeeze(1)
            return {"error": (guess - targets).abs().mean(), "loss": fn.mse_loss(guess, targets)}

    model, values = Both(), (whole(9, (SAMPLES, 4)), ROWS.x, normal(SAMPLES))
    data = write_shard(
        tmp_path / "d.h5", **dict(zip("bay", map(torch.Tensor.numpy, values), strict=True))
    )
    settings = {"data_path": data, "val_path": data, "input": "b,a", "target": "y", "epochs": 2}
    file = export(model, values, tmp_path / "net.pt2")
    run = Run(tmp_path / "run", model=file, loss="model", batch_size=7, **settings)
    run.start(input="b").expect_error(2, "takes 3 tensors", "--input")
    run.start(best_metric="val_nothing", best_mode="min").expect_error(2, "gives no 'nothing'")
    run.finish(2, best_metric="val_error")
    model.load_state_dict(weights_of(run))
    for name, value in model(*values).items():
        assert run.records("epoch")[-1][f"val_{name}"] == pytest.approx(value.item(), rel=1e-5)


def test_randomness_with_no_flag_needs_a_second_export(tmp_path):
    model = Net(lambda self, x: x + torch.randn_like(x) if self.training else 2 * x)
    run = exported_run(tmp_path, model)
    run.start().expect_error(2, "randn_like", "model.eval()", "--eval-model")
    run.finish(eval_model=export(model.eval(), ROWS.arguments, tmp_path / "eval.pt2"))
    check_validates(run, model, ROWS.x, ROWS.y, fn.cross_entropy)


def test_a_fixed_batch_size_and_a_wrong_shape_are_refused(tmp_path):
    fixed = export(Net(), ROWS.arguments, tmp_path / "fixed.pt2", dynamic=False)
    ROWS.run(tmp_path, fixed).start().expect_error(2, "`x`", "fixed batch size of 2", "Dim.DYNAMIC")
    wide = export(nn.Linear(9, 5), (normal(2, 9),), tmp_path / "wide.pt2")
    ROWS.run(tmp_path, wide).start().expect_error(2, "(9)", "(8)")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("torch.ops.mine.relu.default", "run_decompositions"),
        ("torch.ops.aten.from_file.default", "touches files"),
        ("torch.ops.higher_order.while_loop", "plain `for` loop"),
        ("os.system", "not an operator"),
    ],
)
def test_a_node_that_cannot_run_is_named(tmp_path, target, said):
    run = exported_run(tmp_path, Net(lambda _, x: x.relu()))
    edit_graph(run.settings["model"], lambda nodes: nodes[-1].update(target=target))
    run.start().expect_error(2, "`relu`", "return self.after(", said)


def test_devices_are_retargeted(tmp_path):
    def to_gpu(nodes):
        places = [i["arg"] for node in nodes for i in node["inputs"] if "as_device" in i["arg"]]
        assert places
        for place in places:
            place["as_device"] = {"type": "cuda", "index": 3}

    model = Net(lambda _, x: x + torch.arange(5, device=x.device))
    run = exported_run(tmp_path, model)
    edit_graph(run.settings["model"], to_gpu)
    run.finish()
    check_validates(run, model, ROWS.x, ROWS.y, fn.cross_entropy)


def test_files_that_are_no_models_get_the_cure(tmp_path):
    torch.save(Net().state_dict(), tmp_path / "weights.pt")
    whole_file = export(Net(), ROWS.arguments, tmp_path / "named.pt2")
    (tmp_path / "short.pt2").write_bytes(whole_file.read_bytes()[:2000])
    whole_file.rename(tmp_path / "named.pt")
    torch.jit.trace(nn.Sequential(nn.Linear(8, 5), nn.Dropout()), ROWS.x).save(tmp_path / "t.pt")
    for name, said in {
        "weights.pt": "`torch.save`",
        "short.pt2": "cut short",
        "named.pt": "must end in .pt2",
        "t.pt": "torch.jit.script",
        "missing.pt2": "missing.pt2",
    }.items():
        ROWS.run(tmp_path, tmp_path / name).start().expect_error(2, said)


def test_the_run_keeps_its_model_and_refuses_another_graph(tmp_path, untouched):
    run = exported_run(tmp_path, Net(lambda _, x: 2 * x), epochs=2)
    twin, file = untouched.twin_of(run), run.settings["model"]
    run.stop_after(1)
    export(Net(lambda _, x: 3 * x), ROWS.arguments, file)
    run.start().expect_error(2, "model", "--allow-change")

    other_weights = Net(lambda _, x: 2 * x)
    nn.init.zeros_(other_weights.linear.weight)
    export(other_weights, ROWS.arguments, file)
    run.stop_after(1)
    file.unlink()
    assert "the run's own copy" in run.stop_after(1).output
    moved = shutil.move(run.path, tmp_path / "moved")
    alone = Run(moved, config=moved / "config.yaml")
    alone.finish(2)
    assert alone.weights() == twin.weights()


def test_bf16_and_freezing_reach_an_exported_model(tmp_path):
    model = nn.Sequential(nn.Linear(8, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Linear(6, 5))
    run = exported_run(tmp_path, model, train_only="3", precision="bf16")
    run.finish()
    for name, value in weights_of(run).items():
        assert value.equal(model.state_dict()[name]) != name.startswith("3."), name
    full = Run(tmp_path / "full", **{**run.settings, "precision": "fp32"})
    full.finish()
    narrow, wide = (r.records("epoch")[0]["train_loss"] for r in (run, full))
    assert narrow != wide
    assert narrow == pytest.approx(wide, rel=0.02)


def test_sizes_may_be_shifted(tmp_path):
    model = Net(lambda _, x: x * ((x.shape[0] << 2) - (x.shape[0] >> 1)) / 10)
    run = exported_run(tmp_path, model, no_shuffle=True)
    assert "_operator.lshift" in graph_text(tmp_path / "net.pt2")
    run.finish()
    check_follows(run, model, steps_of(ROWS.x, ROWS.y, 6, 3), fn.cross_entropy, 1e-4)


def test_lists_of_lists_of_floats_keep_their_fractions(tmp_path):
    library = torch.library.Library("tests", "DEF")
    library.define("affine(Tensor x, float[][] terms) -> Tensor")
    library.impl("affine", lambda x, t: x * t[0][0] + t[1][0], "CompositeImplicitAutograd")
    model = Net(lambda _, x: torch.ops.tests.affine(x, [[2.5], [0.5]]).tanh())
    run = exported_run(tmp_path, model, no_shuffle=True)
    assert "as_float_lists" in graph_text(tmp_path / "net.pt2")
    run.finish(env=preloading("custom_operator"))
    check_follows(run, model, steps_of(ROWS.x, ROWS.y, 6, 3), fn.cross_entropy, 1e-4)


def test_a_warning_of_libtorchs_is_given_once(tmp_path):
    model = Net(lambda _, x: x + x.detach()[:, :1].std(1, keepdim=True).nan_to_num())
    assert exported_run(tmp_path, model).finish(2).output.count("degrees of freedom") == 1


def graph_text(file):
    with zipfile.ZipFile(file) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("models/model.json"))
        return archive.read(name).decode()
