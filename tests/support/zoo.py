"""Models as researchers write them, with data for each, and their export."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
import torchvision
from runs import Run
from shards import write_shard
from torch import nn
from torch.nn import functional as fn

SAMPLES = 45


class UNet(nn.Module):
    def __init__(self, dropout):
        super().__init__()

        def stage(inputs, outputs, norm):
            return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), norm, nn.SiLU())

        self.down = stage(2, 8, nn.GroupNorm(2, 8))
        self.middle = stage(8, 12, nn.BatchNorm2d(12))
        self.drop = nn.Dropout2d(dropout)
        self.up = nn.ConvTranspose2d(12, 8, 2, 2)
        self.merge = stage(16, 8, nn.InstanceNorm2d(8, affine=True))
        self.head = nn.Conv2d(20, 3, 1)

    def forward(self, x):
        skip = self.down(x)
        low = self.drop(self.middle(fn.max_pool2d(skip, 2)))
        merged = self.merge(torch.cat([self.up(low), skip], 1))
        return self.head(torch.cat([merged, fn.interpolate(low, x.shape[2:], mode="bilinear")], 1))


class Lstm(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.lstm = nn.LSTM(6, 10, 2, batch_first=True, dropout=dropout, bidirectional=True)
        self.head = nn.Linear(30, 5)

    def forward(self, x):
        outputs, (hidden, _) = self.lstm(x)
        # PyTorch 2.11 exports the state with one axis too many.
        return self.head(torch.cat([outputs.mean(1), hidden[-1].reshape(-1, 10)], 1))


class GptBlock(nn.Module):
    def __init__(self, width, dropout):
        super().__init__()
        self.dropout = dropout
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.RMSNorm(width)])
        self.qkv = nn.Linear(width, 3 * width)
        self.mlp = nn.Sequential(nn.Linear(width, 32), nn.GELU(), nn.Linear(32, width, bias=False))

    def forward(self, x):
        batch, length, width = x.shape
        parts = self.qkv(self.norms[0](x)).split(width, 2)
        q, k, v = (part.view(batch, length, 2, -1).transpose(1, 2) for part in parts)
        rate = self.dropout if self.training else 0
        mixed = fn.scaled_dot_product_attention(q, k, v, dropout_p=rate, is_causal=True)
        x = x + mixed.transpose(1, 2).contiguous().view(batch, length, width)
        return x + fn.dropout(self.mlp(self.norms[1](x)), self.dropout, self.training)


class Gpt(nn.Module):
    """It takes only tokens, and predicts each from those before it."""

    def __init__(self, dropout):
        super().__init__()
        self.tokens = nn.Embedding(31, 16)
        self.places = nn.Embedding(12, 16)
        self.blocks = nn.Sequential(GptBlock(16, dropout), GptBlock(16, dropout))
        self.head = nn.Linear(16, 31, bias=False)
        self.head.weight = self.tokens.weight

    def forward(self, tokens, targets):
        x = self.tokens(tokens) + self.places(torch.arange(tokens.shape[1], device=tokens.device))
        logits = self.head(self.blocks(x)) / math.sqrt(16)
        loss = fn.cross_entropy(logits.view(logits.shape[0] * 12, -1), targets.view(-1))
        return {"loss": loss, "hits": (logits.argmax(-1) == targets).float().mean()}


def resnet(dropout):
    model = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [2, 1, 1, 1], 5)
    model.fc = nn.Sequential(nn.Dropout(dropout), model.fc)
    return model


def mobilenet(dropout):
    return torchvision.models.mobilenet_v3_small(num_classes=5, dropout=dropout)


def vit(dropout):
    model = torchvision.models.VisionTransformer(40, 8, 2, 2, 16, 24, dropout, dropout, 5)
    nn.init.normal_(model.heads.head.weight, std=0.3)  # It starts at zero, which hides the rest.
    return model


class Padded(nn.Module):
    """Its attention is masked: the token 0 is padding."""

    def __init__(self, dropout):
        super().__init__()
        self.words, self.head = nn.Embedding(4, 16), nn.Linear(16, 5)
        self.layer = nn.TransformerEncoderLayer(16, 2, 24, dropout, batch_first=True)

    def forward(self, tokens):
        return self.head(self.layer(self.words(tokens), src_key_padding_mask=tokens == 0)[:, 0])


@dataclass
class Case:
    make: Callable[[float], nn.Module]
    x: torch.Tensor
    y: torch.Tensor
    settings: dict = field(default_factory=dict)

    def model(self, dropout=0.0):
        torch.manual_seed(0)
        return self.make(dropout)

    @property
    def arguments(self):
        return (self.x, self.y) if self.settings.get("loss") == "model" else (self.x,)

    def run(self, folder, model, **settings):
        """Three steps to an epoch. The last has lanes of 6 and 3."""
        data = write_shard(folder / "data.h5", x=np.asarray(self.x), y=np.asarray(self.y))
        usual = {"batch_size": 6, "global_batch_size": 18, "optimizer": "sgd", "lr": 0.01}
        usual |= {"epochs": 1, "threads": 1, "log_interval": 1, "val_path": data}
        return Run(folder / "run", data_path=data, model=model, **usual | self.settings | settings)


_generator = torch.Generator().manual_seed(0)
normal = functools.partial(torch.randn, generator=_generator)
whole = functools.partial(torch.randint, generator=_generator)
IMAGES, LABELS = normal(SAMPLES, 3, 40, 40), torch.arange(SAMPLES) % 5
TEXT = whole(31, (SAMPLES, 13))

CASES = {
    "resnet": Case(resnet, IMAGES, LABELS),
    "mobilenet": Case(mobilenet, IMAGES, LABELS),
    "vit": Case(vit, IMAGES, LABELS),
    "unet": Case(UNet, normal(SAMPLES, 2, 12, 16), whole(3, (SAMPLES, 12, 16))),
    "lstm": Case(Lstm, normal(SAMPLES, 7, 6), LABELS),
    "gpt": Case(Gpt, TEXT[:, :-1].clone(), TEXT[:, 1:].clone(), {"loss": "model"}),
    "padded": Case(Padded, whole(4, (SAMPLES, 20)), LABELS),
}


def as_classifier(case, model):
    """Inputs and a loss under which a model with its own loss is called as the others are."""
    if len(case.arguments) == 1:
        return case.x, fn.cross_entropy
    forward = model.forward
    model.forward = lambda pairs: forward(*(p.contiguous() for p in pairs.unbind(1)))["loss"]
    return torch.stack(case.arguments, 1), lambda loss, _: loss


def export(model, arguments, path, dynamic=True):
    examples = tuple(values[:2].clone() for values in arguments)
    shapes = [{0: torch.export.Dim.DYNAMIC}] * len(examples) if dynamic else None
    torch.export.save(torch.export.export(model, examples, dynamic_shapes=shapes), path)
    return path
