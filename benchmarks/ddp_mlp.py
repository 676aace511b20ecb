"""The mlp recipe as a PyTorch DDP script, in three degrees of tuning. Started by mpirun."""

import argparse
import json
import os
import sysconfig
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py
import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

BATCH = 64


def load(folder: Path) -> tuple[Tensor, Tensor]:
    images, labels = [], []
    for path in sorted(folder.glob("*.h5")):
        with h5py.File(path) as file:
            images.append(file["inputs"][:])
            labels.append(file["targets"][:])
    return torch.tensor(np.concatenate(images)) / 255, torch.tensor(np.concatenate(labels)).long()


def loader_batches(images: Tensor, labels: Tensor, epoch: int) -> Iterable[tuple[Tensor, Tensor]]:
    dataset = TensorDataset(images, labels)
    sampler: DistributedSampler[int] = DistributedSampler(dataset)
    sampler.set_epoch(epoch)
    return DataLoader(dataset, BATCH, sampler=sampler)


def sliced_batches(images: Tensor, labels: Tensor, epoch: int) -> Iterator[tuple[Tensor, Tensor]]:
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(epoch))
    for rows in torch.split(order[dist.get_rank() :: dist.get_world_size()], BATCH):
        yield images.index_select(0, rows), labels.index_select(0, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variant", choices=["usual", "tuned", "compiled"])
    parser.add_argument("data", type=Path)
    parser.add_argument("epochs", type=int)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    tuned = arguments.variant != "usual"
    dist.init_process_group(
        "gloo",
        init_method=(arguments.folder / "rendezvous").as_uri(),
        rank=int(os.environ["OMPI_COMM_WORLD_RANK"]),
        world_size=int(os.environ["OMPI_COMM_WORLD_SIZE"]),
    )
    torch.set_flush_denormal(tuned)
    images, labels = load(arguments.data)

    layers: list[nn.Module] = [nn.Flatten()]
    for inputs in (784, 256):
        layers += [nn.Linear(inputs, 256), nn.ReLU(inplace=tuned), nn.Dropout(0.2)]
    model = DistributedDataParallel(
        nn.Sequential(*layers, nn.Linear(256, 10)), gradient_as_bucket_view=tuned
    )
    optimizer = torch.optim.Adam(model.parameters(), 0.001, fused=tuned or None)
    if arguments.variant == "compiled":
        # The environment's own compiler: the machine may have no other.
        compiler = Path(sysconfig.get_path("scripts")) / "x86_64-conda-linux-gnu-g++"
        os.environ.setdefault("CXX", str(compiler))
        model.compile(dynamic=False)

    epochs = []
    for epoch in range(arguments.epochs):
        start = time.perf_counter()
        losses = []
        for x, y in (sliced_batches if tuned else loader_batches)(images, labels, epoch):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x), y)
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            losses.append(loss.item())
        seconds = time.perf_counter() - start
        epochs.append(
            {"train_examples": len(labels), "seconds": seconds, "train_loss": np.mean(losses)}
        )
    if dist.get_rank() == 0:
        (arguments.folder / "epochs.json").write_text(json.dumps(epochs))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
