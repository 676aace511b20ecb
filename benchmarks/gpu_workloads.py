"""What the GPU benchmark trains, for both sides."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
import torch
from torch import Tensor, nn

WARM_UP, TIMED = 2, 3
"""Windows of steps."""


@dataclass(frozen=True)
class GpuWorkload:
    make: Callable[["GpuWorkload"], nn.Module]
    shape: tuple[int, ...]
    """Of a sample: bytes, or with one axis tokens."""
    classes: int
    batch: int
    steps: int
    """Of one window."""
    precision: str
    width: int = 0
    depth: int = 0

    @property
    def has_tokens(self) -> bool:
        return len(self.shape) == 1

    def write_data(self, path: Path, ranks: int) -> None:
        random = np.random.default_rng(0)
        shape = (self.batch * self.steps * (WARM_UP + TIMED) * ranks, *self.shape)
        with h5py.File(path, "w") as file:
            if self.has_tokens:
                file["tokens"] = random.integers(0, self.classes, shape[0] * shape[1] + 1, "u2")
            else:
                file["inputs"] = random.integers(0, 256, shape, np.uint8)
                file["targets"] = random.integers(0, self.classes, shape[0])

    def load(self, path: Path) -> tuple[Tensor, Tensor]:
        with h5py.File(path) as file:
            if not self.has_tokens:
                return torch.tensor(file["inputs"][:]), torch.tensor(file["targets"][:])
            tokens = torch.tensor(file["tokens"][:].astype("i8"))
        return tokens[:-1].view(-1, *self.shape), tokens[1:].view(-1, *self.shape)


def mlp(work: GpuWorkload) -> nn.Module:
    from torch_models import Mlp

    return Mlp([784, 256, 256, work.classes], dropout=0.2)


def resnet50(work: GpuWorkload) -> nn.Module:
    import torchvision  # It takes seconds, which the other workloads need not.

    model: nn.Module = torchvision.models.resnet50(num_classes=work.classes)
    return model


def gpt(work: GpuWorkload) -> nn.Module:
    from gpt import Gpt

    return Gpt(work.classes, work.shape[0], work.width, work.depth, work.width // 64, bias=True)


WORKLOADS = {
    "mlp": GpuWorkload(mlp, (28, 28), 10, batch=64, steps=500, precision="fp32"),
    "resnet50": GpuWorkload(resnet50, (3, 224, 224), 1000, batch=128, steps=10, precision="bf16"),
    "gpt": GpuWorkload(
        gpt, (1024,), 50304, batch=8, steps=10, precision="bf16", width=768, depth=12
    ),
}


def workload_for(name: str, device: str) -> GpuWorkload:
    """On a CPU it is tiny, since that only rehearses."""
    work = WORKLOADS[name]
    if device == "cuda":
        return work
    shape = {"resnet50": (3, 33, 33), "gpt": (16,)}.get(name, work.shape)
    return replace(
        work, shape=shape, classes=300, batch=2, steps=1, precision="fp32", width=64, depth=1
    )
