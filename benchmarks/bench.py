"""Runs Stint and PyTorch in alternation on the same cores, and prints medians and ratios."""

import argparse
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

import bench_checkpoint
import bench_data
import bench_exchange
import bench_growth
import bench_python
import bench_restarts
import bench_tokens
import bench_training
from workloads import WORKLOADS

BENCHMARKS: dict[str, Callable[[Path, int], None]] = {
    **{name: functools.partial(bench_training.throughput, name) for name in WORKLOADS},
    **{
        f"python-{name}": functools.partial(bench_python.against_ddp, name)
        for name in bench_python.NAMES
    },
    "nanogpt": bench_tokens.nanogpt,
    "far-resume": bench_tokens.far_resume,
    "start-up": bench_restarts.start_up,
    "goodput": bench_restarts.goodput,
    "busy": bench_growth.beside_busy_loops,
    "growth": bench_growth.growth,
    "memory": bench_growth.memory,
    "exchange": bench_exchange.against_mpi,
    "scale": bench_exchange.scale,
    "checkpoint": bench_checkpoint.pause_and_memory,
    "stop": bench_checkpoint.signal_to_exit,
    "gzip": bench_data.gzip_shards,
    "jpeg": bench_data.jpeg_photos,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each contender (default: 5)")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    for name in arguments.names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="stint-bench-") as folder:
            BENCHMARKS[name](Path(folder), arguments.rounds)


if __name__ == "__main__":
    main()
