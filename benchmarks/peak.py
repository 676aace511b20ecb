"""Adds the most FLOP/s that this rank gets from oneDNN to a file. Started by mpirun."""

import sys
import time

import torch
from torch.nn import functional as fn


def main() -> None:
    dtype = torch.bfloat16 if sys.argv[1] == "bf16" else torch.float32
    x, weight = (
        torch.randn(shape, dtype=dtype).contiguous(memory_format=torch.channels_last)
        for shape in ((16, 256, 30, 30), (256, 256, 3, 3))
    )
    times = []
    for _ in range(12):
        start = time.perf_counter()
        products = fn.conv2d(x, weight).numel() * weight[0].numel()
        times.append(time.perf_counter() - start)
    with open(sys.argv[2], "a") as file:
        print(2 * products / min(times), file=file)


if __name__ == "__main__":
    main()
