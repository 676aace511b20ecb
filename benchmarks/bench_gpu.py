"""Training speed on this machine's GPUs, beside PyTorch DDP. tests/gpu/run runs it."""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch
from gpu_workloads import WARM_UP, WORKLOADS, workload_for
from harness import ENVIRONMENT, HERE, ROOT, print_table, records, run_ranks, spread

LABELS = {
    "stint": "Stint",
    "nondeterministic": "Stint, --allow-nondeterministic",
    "tuned": "PyTorch DDP, tuned",
    "compiled": "PyTorch DDP, tuned, torch.compile",
}


def stint_flags(name: str, device: str, data: Path) -> list[str]:
    work = workload_for(name, device)
    model: str | Path = name
    if work.has_tokens:
        model = data.parent / "model.pt2"
        example = (torch.zeros((2, *work.shape), dtype=torch.long),)
        shapes = [{0: torch.export.Dim.DYNAMIC}]
        torch.export.save(
            torch.export.export(work.make(work), example, dynamic_shapes=shapes), model
        )
    flags = [f"--model={model}", f"--data-path={data}", f"--device={device}", "--epochs=1"]
    flags += [f"--batch-size={work.batch}", f"--precision={work.precision}", "--val-fraction=0"]
    flags += [f"--num-classes={work.classes}", f"--log-interval={work.steps}"]
    return [*flags, "--num-workers=2", "--memory-budget=64G", "--threads=1"]


def measure(
    who: str, train: list[str], script: Sequence[object], folder: Path, ranks: int
) -> list[float]:
    """The samples per second of each window."""
    if who in ("tuned", "compiled"):
        run_ranks(script, folder, ranks=ranks, bind="none")
        return list(json.loads((folder / "speeds.json").read_text()))
    more = ["--allow-nondeterministic"] if who == "nondeterministic" else []
    run_ranks([*train, *more, f"--run-dir={folder / 'run'}"], folder, ranks=ranks, bind="none")
    return [step["samples_per_sec"] for step in records(folder / "run", "step")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--ranks", type=int, required=True, help="one per GPU")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    arguments = parser.parse_args()
    name, device, ranks = arguments.workload, arguments.device, arguments.ranks
    work = workload_for(name, device)
    ENVIRONMENT["PYTHONPATH"] = ":".join(
        filter(None, [str(ROOT / "examples"), ENVIRONMENT.get("PYTHONPATH")])
    )
    speeds: dict[str, list[float]] = {}
    everyone = list(LABELS)[: -1 if arguments.no_compile else None]
    with tempfile.TemporaryDirectory(prefix="stint-bench-") as scratch:
        data = Path(scratch) / "data.h5"
        work.write_data(data, ranks)
        train = ["stint", "train", *stint_flags(name, device, data)]
        for who in everyone:
            (folder := Path(scratch) / who).mkdir()
            script = [sys.executable, HERE / "ddp_gpu.py", name, who, device, data, folder]
            try:
                speeds[who] = measure(who, train, script, folder, ranks)[WARM_UP:]
            except SystemExit as failure:
                print(f"{LABELS[who]}: {failure}", flush=True)
                continue
            # At once, in case a later one runs out of time.
            print(f"{LABELS[who]}: {statistics.median(speeds[who]):,.0f} samples/s", flush=True)
    if len(speeds) < len(everyone):
        sys.exit("not all could be measured")

    title = f"{name}, {work.precision}, batch {work.batch}, {ranks} x {device}"
    rows = [[title, "samples/s", "Stint is"]]
    for who, values in speeds.items():
        ratio = statistics.median(speeds["stint"]) / statistics.median(values)
        rows.append([LABELS[who], spread(values, ",.0f"), f"{ratio:.2f}x"])
    print_table(rows)


if __name__ == "__main__":
    main()
