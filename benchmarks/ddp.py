"""A workload as a PyTorch DDP script, in three degrees of tuning. mpirun or torchrun starts it."""

import argparse
import contextlib
import itertools
import json
import os
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
from workloads import ALL_WORKLOADS, Workload

Batch = tuple[Tensor, Tensor]


class Lamb:
    """With PyTorch's operators over lists of tensors, as its own optimizers are written."""

    def __init__(self, parameters: Iterable[Tensor], lr: float) -> None:
        self.weights, self.lr = list(parameters), lr
        self.means, self.squares = ([torch.zeros_like(w) for w in self.weights] for _ in range(2))

    @torch.no_grad()
    def step(self) -> None:
        gradients = [weight.grad for weight in self.weights if weight.grad is not None]
        torch._foreach_lerp_(self.means, gradients, 0.1)
        torch._foreach_mul_(self.squares, 0.999)
        torch._foreach_addcmul_(self.squares, gradients, gradients, 0.001)
        roots = torch._foreach_sqrt(self.squares)
        torch._foreach_add_(roots, 1e-6)
        updates = torch._foreach_div(self.means, roots)
        own, other = (torch.stack(torch._foreach_norm(part)) for part in (self.weights, updates))
        ratios = torch.where((own > 0) & (other > 0), own.clamp(max=10) / other, 1)
        torch._foreach_mul_(updates, (-self.lr * ratios).tolist())
        torch._foreach_add_(self.weights, updates)


def make_optimizer(work: Workload, model: nn.Module, tuned: bool) -> Lamb | torch.optim.Optimizer:
    if work.optimizer == "lamb":
        return Lamb(model.parameters(), work.lr)
    if work.optimizer == "sgd":
        return torch.optim.SGD(model.parameters(), work.lr, 0.9, 0, 1e-4, fused=tuned or None)
    rule = torch.optim.AdamW if work.optimizer == "adamw" else torch.optim.Adam
    return rule(model.parameters(), work.lr, fused=tuned or None)


def epoch_of(x: Tensor, y: Tensor, size: int, epoch: int, tuned: bool) -> Iterator[Batch]:
    """Whole batches only, so that nothing is compiled twice."""
    if tuned:
        order = torch.randperm(len(y), generator=torch.Generator().manual_seed(epoch))
        own = order[dist.get_rank() :: dist.get_world_size()]
        for rows in own[: len(y) // dist.get_world_size() // size * size].view(-1, size):
            yield x.index_select(0, rows), y.index_select(0, rows)
    else:
        dataset = TensorDataset(x, y)
        sampler: DistributedSampler[int] = DistributedSampler(dataset)
        sampler.set_epoch(epoch)
        yield from DataLoader(dataset, size, sampler=sampler, drop_last=True)


def use_own_compiler() -> None:
    """The machine may have no other than the environment's."""
    os.environ.setdefault("CXX", f"{sys.base_prefix}/bin/x86_64-conda-linux-gnu-g++")


class Trainer:
    def __init__(self, work: Workload, variant: str) -> None:
        self.work, self.tuned = work, variant != "usual"
        torch.set_flush_denormal(self.tuned)
        module = work.make()
        if self.tuned:
            module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.model = DistributedDataParallel(
            module, gradient_as_bucket_view=self.tuned, forward_sync_buffers=not self.tuned
        )
        self.optimizer = make_optimizer(work, self.model, self.tuned)
        if variant == "compiled":
            use_own_compiler()
            module.compile(dynamic=False)

    def step(self, batches: Iterable[Batch]) -> None:
        self.model.zero_grad()
        for number, (samples, targets) in enumerate(batches, 1):
            if self.tuned and samples.dim() == 4:
                samples = samples.contiguous(memory_format=torch.channels_last)
            holds_back = self.tuned and number < self.work.accumulation
            with self.model.no_sync() if holds_back else contextlib.nullcontext():
                with torch.autocast("cpu", enabled=self.work.precision == "bf16"):
                    outputs = self.model(self.work.inputs(samples))
                loss = self.work.loss(outputs, targets)
                torch.autograd.backward(loss / self.work.accumulation)
        self.optimizer.step()


def time_windows(trainer: Trainer, x: Tensor, y: Tensor, windows: int, folder: Path) -> None:
    work = trainer.work
    epochs = (epoch_of(x, y, work.batch, epoch, trainer.tuned) for epoch in itertools.count())
    batches = itertools.chain.from_iterable(epochs)
    samples = work.steps * work.accumulation * work.batch * dist.get_world_size()
    speeds = []
    for _ in range(windows):
        start = time.perf_counter()
        for _ in range(work.steps):
            trainer.step(itertools.islice(batches, work.accumulation))
        speeds.append(samples / (time.perf_counter() - start))
    if dist.get_rank() == 0:
        (folder / "speeds.json").write_text(json.dumps(speeds))


def train_and_save(trainer: Trainer, x: Tensor, y: Tensor, folder: Path) -> None:
    """Resumes, says when it has made a step, and saves after each epoch until it is killed."""
    assert isinstance(trainer.optimizer, torch.optim.Optimizer)
    state = {"epoch": 0, "seconds": 0.0}
    if (folder / "saved.pt").exists():
        saved = torch.load(folder / "saved.pt")
        trainer.model.load_state_dict(saved["model"])
        trainer.optimizer.load_state_dict(saved["optimizer"])
        state = saved["state"]
    silent = dist.get_rank() > 0
    while True:
        start = time.perf_counter()
        for batch in epoch_of(x, y, trainer.work.batch, int(state["epoch"]), trainer.tuned):
            trainer.step([batch])
            if not silent:
                print("made a step", flush=True)
                silent = True
        state["epoch"] += 1
        state["seconds"] += time.perf_counter() - start
        if dist.get_rank() == 0:
            parts = {"model": trainer.model, "optimizer": trainer.optimizer}
            saved = {name: part.state_dict() for name, part in parts.items()}  # type: ignore[attr-defined]
            torch.save({**saved, "state": state}, folder / "saving.pt")
            (folder / "saving.pt").rename(folder / "saved.pt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=ALL_WORKLOADS)
    parser.add_argument("variant", choices=["usual", "tuned", "compiled"])
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--windows", type=int, help="time this many; else train and save")
    arguments = parser.parse_args()
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    else:
        dist.init_process_group(
            "gloo",
            init_method=(arguments.folder / "rendezvous").as_uri(),
            rank=int(os.environ["OMPI_COMM_WORLD_RANK"]),
            world_size=int(os.environ["OMPI_COMM_WORLD_SIZE"]),
        )
    work = ALL_WORKLOADS[arguments.workload]
    x, y = work.load(arguments.data)
    trainer = Trainer(work, arguments.variant)
    if arguments.windows:
        time_windows(trainer, x, y, arguments.windows, arguments.folder)
    else:
        train_and_save(trainer, x, y, arguments.folder)
    dist.barrier()
    os._exit(0)  # Gloo's destructor can deadlock.


if __name__ == "__main__":
    main()
