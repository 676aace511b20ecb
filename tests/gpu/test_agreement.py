"""A GPU's results follow PyTorch's, also where its kernels have other habits than a CPU's."""

import h5py
import numpy as np
import pytest
import torch
from following import check_follows, check_validates, weights_of
from gpu_target import BOARDS, CONVNET, IMAGES, TARGET, built_in_run, needs_gpu
from jobs import Job
from reference import Lamb, backward_in_lanes, steps_of
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as fn
from torch_models import BoardConvnet
from zoo import CASES, LABELS, SAMPLES, Case, as_classifier, export, normal, whole

pytestmark = pytest.mark.filterwarnings("ignore")


def follow(folder, case, model, file=None, tolerance=0.002, loss_of=None, **settings):
    """Trains an epoch, and compares it with PyTorch on the CPU. Returns the run and its output."""
    file = file or export(model, case.arguments, folder / "net.pt2")
    run = case.run(folder, file, no_shuffle=True, device=TARGET.device, **settings)
    output = run.finish().output
    x, usual_loss = as_classifier(case, model)
    check_follows(run, model, steps_of(x, case.y, 6, 3), loss_of or usual_loss, tolerance)
    return run, output


def test_a_built_in_model(tmp_path):
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    options = {"ntoken": 13, "embed_dim": 6, "inner_dim": 10, "nlayers": 2}
    model = BoardConvnet(**options)
    save_file(model.state_dict(), initial := tmp_path / "initial.safetensors")
    run = built_in_run(tmp_path, BOARDS, options, CONVNET[2])
    run.finish(TARGET.ranks(4), init_weights=initial, no_shuffle=True, epochs=1)

    optimizer = Lamb(model.to(TARGET.torch_device).parameters(), 0.001)
    data = (torch.tensor(BOARDS[name], device=TARGET.torch_device) for name in "xy")
    for got, lanes in zip(run.records("step"), steps_of(*data, 4, 5), strict=True):
        optimizer.zero_grad()
        assert got["loss"] == pytest.approx(backward_in_lanes(model, fn.mse_loss, lanes), rel=1e-3)
        optimizer.step()
    torch.testing.assert_close(weights_of(run), model.cpu().state_dict(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["unet", "lstm"] if TARGET.is_stand_in else CASES)
def test_an_exported_model(tmp_path, name):
    # A ReLU that rounding tips over has a large effect in a deep net with small lanes.
    lr, tolerance = (1e-4, 0.03) if name in ("resnet", "mobilenet") else (0.01, 0.002)
    _, output = follow(tmp_path, CASES[name], CASES[name].model(), tolerance=tolerance, lr=lr)
    assert "flatten_parameters" not in output


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16], ids=["bf16", "fp16"])
def test_autocast_on_the_same_device(tmp_path, precision):
    case = CASES["unet"]
    model = case.model()
    file = export(model, case.arguments, tmp_path / "net.pt2")
    name = "bf16" if precision == torch.bfloat16 else "fp16"
    run = case.run(tmp_path, file, no_shuffle=True, device=TARGET.device, precision=name, lr=0.3)
    run.finish()
    optimizer = torch.optim.SGD(model.to(TARGET.torch_device).parameters(), 0.3)
    steps = steps_of(case.x.to(TARGET.torch_device), case.y.to(TARGET.torch_device), 6, 3)
    for got, lanes in zip(run.records("step"), steps, strict=True):
        optimizer.zero_grad()
        loss = backward_in_lanes(model, fn.cross_entropy, lanes, precision)
        assert got["loss"] == pytest.approx(loss, rel=0.005)
        if not got.get("skipped"):
            optimizer.step()


def resize(mode, **options):
    return lambda x: fn.interpolate(x, mode=mode, **options)


def pad(mode, *widths):
    return lambda x: fn.pad(x, widths, mode)


def loss_per_pixel(**options):
    labels = whole(3, (1, 5, 7))
    labels[0, 0, :3] = -100
    weights = options.pop("weights", None)
    return lambda x: fn.cross_entropy(
        x, labels.to(x.device), None if weights is None else weights.to(x.device), **options
    )


def fractional_pool(pool, axes):
    draws = torch.full((1, 3, axes), 0.4)
    return lambda x: pool(x, 2, [3] * axes, _random_samples=draws.to(x.device))


LINE, PLANE, VOLUME = (11,), (5, 7), (5, 6, 7)
ORDERLESS = {
    "linear": (LINE, resize("linear", scale_factor=2.5)),
    "bilinear": (PLANE, resize("bilinear", size=(12, 9))),
    "bilinear_down": (PLANE, resize("bilinear", scale_factor=0.7)),
    "bilinear_corners": (PLANE, resize("bilinear", size=(1, 20), align_corners=True)),
    "bilinear_of_a_point": ((1, 1), resize("bilinear", size=(4, 6))),
    "bilinear_antialias": (PLANE, resize("bilinear", size=(3, 10), antialias=True)),
    "bicubic": (PLANE, resize("bicubic", scale_factor=(1.7, 2.0))),
    "bicubic_corners": (PLANE, resize("bicubic", size=(3, 11), align_corners=True)),
    "bicubic_antialias": (PLANE, resize("bicubic", size=(8, 3), antialias=True)),
    "trilinear": (VOLUME, resize("trilinear", size=(7, 6, 3))),
    "adaptive_average_1": (LINE, nn.AdaptiveAvgPool1d(4)),
    "adaptive_average_2": (PLANE, nn.AdaptiveAvgPool2d((7, 3))),
    "adaptive_average_3": (VOLUME, nn.AdaptiveAvgPool3d((2, 4, 3))),
    "average_3": (VOLUME, nn.AvgPool3d(2)),
    "average_3_padded": (VOLUME, nn.AvgPool3d(3, 2, 1, ceil_mode=True)),
    "average_3_uncounted": (VOLUME, nn.AvgPool3d((3, 2, 3), 2, 1, count_include_pad=False)),
    "average_3_divisor": (VOLUME, nn.AvgPool3d(3, 1, divisor_override=5)),
    "adaptive_max_2": (PLANE, nn.AdaptiveMaxPool2d((3, 4))),
    "adaptive_max_3": (VOLUME, nn.AdaptiveMaxPool3d(4)),
    "max_3": (VOLUME, nn.MaxPool3d(3, 2, 1)),
    "fractional_2": (PLANE, fractional_pool(fn.fractional_max_pool2d, 2)),
    "fractional_3": (VOLUME, fractional_pool(fn.fractional_max_pool3d, 3)),
    "replicate_1": (LINE, pad("replicate", 4, 1)),
    "replicate_2": (PLANE, pad("replicate", 1, 2, -1, 3)),
    "replicate_3": (VOLUME, pad("replicate", 1, 2, 0, 1, 2, 0)),
    "reflect_1": (LINE, pad("reflect", 4, 1)),
    "reflect_2": (PLANE, pad("reflect", 1, 2, 4, 3)),
    "reflect_3": (VOLUME, pad("reflect", 1, 2, 0, 1, 2, 0)),
    "loss_mean": (PLANE, loss_per_pixel()),
    "loss_weighted": (
        PLANE,
        loss_per_pixel(weights=torch.tensor([1.0, 2, 5]), label_smoothing=0.1),
    ),
    "loss_sum": (PLANE, loss_per_pixel(reduction="sum")),
}
NUMBERS = Case(None, normal(SAMPLES, 1), normal(SAMPLES, 1), {"loss": "mse"})


class Branches(nn.Module):
    """Each operator has a parameter for its input, so a wrong gradient shows under its name."""

    def __init__(self, operators):
        super().__init__()
        torch.manual_seed(0)
        self.operators = operators
        self.inputs = nn.ParameterDict(
            {name: torch.randn(1, 3, *shape) for name, (shape, _) in operators.items()}
        )
        for name, (_, operator) in operators.items():
            result = operator(self.inputs[name])
            self.register_buffer(name, torch.randn(result.shape) / result.norm().item() / 4)

    def forward(self, x):
        results = (
            op(self.inputs[name]) * getattr(self, name) for name, (_, op) in self.operators.items()
        )
        return x * sum(result.sum() for result in results)


@pytest.mark.parametrize("form", ["exported", "traced"])
def test_operators_whose_gradient_a_gpu_adds_in_any_order(tmp_path, form):
    model, file = Branches(ORDERLESS), None
    if form == "traced":
        torch.jit.trace(model, NUMBERS.x[:2]).save(file := tmp_path / "net.pt")
    follow(tmp_path, NUMBERS, model, file, loss_of=fn.mse_loss, lr=0.2)


@needs_gpu
@pytest.mark.parametrize("form", ["exported", "traced"])
def test_an_operator_with_no_repeatable_kernel_is_named_at_the_start(tmp_path, form):
    grid = normal(1, 4, 4, 2)
    model = Branches(
        {"warp": (PLANE, lambda x: fn.grid_sample(x, grid.to(x.device), align_corners=True))}
    )
    if form == "traced":
        torch.jit.trace(model, NUMBERS.x[:2]).save(file := tmp_path / "net.pt")
    else:
        file = export(model, NUMBERS.arguments, tmp_path / "net.pt2")
    run = NUMBERS.run(tmp_path, file, device="cuda")
    run.start().expect_error(2, "grid_sampler_2d_backward", "--allow-nondeterministic")
    assert not run.path.exists()
    _, output = follow(
        tmp_path, NUMBERS, model, file, loss_of=fn.mse_loss, lr=0.2, allow_nondeterministic=True
    )
    assert "no two launches need give the same bits" in output


class MaskedAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(16, 2, 24, dropout=0, batch_first=True)
        self.head = nn.Linear(16, 5)

    def forward(self, x):
        is_padding = torch.arange(x.shape[1], device=x.device) > 3 + x[:, :1, 0]
        return self.head(self.layer(x, src_key_padding_mask=is_padding)[:, 0])


def test_attention_with_a_padding_mask(tmp_path):
    case = Case(lambda _: MaskedAttention(), normal(SAMPLES, 7, 16).clamp(min=-2), LABELS)
    follow(tmp_path, case, case.model())


def test_a_traced_convolution_takes_the_runs_settings(tmp_path):
    def convnet(_):
        return nn.Sequential(nn.Conv2d(32, 32, 1), nn.Tanh(), nn.Conv2d(32, 5, 8), nn.Flatten())

    case = Case(convnet, normal(SAMPLES, 32, 8, 8), LABELS)
    model = case.model()
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=True):
        torch.jit.trace(model, case.x[:2]).save(file := tmp_path / "net.pt")
    # TF32 would be off by several times this.
    follow(tmp_path, case, model, file, tolerance=5e-5, lr=0.1)


def test_scores_over_a_vocabulary(tmp_path):
    words = 300
    tokens = whole(words, (SAMPLES, 9))
    case = Case(lambda _: nn.Embedding(words, words), tokens, tokens.clone())
    model = case.model()
    with torch.no_grad():
        model.weight += 2.5 * torch.eye(words)

    def loss_of(scores, labels):
        return fn.cross_entropy(scores.flatten(0, 1), labels.flatten())

    run, _ = follow(
        tmp_path, case, model, loss_of=loss_of, lr=1, metrics="accuracy,top5", num_classes=words
    )
    check_validates(run, model, case.x, case.y, loss_of)
    hits = (model(tokens).topk(5).indices == tokens[..., None]).double()
    epoch = run.records("epoch")[-1]
    assert 0.1 < epoch["val_accuracy"] == pytest.approx(hits[..., 0].mean().item())
    assert 0.9 > epoch["val_top5"] == pytest.approx(hits.sum(-1).mean().item())


class Copier(nn.Module):
    def __init__(self):
        super().__init__()
        self.factor = nn.Parameter(torch.ones(()))

    def forward(self, x):
        return x.flatten(1)[:, :5] * self.factor, x


@needs_gpu
@pytest.mark.parametrize(
    ("geometry", "error"), [("center-crop:20x20", 0), ("resize:20x20", 0.501 / 255 / 0.2)]
)
def test_transformed_images_cross_as_bytes(tmp_path, geometry, error):
    """Only a resize makes values between two bytes."""
    case = Case(None, IMAGES["x"], IMAGES["y"])
    file = export(Copier(), (normal(2, 3, 20, 20),), tmp_path / "net.pt2")
    transforms = f"{geometry},flip:0.5,normalize:0.4/0.5/0.6:0.2/0.25/0.3"
    run = case.run(tmp_path, file, transforms=transforms, channels="first", device="cuda")
    assert "go to the GPU as bytes" in run.finish().output
    seen = {}
    for device in ("cuda", "cpu"):
        output = tmp_path / f"{device}.h5"
        Job(["stint", "predict", "--run-dir", run.path, "--device", device, "-o", output]).expect(0)
        with h5py.File(output) as predictions:
            seen[device] = predictions["outputs_1"][:]
    assert seen["cpu"].std() > 0.5
    assert error / 2 <= np.abs(seen["cuda"] - seen["cpu"]).max() <= error
