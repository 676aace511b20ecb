"""Training speed of a built-in model, of the same model exported, and of PyTorch DDP."""

import json
import statistics
import sys
from pathlib import Path

import torch
from harness import HERE, MB, RANKS, TCMALLOC, Result, print_table, records, run_ranks, spread
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode
from workloads import WORKLOADS, Workload

WARM_UP, TIMED = 2, 3
"""Windows of steps."""
LABELS = {
    "built-in": "Stint",
    "exported": "Stint, as .pt2",
    "usual": "PyTorch DDP, as usually written",
    "tuned": "PyTorch DDP, tuned",
    "compiled": "PyTorch DDP, tuned, torch.compile",
}


def export(work: Workload, data: Path, file: Path) -> float:
    """Returns the FLOP that training takes per sample, in products and convolutions."""
    x, y = (values[: work.batch].clone() for values in work.load(data))
    model, inputs = work.make(), (work.inputs(x),)
    shapes = [{0: torch.export.Dim.DYNAMIC}]
    torch.export.save(torch.export.export(model, inputs, dynamic_shapes=shapes), file)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        torch.autograd.backward(work.loss(model(*inputs), y))
    return float(counter.get_total_flops() / work.batch)


def train(name: str, who: str, data: Path, folder: Path) -> tuple[list[float], Result]:
    """Returns each window's speed. Stint also logs and saves; PyTorch does neither."""
    folder.mkdir()
    work = WORKLOADS[name]
    if who in ("built-in", "exported"):
        steps = work.steps * (4 if name == "mlp" else 1)
        model = work.model if who == "built-in" else folder.parent / "model.pt2"
        command = ["stint", "train", *work.stint_flags(data), f"--model={model}", "--drop-last"]
        command += [f"--log-interval={steps}", f"--max-steps={steps * (WARM_UP + TIMED)}"]
        result = run_ranks([*command, f"--run-dir={folder / 'run'}"], folder)
        return [record["samples_per_sec"] for record in records(folder / "run", "step")], result
    script = [sys.executable, HERE / "ddp.py", name, who, data, folder]
    malloc = [] if who == "usual" else ["env", TCMALLOC]
    result = run_ranks([*malloc, *script, f"--windows={WARM_UP + TIMED}"], folder)
    return json.loads((folder / "speeds.json").read_text()), result


def peak_flops(precision: str, folder: Path) -> float:
    """Of all ranks at once."""
    run_ranks([sys.executable, HERE / "peak.py", precision, folder / "peaks"], folder)
    return sum(map(float, (folder / "peaks").read_text().split()))


def throughput(name: str, folder: Path, rounds: int) -> None:
    work = WORKLOADS[name]
    print(f"{name}: {RANKS} ranks of 1 thread, batch {work.batch}, {rounds} runs", flush=True)
    data = work.data_in(folder)
    flops = export(work, data, folder / "model.pt2")
    labels = {who: text for who, text in LABELS.items() if (who, work.model) != ("built-in", "gpt")}
    speeds: dict[str, list[float]] = {who: [] for who in labels}
    peaks = dict.fromkeys(LABELS, 0)
    for number in range(rounds):
        for who in labels:
            # These take minutes, and one run shows that they are not the fastest PyTorch.
            if (
                number
                and who in ("usual", "compiled")
                and speeds[who][0] < 0.85 * speeds["tuned"][0]
            ):
                continue
            windows, result = train(name, who, data, folder / f"{who}-{number}")
            speeds[who].append(statistics.harmonic_mean(windows[WARM_UP:]))
            peaks[who] = max(peaks[who], *result.peak_bytes.values())

    limit = peak_flops(work.precision, folder)
    medians = {who: statistics.median(values) for who, values in speeds.items()}
    own = medians[next(iter(labels))]
    form = ",.0f" if own > 1000 else ".1f"
    rows = [["", "samples/s", "Stint is", f"of {limit / 1e9:.0f} GFLOP/s", "peak per rank"]]
    for who, label in labels.items():
        ratio, share = own / medians[who], medians[who] * flops / limit
        memory = f"{peaks[who] / MB:.0f} MB"
        rows.append([label, spread(speeds[who], form), f"{ratio:.2f}x", f"{share:.0%}", memory])
    print_table(rows)
