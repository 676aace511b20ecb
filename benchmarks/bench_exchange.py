"""The exchange beside MPI's own, and how a run's costs grow with ranks, model and data."""

import collections
import statistics
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
from harness import MB, RANKS, TEST_PROGRAMS, print_table, records, run_ranks, spread


def against_mpi(folder: Path, rounds: int) -> None:
    print(f"exchange: 100 MB on {RANKS} ranks, {rounds} runs of 10")
    outputs = [run_ranks([TEST_PROGRAMS / "time_exchange"], folder).output for _ in range(rounds)]
    times = [1e3 * float(word) for output in outputs for word in output.split()]
    ordered, native = times[::2], times[1::2]
    share = statistics.median(ordered) / statistics.median(native)
    print_table(
        [
            ["", "ms", "of MPI's"],
            ["Stint's ordered exchange", spread(ordered, ".1f"), f"{share:.2f}"],
            ["MPI_Reduce_scatter, MPI_Allgather", spread(native, ".1f"), ""],
        ]
    )


@dataclass(frozen=True)
class Size:
    ranks: int = 4
    width: int = 2500
    """Of the one hidden layer, which then has a thousand parameters for each."""
    rows: int = 40_000
    shards: int = 40

    def data_in(self, folder: Path) -> Path:
        data = folder / f"{self.rows}-in-{self.shards}"
        if not data.exists():
            data.mkdir()
            random = np.random.default_rng(0)
            for number in range(self.shards):
                with h5py.File(data / f"{number}.h5", "w") as file:
                    count = self.rows // self.shards
                    file["inputs"] = random.integers(0, 256, (count, 989), np.uint8)
                    file["targets"] = np.arange(count) % 10
        return data


def costs_of(size: Size, folder: Path) -> list[str]:
    """Of a resumed launch, and of its last rank where ranks differ."""
    run = folder / f"{size.ranks}-{size.width}-{size.rows}-{size.shards}"
    (folder / "model.yaml").write_text(f"hidden: [{size.width}]")
    counter = TEST_PROGRAMS / "libmessage_counter.so"
    command = ["env", f"LD_PRELOAD={counter}", f"COUNT_MESSAGES_IN={folder}", "stint", "train"]
    command += [f"--data-path={size.data_in(folder)}", f"--model-config={folder / 'model.yaml'}"]
    command += ["--val-fraction=0", "--threads=1", "--batch-size=8", f"--run-dir={run}"]
    run_ranks([*command, "--stop-after-steps=2"], folder, 75, ranks=size.ranks, bind="none")
    run_ranks([*command, "--max-steps=8"], folder, ranks=size.ranks, bind="none")
    calls = collections.defaultdict(list)
    for line in (folder / str(size.ranks - 1)).read_text().splitlines():
        calls[line.split()[0]].append(int(line.split()[1]))
    own_file = sorted((run / "latest").glob("optimizer-*"))[-1]
    return [
        *map(
            str,
            (size.ranks, f"{size.width / 250:.0f} MB", f"{size.rows / 1e3:.0f} MB", size.shards),
        ),
        f"{records(run, 'start')[-1]['startup_seconds']:.1f} s",
        f"{calls['read'][0] / MB:.0f} MB",
        f"{records(run, 'timing')[-1]['peak_memory_bytes'] / MB:.0f} MB",
        f"{own_file.stat().st_size / MB:.1f} MB",
        *(f"{len(calls[call])}, {sum(calls[call]) / MB:.1f} MB" for call in ("send", "allgather")),
        f"{len(calls['allreduce'])}, {sum(calls['allreduce'])} B",
    ]


def scale(folder: Path, _rounds: int) -> None:
    print("scale: a resumed launch of an mlp under Adam, with one lane on each rank")
    usual = Size()
    sizes = [replace(usual, ranks=ranks) for ranks in (1, 2, 4, 8, 16)]
    sizes += [
        replace(usual, width=25_000),
        replace(usual, rows=400_000),
        replace(usual, shards=400),
    ]
    head = ["ranks", "model", "data", "shards", "start-up", "reads", "peak", "saves"]
    head += ["sends", "all-gathers", "all-reduces"]
    print_table([head, *(costs_of(size, folder) for size in sizes)])
