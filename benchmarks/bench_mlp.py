"""Training speed of the mlp recipe."""

import json
import statistics
import sys
from pathlib import Path
from typing import Any

from harness import MB, RANKS, ROOT, Result, print_table, records, run_ranks, spread

DATA = ROOT / "data" / "fashion-mnist" / "train"
WARM_UP_EPOCHS = 2
# Each contender trains for a few seconds.
EPOCHS = {"stint": 50, "usual": 6, "tuned": 10, "compiled": 10}
LABELS = {
    "stint": "Stint",
    "usual": "PyTorch DDP, as usually written",
    "tuned": "PyTorch DDP, tuned",
    "compiled": "PyTorch DDP, tuned, torch.compile",
}


def train(name: str, folder: Path) -> tuple[list[dict[str, Any]], Result]:
    """Returns the epoch records. Stint also logs, and saves every epoch; PyTorch does neither."""
    folder.mkdir()
    if name == "stint":
        command = ["stint", "train", f"--config={ROOT / 'recipes' / 'mlp.yaml'}", "--threads=1"]
        command += ["--val-fraction=0", f"--epochs={EPOCHS[name]}", f"--run-dir={folder / 'run'}"]
        result = run_ranks(command, folder)
        return records(folder / "run", "epoch"), result
    script = Path(__file__).parent / "ddp_mlp.py"
    result = run_ranks([sys.executable, script, name, DATA, EPOCHS[name], folder], folder)
    return json.loads((folder / "epochs.json").read_text()), result


def throughput(folder: Path, rounds: int) -> None:
    print(
        f"mlp: fp32, {RANKS} ranks of 1 thread, batch 64 each, {rounds} alternating runs",
        flush=True,
    )
    speeds: dict[str, list[float]] = {name: [] for name in LABELS}
    peaks = dict.fromkeys(LABELS, 0)
    losses = {}
    for number in range(rounds):
        for name in LABELS:
            epochs, result = train(name, folder / f"{name}-{number}")
            timed = epochs[WARM_UP_EPOCHS:]
            samples, seconds = (sum(e[key] for e in timed) for key in ("train_examples", "seconds"))
            speeds[name].append(samples / seconds)
            peaks[name] = max(peaks[name], *result.peak_bytes.values())
            losses[name] = epochs[4]["train_loss"]

    medians = {name: statistics.median(values) for name, values in speeds.items()}
    rows = [["", "samples/s", "Stint is", "peak per rank", "loss in epoch 5"]]
    for name, label in LABELS.items():
        ratio = "" if name == "stint" else f"{medians['stint'] / medians[name]:.1f}x"
        memory = f"{peaks[name] / MB:.0f} MB"
        rows.append([label, spread(speeds[name], ",.0f"), ratio, memory, f"{losses[name]:.3f}"])
    print_table(rows)
