"""A workload as a script for Stint, with the same model, loss, tensors and optimizer as ddp.py."""

import argparse
from pathlib import Path

import torch
from ddp import make_optimizer, use_own_compiler
from torch import Tensor, nn
from torch.utils.data import TensorDataset
from workloads import ALL_WORKLOADS

import stint


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=ALL_WORKLOADS)
    parser.add_argument("variant", choices=["tuned", "compiled"])
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--windows", type=int, required=True)
    arguments = parser.parse_args()
    work = ALL_WORKLOADS[arguments.workload]
    use_own_compiler()
    stint.init()
    model = work.make()
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def loss(model: nn.Module, batch: list[Tensor]) -> Tensor:
        samples, targets = batch
        if samples.dim() == 4:
            samples = samples.contiguous(memory_format=torch.channels_last)
        return work.loss(model(work.inputs(samples)), targets)

    stint.train(
        model,
        loss,
        TensorDataset(*work.load(arguments.data)),
        optimizer=make_optimizer(work, model, tuned=True),
        compile=arguments.variant == "compiled",
        batch_size=work.batch,
        drop_last=True,
        threads=1,
        log_interval=work.steps,
        max_steps=work.steps * arguments.windows,
        run_dir=arguments.folder / "run",
    )


if __name__ == "__main__":
    main()
