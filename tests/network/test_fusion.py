"""Nodes that Stint joins, and nodes that it must not, give PyTorch's steps."""

import pytest
import torch
from following import check_follows, check_validates
from reference import steps_of
from torch import nn
from torch.nn import functional as fn
from zoo import LABELS, SAMPLES, Case, export, normal

pytestmark = pytest.mark.filterwarnings("ignore")
IMAGES = Case(None, normal(SAMPLES, 16, 3, 3), LABELS)


class Joinable(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(16, 16, 3, padding=1, bias=False) for _ in range(3))
        self.norms = nn.ModuleList(nn.BatchNorm2d(16) for _ in range(5))
        self.offset = nn.Parameter(torch.randn(16, 1, 1))
        self.attention = nn.MultiheadAttention(16, 2, batch_first=True)
        self.first, self.second, self.head = nn.Linear(16, 16), nn.Linear(16, 16), nn.Linear(16, 5)

    def forward(self, x):
        into = self.convs[0](x)
        into += self.norms[0](self.convs[1](x))  # A sum into the residual.
        seen = self.norms[1](into.relu())  # Another node reads the value between.
        x = seen.relu() + seen
        x = (self.norms[2](self.convs[2](x)) + self.offset).relu()  # The residual is broadcast.
        x = torch.add(self.norms[3](x), x, alpha=0.5)
        x = self.norms[4](x)
        x = (x + x).flatten(2).transpose(1, 2)
        x = self.attention(x, x, x, need_weights=False)[0] + x
        x = (
            x.contiguous().view(-1, 9, 16).transpose(0, 1).view(9, -1, 4, 4)
        )  # Not a split of heads.
        x = fn.dropout(self.first(x.flatten(2)).relu(), 0.0)
        hidden = self.second(x)
        return self.head((hidden.relu() - hidden).mean(0))


class ChangesItsDropout(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.head = nn.Linear(144, 32), nn.Linear(32, 5)

    def forward(self, x):
        x = fn.dropout(self.first(x.flatten(1)).relu(), 1e-12, self.training)
        x -= 0.5
        return self.head(x)


class WritesThroughAView(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(16, 5, 2, bias=False), nn.BatchNorm2d(5)

    def forward(self, x):
        x = self.norm(self.conv(x))
        x.view(-1, 20)[:, ::3] *= 2
        return x.mean((2, 3))


class NeedsPytorchsLayouts(nn.Module):
    def __init__(self):
        super().__init__()
        self.narrow, self.wide = nn.Conv2d(16, 1, 1), nn.Conv2d(1, 5, 1)
        self.last = nn.Conv2d(16, 5, 2).to(memory_format=torch.channels_last)

    def forward(self, x):
        first = (self.wide(self.narrow(x)).relu_() + 1).view(-1, 45)
        second = self.last(x).relu_().permute(0, 2, 3, 1).view(-1, 20)
        first[:, 0] *= 2
        return first[:, ::9] + second[:, ::4]


class HoldsBackGradients(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(16, 16, 1), nn.LayerNorm(16)
        self.frozen = nn.Linear(16, 16).requires_grad_(False)
        self.qkv = nn.Linear(16, 48, bias=False)

    def forward(self, x):
        x = self.conv(x).view_as(x.flatten(1)).view(-1, 9, 16)
        x = fn.layer_norm(x, (16,), self.norm.weight.detach(), self.norm.bias.detach())
        x += self.frozen(x)
        parts = self.qkv(self.norm(x)).view(-1, 9, 3, 2, 8)
        with torch.no_grad():
            keys = parts[:, :, 1]
        heads = (part.transpose(1, 2) for part in (parts[:, :, 0], keys, parts[:, :, 2]))
        return fn.scaled_dot_product_attention(*heads).mean((1, 2))[:, :5]


class MasksItsAttention(nn.Module):
    """The layer fills its masks in place, and only then takes views of them."""

    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(16, 2, 8, 0.0, batch_first=True)

    def forward(self, x):
        x, places = x.flatten(2).transpose(1, 2), torch.arange(9)
        padding = (x[:, :, 0] > 0) & (places > 0)
        return self.layer(x, places > places[:, None], padding).mean(1)[:, :5]


MODELS = [
    Joinable,
    ChangesItsDropout,
    WritesThroughAView,
    NeedsPytorchsLayouts,
    HoldsBackGradients,
    MasksItsAttention,
]


@pytest.mark.parametrize("make", MODELS)
def test_steps_follow_pytorch(tmp_path, make):
    torch.manual_seed(0)
    model = make()
    file = export(model, IMAGES.arguments, tmp_path / "net.pt2")
    validates = make is not ChangesItsDropout
    unchecked = {} if validates else {"val_path": None, "val_fraction": 0}
    run = IMAGES.run(tmp_path, file, no_shuffle=True, **unchecked)
    run.finish()
    check_follows(run, model, steps_of(IMAGES.x, IMAGES.y, 6, 3), fn.cross_entropy, 0.002)
    if validates:
        check_validates(run, model, IMAGES.x, IMAGES.y, fn.cross_entropy)
