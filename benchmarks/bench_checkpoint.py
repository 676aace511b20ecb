"""What saving costs, with 200 MB of weights and optimizer state."""

import os
import shutil
import signal
import statistics
import time
from pathlib import Path

import psutil
import torch
from harness import MB, RANKS, Result, print_table, records, run_ranks, spread
from torch import nn

HIDDEN = [4096, 3280]


def command(folder: Path, *flags: str) -> list[str]:
    shutil.rmtree(folder / "run", ignore_errors=True)
    (folder / "model.yaml").write_text(f"hidden: {HIDDEN}")
    words = ["stint", "train", "--data-path=synthetic", "--val-fraction=0", "--threads=1"]
    words += [f"--model-config={folder / 'model.yaml'}", f"--run-dir={folder / 'run'}"]
    return [
        *words,
        "--save-time=1h",
        "--save-steps=20",
        "--log-interval=1",
        "--keep-last=1",
        *flags,
    ]


def torch_state() -> dict[str, object]:
    model = nn.Sequential(nn.Linear(784, HIDDEN[0]), nn.Linear(*HIDDEN), nn.Linear(HIDDEN[1], 10))  # type: ignore[arg-type]
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.randn(2, 784)).sum().backward()
    optimizer.step()
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}


def time_torch_save(state: dict[str, object], path: Path) -> float:
    start = time.perf_counter()
    with path.open("wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    seconds = time.perf_counter() - start
    path.unlink()
    return seconds


def print_memory(folder: Path, saving: Result) -> None:
    """Under plain SGD rank 1 writes nothing, so it shows what training takes without saving."""
    latest = folder / "run" / "latest"
    state = [path.stat().st_size for path in sorted(latest.glob("optimizer-*"))]
    written = [state[0] + (latest / "model.safetensors").stat().st_size, *state[1:]]
    base = run_ranks(command(folder, "--max-steps=20", "--optimizer=sgd"), folder).peak_bytes[1]
    rows = [["", "writes", "extra memory", "copies"]]
    for rank in range(RANKS):
        extra = saving.peak_bytes[rank] - base - state[rank]
        sizes = [f"{size / MB:.0f} MB" for size in (written[rank], extra)]
        rows.append([f"rank {rank}", *sizes, f"{extra / written[rank]:.2f}"])
    print_table(rows)


def pause_and_memory(folder: Path, rounds: int) -> None:
    state = torch_state()
    saves, torch_ms = [], []
    for _ in range(rounds):
        result = run_ranks(command(folder, "--max-steps=60"), folder)
        saves += records(folder / "run", "checkpoint")
        torch_ms += [1e3 * time_torch_save(state, folder / "state.pt") for _ in range(3)]
    pause_ms, write_ms = (
        [1e3 * s[key] for s in saves] for key in ("stall_seconds", "write_seconds")
    )
    print(f"checkpoint: {saves[0]['bytes'] / MB:.0f} MB of state, {len(saves)} saves each")
    share = statistics.median(pause_ms) / statistics.median(torch_ms)
    print_table(
        [
            ["", "ms", "of torch.save"],
            ["torch.save and fsync", spread(torch_ms, ".1f"), ""],
            ["Stint: training pauses", spread(pause_ms, ".1f"), f"{share:.2f}"],
            ["Stint: in the background", spread(write_ms, ".1f"), ""],
        ]
    )
    print_memory(folder, result)


def is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def stop_once(folder: Path) -> dict[str, float]:
    """Signals rank 1 just as a save begins, which is the worst moment."""
    run = folder / "run"
    seen: dict[str, float] = {}

    def signal_in_a_save(launcher: psutil.Process) -> None:
        while is_alive(launcher):
            if (run / "latest").exists() and any(run.glob(".lock/*/*.draft")):
                break
            time.sleep(0.005)
        ranks = launcher.children()
        ranks[-1].send_signal(signal.SIGUSR1)
        seen.update(time=time.time(), step=records(run, "step")[-1]["step"])
        while any(map(is_alive, ranks)):
            time.sleep(0.005)
        seen["end"] = time.time()

    run_ranks(command(folder, "--epochs=1000"), folder, 75, signal_in_a_save)
    launcher_end = time.time()
    stop = records(run, "stop")[0]
    saves = [save for save in records(run, "checkpoint") if save["time"] > seen["time"]]
    step_seconds = statistics.median(
        64 * RANKS / s["samples_per_sec"] for s in records(run, "step")
    )
    return {
        "steps that end after the signal": stop["step"] - seen["step"],
        "saves that end after the signal": len(saves),
        "one step, ms": 1e3 * step_seconds,
        "writing those saves, ms": 1e3 * sum(save["write_seconds"] for save in saves),
        "signal to last commit, ms": 1e3 * (stop["time"] - seen["time"]),
        "signal to the ranks' exit, ms": 1e3 * (seen["end"] - seen["time"]),
        "signal to mpirun's exit, ms": 1e3 * (launcher_end - seen["time"]),
    }


def signal_to_exit(folder: Path, rounds: int) -> None:
    print(f"stop: a signal as a save of 200 MB begins, {rounds} runs")
    stops = [stop_once(folder) for _ in range(rounds)]
    print_table([[name, spread([stop[name] for stop in stops], ".0f")] for name in stops[0]])
