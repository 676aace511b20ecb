"""Training speed on this machine's GPUs, against tuned PyTorch DDP. ./dev gpu runs it."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from harness import print_table, records, run_ranks, spread

WORK: dict[str, dict[str, Any]] = {
    "mlp": {"batch": 64, "steps": 500, "shape": (28, 28), "classes": 10, "precision": "fp32"},
    "resnet50": {
        "batch": 128,
        "steps": 20,
        "shape": (3, 224, 224),
        "classes": 1000,
        "precision": "bf16",
    },
}
EPOCHS = 4
"""The first is not timed."""


def write_data(path: Path, work: dict[str, Any], ranks: int) -> None:
    random = np.random.default_rng(0)
    rows = work["batch"] * work["steps"] * ranks
    with h5py.File(path, "w") as file:
        file["inputs"] = random.integers(0, 256, (rows, *work["shape"]), np.uint8)
        file["targets"] = random.integers(0, work["classes"], rows)


def speed(who: str, model: str, data: Path, folder: Path, ranks: int, device: str) -> float:
    work = WORK[model]
    flags = [f"--model={model}", f"--data-path={data}", f"--run-dir={folder}", f"--device={device}"]
    flags += [f"--batch-size={work['batch']}", f"--precision={work['precision']}"]
    flags += [f"--num-classes={work['classes']}", f"--epochs={EPOCHS}"]
    if who == "stint":
        flags += ["--val-fraction=0", "--num-workers=2", "--memory-budget=64G", "--threads=1"]
        run_ranks(["stint", "train", *flags], folder.parent, ranks=ranks, bind="none")
        epochs = records(folder, "epoch")
    else:
        folder.mkdir()
        script = Path(__file__).parent / "ddp_gpu.py"
        run_ranks([sys.executable, script, *flags], folder, ranks=ranks, bind="none")
        epochs = json.loads((folder / "epochs.json").read_text())
    samples, seconds = (sum(e[key] for e in epochs[1:]) for key in ("train_examples", "seconds"))
    return float(samples / seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, required=True, help="one per GPU")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each contender (default: 3)")
    parser.add_argument("--rehearse", action="store_true", help="tiny sizes, on the processor")
    arguments = parser.parse_args()
    device = "cpu" if arguments.rehearse else "cuda"
    rows = [[f"samples/s on {arguments.ranks} x {device}", "Stint", "PyTorch DDP", "Stint is"]]
    for model, work in WORK.items():
        if arguments.rehearse:
            work.update(batch=2, steps=1, shape=(3, 33, 33), precision="fp32")
        speeds: dict[str, list[float]] = {"stint": [], "pytorch": []}
        with tempfile.TemporaryDirectory(prefix="stint-bench-") as name:
            data = Path(name) / "data.h5"
            write_data(data, work, arguments.ranks)
            for number in range(arguments.rounds):
                for who, values in speeds.items():
                    folder = Path(name) / f"{who}-{number}"
                    values.append(speed(who, model, data, folder, arguments.ranks, device))
        own, other = map(statistics.median, speeds.values())
        title = f"{model}, {work['precision']}, batch {work['batch']} per rank"
        rows.append([title, *(spread(v, ",.0f") for v in speeds.values()), f"{own / other:.2f}x"])
    print_table(rows)


if __name__ == "__main__":
    main()
