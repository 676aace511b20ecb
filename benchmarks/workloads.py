"""What the training benchmarks train, for both sides."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
import torch
from gpt import Gpt
from harness import ROOT
from padded_gpt import PaddedGpt
from torch import Tensor, nn
from torch_models import BoardConvnet, BoardTransformer, Mlp

WORDS, LENGTH = 1024, 128


@dataclass(frozen=True)
class Workload:
    model: str
    make: Callable[[], nn.Module]
    flags: tuple[str, ...]
    """Stint's, beyond what the other fields say."""
    data: Path | None
    """None stands for random tokens, or random images of 224 by 224."""
    optimizer: str
    lr: float
    batch: int
    steps: int
    """Of one timed window of PyTorch's. It takes about a second, or one step."""
    accumulation: int = 1
    precision: str = "fp32"

    @property
    def is_regression(self) -> bool:
        return self.model.startswith("board")

    def data_in(self, folder: Path) -> Path:
        if self.data is not None:
            return self.data
        if not (folder / "random.h5").exists():
            random = np.random.default_rng(0)
            with h5py.File(folder / "random.h5", "w") as file:
                if self.model == "gpt":
                    tokens, file["targets"] = random.integers(1, WORDS, (2, 4096, LENGTH))
                    lengths = random.integers(LENGTH // 2, LENGTH + 1, (4096, 1))
                    file["inputs"] = tokens * (np.arange(LENGTH) < lengths)
                else:
                    file["inputs"] = random.integers(0, 256, (192, 3, 224, 224), np.uint8)
                    file["targets"] = random.integers(0, 1000, 192)
        return folder / "random.h5"

    def load(self, path: Path) -> tuple[Tensor, Tensor]:
        """Small samples come ready for the model, and images as bytes."""
        if path.suffix == ".txt":
            windows = torch.tensor(list(path.read_bytes())).unfold(
                0, NANOGPT_WINDOW + 1, NANOGPT_WINDOW
            )
            return windows[:, :-1].contiguous(), windows[:, 1:].contiguous()
        names = ("boards", "evaluations") if self.is_regression else ("inputs", "targets")
        files = [h5py.File(file) for file in sorted(path.glob("*.h5")) or [path]]
        x, y = (torch.tensor(np.concatenate([file[name][:] for file in files])) for name in names)
        if self.is_regression:
            return x.long(), y.float().sign() * y.float().abs().log1p()
        return (x if self.data is None else x / 255), y.long()

    def inputs(self, samples: Tensor) -> Tensor:
        return samples / 255 if samples.dtype == torch.uint8 else samples

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.is_regression:
            return nn.functional.mse_loss(outputs.float(), targets)
        return nn.functional.cross_entropy(outputs.float().flatten(0, -2), targets.flatten())

    def stint_flags(self, data: Path) -> list[str]:
        return [
            *self.flags,
            *(f"--data-path={data}", "--val-fraction=0", "--threads=1"),
            *(f"--optimizer={self.optimizer}", f"--lr={self.lr}", f"--precision={self.precision}"),
            *(f"--batch-size={self.batch}", f"--grad-accum={self.accumulation}"),
        ]


def resnet50() -> nn.Module:
    import torchvision  # It takes seconds, which the other workloads' start-up need not.

    model: nn.Module = torchvision.models.resnet50()
    return model


CONVNET = Workload(
    "board_convnet",
    lambda: BoardConvnet(ntoken=13, embed_dim=32, inner_dim=32, nlayers=2),
    ("--loss=mse", "--target-transform=signed-log"),
    ROOT / "data" / "chess",
    *("lamb", 0.01),
    batch=64,
    steps=8,
    accumulation=10,
)
RESNET = Workload(
    "resnet50",
    resnet50,
    ("--num-classes=1000", "--momentum=0.9", "--weight-decay=0.0001"),
    None,
    *("sgd", 0.01),
    batch=8,
    steps=1,
)
WORKLOADS = {
    "mlp": Workload(
        "mlp",
        lambda: Mlp([784, 256, 256, 10], dropout=0.2),
        (),
        ROOT / "data" / "fashion-mnist" / "train",
        *("adam", 0.001),
        batch=64,
        steps=237,
    ),
    "convnet": CONVNET,
    "transformer": replace(
        CONVNET,
        model="board_transformer",
        make=lambda: BoardTransformer(ntoken=13, embed_dim=32, nhead=4, ff_dim=64, nlayers=2),
        steps=4,
    ),
    "resnet50": RESNET,
    "resnet50-bf16": replace(RESNET, precision="bf16", steps=2),
}
GPT = Workload(
    "gpt", lambda: Gpt(WORDS, LENGTH, 256, 4, bias=True), (), None, "adamw", 0.001, batch=4, steps=6
)
WORKLOADS["padded-gpt"] = replace(GPT, make=lambda: PaddedGpt(WORDS, LENGTH))
NANOGPT = replace(GPT, make=Gpt, data=ROOT / "data" / "shakespeare.txt", batch=6, steps=30)
"""The model of examples/gpt.yaml."""
NANOGPT_WINDOW = 64
ALL_WORKLOADS = {**WORKLOADS, "gpt": GPT, "nanogpt": NANOGPT}
"""With those that are no built-in model."""
