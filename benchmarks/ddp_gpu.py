"""A tuned PyTorch DDP script that takes some of Stint's flags. Started by mpirun.

It keeps all its data on the device, lets cuDNN time its algorithms, and saves nothing.
"""

import argparse
import json
import os
import time
from pathlib import Path

import h5py
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel


def conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        layers = [conv_norm(inputs, width, 1), nn.ReLU(True), conv_norm(width, width, 3, stride)]
        self.path = nn.Sequential(*layers, nn.ReLU(True), conv_norm(width, 4 * width, 1))
        same = inputs == 4 * width
        self.shortcut = nn.Identity() if same else conv_norm(inputs, 4 * width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.path(x) + self.shortcut(x))


def resnet50(classes: int) -> nn.Module:
    layers = [conv_norm(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    channels = 64
    for level, depth in enumerate([3, 4, 6, 3]):
        for block in range(depth):
            layers.append(Bottleneck(channels, 64 << level, 2 if level and not block else 1))
            channels = 256 << level
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2048, classes))


def mlp(features: int, classes: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs in (features, 256):
        layers += [nn.Linear(inputs, 256), nn.ReLU(True), nn.Dropout(0.2)]
    return nn.Sequential(*layers, nn.Linear(256, classes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in {"model": str, "data-path": Path, "run-dir": Path, "device": str}.items():
        parser.add_argument(f"--{name}", type=kind, required=True)
    for name in ("batch-size", "num-classes", "epochs"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--precision", choices=["fp32", "bf16"], required=True)
    flags = parser.parse_args()
    rank, ranks = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    if flags.device == "cuda":
        torch.cuda.set_device(rank)
    rendezvous = (flags.run_dir / "rendezvous").as_uri()
    backend = "nccl" if flags.device == "cuda" else "gloo"
    dist.init_process_group(backend, init_method=rendezvous, rank=rank, world_size=ranks)
    torch.backends.cudnn.benchmark = True

    with h5py.File(flags.data_path) as file:
        x, y = (
            torch.tensor(file[n][rank::ranks], device=flags.device) for n in ("inputs", "targets")
        )
    images = flags.model == "resnet50"
    layout = torch.channels_last if images else torch.contiguous_format
    module = resnet50(flags.num_classes) if images else mlp(x[0].numel(), flags.num_classes)
    module.to(device=flags.device, memory_format=layout)  # type: ignore[call-overload]
    model = DistributedDataParallel(module, gradient_as_bucket_view=True)
    optimizer = torch.optim.Adam(model.parameters(), 0.001, fused=True)

    epochs = []
    for _ in range(flags.epochs):
        start = time.perf_counter()
        for rows in torch.split(torch.randperm(len(y), device=flags.device), flags.batch_size):
            optimizer.zero_grad()
            with torch.autocast(flags.device, torch.bfloat16, enabled=flags.precision == "bf16"):
                outputs = model((x[rows] / 255).contiguous(memory_format=layout))
            loss = nn.functional.cross_entropy(outputs.float(), y[rows])
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
        loss.item()  # Waits for the device.
        epochs.append({"train_examples": len(y) * ranks, "seconds": time.perf_counter() - start})
    if rank == 0:
        (flags.run_dir / "epochs.json").write_text(json.dumps(epochs))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
