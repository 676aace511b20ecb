"""Training speed on this machine's GPUs, beside PyTorch DDP. tests/gpu/run runs it."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

import torch
from gpu_workloads import WARM_UP, WORKLOADS, workload_for
from harness import ENVIRONMENT, HERE, ROOT, print_table, records, run_ranks, spread

LABELS = {
    "stint": "Stint",
    "nondeterministic": "Stint, --allow-nondeterministic",
    "python": "Stint, from Python",
    "tuned": "PyTorch DDP, tuned",
    "compiled": "PyTorch DDP, tuned, torch.compile",
}


def stint_command(name: str, who: str, device: str, data: Path, compiles: bool) -> list[str]:
    work = workload_for(name, device)
    command = ["stint", "train", f"--data-path={data}", f"--device={device}", "--epochs=1"]
    command += [f"--batch-size={work.batch}", f"--precision={work.precision}", "--val-fraction=0"]
    command += [f"--num-classes={work.classes}", f"--log-interval={work.steps}"]
    command += ["--num-workers=2", "--memory-budget=64G", "--threads=1"]
    command += [f"--run-dir={data.parent / who / 'run'}"]
    command += ["--allow-nondeterministic"] if who == "nondeterministic" else []
    if not work.has_tokens:
        return [*command, f"--model={name}"]
    command += [f"--window={work.shape[0]}"]
    if who == "python":
        command += [str(ROOT / "examples" / "gpt.py"), f"--words={work.classes}", "--bias"]
        command += [f"--width={work.width}", f"--depth={work.depth}", f"--heads={work.width // 64}"]
        return command + ["--compile"] * compiles
    if not (model := data.parent / "model.pt2").exists():
        example = (torch.zeros((2, *work.shape), dtype=torch.long),)
        shapes = [{0: torch.export.Dim.DYNAMIC}]
        program = torch.export.export(work.make(work), example, dynamic_shapes=shapes)
        torch.export.save(program, model)
    return [*command, f"--model={model}"]


def measure(who: str, arguments: argparse.Namespace, data: Path) -> list[float]:
    """The samples or tokens per second of each window."""
    name, device, ranks = arguments.workload, arguments.device, arguments.ranks
    work = workload_for(name, device)
    (folder := data.parent / who).mkdir()
    if who in ("tuned", "compiled"):
        script = [sys.executable, HERE / "ddp_gpu.py", name, who, device, data, folder]
        run_ranks(script, folder, ranks=ranks, bind="none")
        speeds = json.loads((folder / "speeds.json").read_text())
    else:
        command = stint_command(name, who, device, data, compiles=not arguments.no_compile)
        run_ranks(command, folder, ranks=ranks, bind="none")
        speeds = [step["samples_per_sec"] for step in records(folder / "run", "step")]
    return [speed * (work.shape[0] if work.has_tokens else 1) for speed in speeds]


def contenders(arguments: argparse.Namespace) -> list[str]:
    """Stint's first. The script has a part of its own, since compiling takes minutes."""
    if arguments.python:
        return ["python", "tuned" if arguments.no_compile else "compiled"]
    return ["stint", "nondeterministic", "tuned", *([] if arguments.no_compile else ["compiled"])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--ranks", type=int, required=True, help="one per GPU")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--python", action="store_true", help="train gpt with examples/gpt.py")
    arguments = parser.parse_args()
    name, device, ranks = arguments.workload, arguments.device, arguments.ranks
    work = workload_for(name, device)
    if arguments.python and not work.has_tokens:
        parser.error("--python is for gpt")
    sys.path.append(str(ROOT / "examples"))
    ENVIRONMENT["PYTHONPATH"] = ":".join(
        filter(None, [str(ROOT / "examples"), ENVIRONMENT.get("PYTHONPATH")])
    )
    unit = "tokens/s" if work.has_tokens else "samples/s"
    speeds: dict[str, list[float]] = {}
    everyone = contenders(arguments)
    with tempfile.TemporaryDirectory(prefix="stint-bench-") as scratch:
        data = Path(scratch) / "data.h5"
        work.write_data(data, ranks)
        for who in everyone:
            try:
                speeds[who] = measure(who, arguments, data)[WARM_UP:]
            except SystemExit as failure:
                print(f"{LABELS[who]}: {failure}", flush=True)
                continue
            # At once, in case a later one runs out of time.
            print(f"{LABELS[who]}: {statistics.median(speeds[who]):,.0f} {unit}", flush=True)
    if len(speeds) < len(everyone):
        sys.exit("not all could be measured")

    title = f"{name}, {work.precision}, batch {work.batch}, {ranks} x {device}"
    rows = [[title, unit, "Stint is"]]
    for who, values in speeds.items():
        ratio = statistics.median(speeds[everyone[0]]) / statistics.median(values)
        rows.append([LABELS[who], spread(values, ",.0f"), f"{ratio:.2f}x"])
    print_table(rows)


if __name__ == "__main__":
    main()
