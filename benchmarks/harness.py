"""Runs MPI jobs for the benchmarks, and prints their figures."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

HERE = Path(__file__).parent
ROOT = HERE.parent
RANKS = 2
MB = 1e6
TEST_PROGRAMS = ROOT / "build" / "tests"
TCMALLOC = f"LD_PRELOAD={Path(sys.base_prefix) / 'lib' / 'libtcmalloc_minimal.so'}"
ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}


@dataclass
class Result:
    output: str
    peak_bytes: dict[int, int]
    """Each rank's peak resident memory, shared libraries included."""


def note_peaks(launcher: psutil.Process, peaks: dict[int, int]) -> None:
    with contextlib.suppress(psutil.Error, OSError, KeyError):
        for rank in launcher.children():
            for line in Path(f"/proc/{rank.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM:"):
                    peaks[int(rank.environ()["OMPI_COMM_WORLD_RANK"])] = int(line.split()[1]) * 1024


def run_ranks(
    command: Sequence[object],
    folder: Path,
    code: int = 0,
    meanwhile: Callable[[psutil.Process], None] = lambda launcher: None,
    ranks: int = RANKS,
    bind: str = "core",
) -> Result:
    log = folder / "output.log"
    words = ["mpirun", "--oversubscribe", "-n", str(ranks), "--bind-to", bind, *map(str, command)]
    peaks: dict[int, int] = {}
    with log.open("wb") as output:
        launcher = psutil.Popen(words, stdout=output, stderr=subprocess.STDOUT, env=ENVIRONMENT)
        meanwhile(launcher)
        while launcher.poll() is None:
            note_peaks(launcher, peaks)
            time.sleep(0.25)
    if launcher.returncode != code:
        sys.exit(f"{' '.join(words)} failed:\n{log.read_text()[-4000:]}")
    return Result(log.read_text(), peaks)


def records(run: Path, event: str) -> list[dict[str, Any]]:
    lines = (run / "metrics.jsonl").read_text().split("\n")[:-1]
    return [record for record in map(json.loads, lines) if record["event"] == event]


def spread(values: Sequence[float], form: str) -> str:
    """The median, and the range in brackets."""
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(
            "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        )
    print(flush=True)
