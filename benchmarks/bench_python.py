"""Training speed of one Python model under `stint.train` and under PyTorch DDP."""

import json
import statistics
import sys
from pathlib import Path

from bench_training import TIMED, WARM_UP
from harness import HERE, MB, RANKS, TCMALLOC, print_table, records, run_ranks, spread
from workloads import ALL_WORKLOADS

NAMES = ("mlp", "gpt", "resnet50")
VARIANTS = {"tuned": "eager", "compiled": "torch.compile"}
SCRIPTS = {"Stint": "stint_script.py", "DDP": "ddp.py"}


def train(name: str, who: str, variant: str, data: Path, folder: Path) -> tuple[float, int]:
    """Returns the speed and a rank's peak memory. Stint also logs and saves; DDP does neither."""
    folder.mkdir()
    script = [sys.executable, HERE / SCRIPTS[who], name, variant, data, folder]
    result = run_ranks(["env", TCMALLOC, *script, f"--windows={WARM_UP + TIMED}"], folder)
    if who == "DDP":
        windows = json.loads((folder / "speeds.json").read_text())
    else:
        windows = [record["samples_per_sec"] for record in records(folder / "run", "step")]
    return statistics.harmonic_mean(windows[WARM_UP:]), max(result.peak_bytes.values())


def against_ddp(name: str, folder: Path, rounds: int) -> None:
    work = ALL_WORKLOADS[name]
    print(
        f"python-{name}: {RANKS} ranks of 1 thread, batch {work.batch}, {rounds} runs", flush=True
    )
    data = work.data_in(folder)
    rows = [["", "Stint, samples/s", "DDP, tuned", "Stint is", "peak per rank"]]
    for variant, label in VARIANTS.items():
        runs = [
            [train(name, who, variant, data, folder / f"{who}-{variant}-{n}") for who in SCRIPTS]
            for n in range(rounds)
        ]
        own, other = ([run[side][0] for run in runs] for side in range(2))
        peaks = [f"{max(run[side][1] for run in runs) / MB:.0f} MB" for side in range(2)]
        form = ",.0f" if own[0] > 1000 else ".1f"
        ratio = statistics.median(own) / statistics.median(other)
        rows.append(
            [label, spread(own, form), spread(other, form), f"{ratio:.2f}x", " and ".join(peaks)]
        )
    print_table(rows)
