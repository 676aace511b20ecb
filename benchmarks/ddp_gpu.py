"""A workload as a tuned PyTorch DDP script. mpirun starts it.

It keeps all its data on the device, lets cuDNN time its algorithms, and saves nothing.
"""

import argparse
import json
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from gpu_workloads import WORKLOADS, workload_for
from torch.nn import functional as fn
from torch.nn.parallel import DistributedDataParallel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("variant", choices=["tuned", "compiled"])
    parser.add_argument("device", choices=["cuda", "cpu"])
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    device, work = arguments.device, workload_for(arguments.workload, arguments.device)
    rank, ranks = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    if device == "cuda":
        torch.cuda.set_device(rank)
    rendezvous = (arguments.folder / "rendezvous").as_uri()
    backend = "nccl" if device == "cuda" else "gloo"
    dist.init_process_group(backend, init_method=rendezvous, rank=rank, world_size=ranks)
    torch.backends.cudnn.benchmark = True

    x, y = (values[rank::ranks].to(device) for values in work.load(arguments.data))
    layout = torch.channels_last if x.dim() == 4 else torch.contiguous_format
    module = work.make(work)
    module.to(device=device, memory_format=layout)  # type: ignore[call-overload]
    model = DistributedDataParallel(module, gradient_as_bucket_view=True)
    optimizer = torch.optim.Adam(model.parameters(), 0.001, fused=True)

    def loss_of(inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=work.precision == "bf16"):
            scores = model(inputs)
        return fn.cross_entropy(scores.float().flatten(0, -2), targets.flatten())

    step = torch.compile(loss_of, dynamic=False) if arguments.variant == "compiled" else loss_of
    speeds = []
    for window in torch.randperm(len(y), device=device).view(-1, work.steps, work.batch):
        start = time.perf_counter()
        for rows in window:
            optimizer.zero_grad()
            inputs = x[rows] if work.has_tokens else x[rows] / 255
            loss = step(inputs.contiguous(memory_format=layout), y[rows])
            torch.autograd.backward(loss)
            optimizer.step()
        loss.item()  # Waits for the device.
        speeds.append(window.numel() * ranks / (time.perf_counter() - start))
    if rank == 0:
        (arguments.folder / "speeds.json").write_text(json.dumps(speeds))
    dist.barrier()
    os._exit(0)  # Gloo's destructor can deadlock.


if __name__ == "__main__":
    main()
