"""A small GPT's speed on both back ends, and a resume far into a large file of tokens."""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import bench_python
from bench_training import TIMED, WARM_UP
from checkpoint_edits import move_sampler
from harness import MB, RANKS, ROOT, TCMALLOC, print_table, records, run_ranks, spread
from workloads import NANOGPT, NANOGPT_WINDOW

SCRIPT = ROOT / "examples" / "gpt.py"
LABELS = {
    "exported": "Stint, as .pt2",
    "python": "Stint, from Python",
    "tuned": "PyTorch DDP, tuned",
    "compiled": "PyTorch DDP, tuned, torch.compile",
}


def model_words(who: str, folder: Path) -> list[str]:
    if who == "python":
        return [str(SCRIPT)]
    if not (file := folder / "gpt.pt2").exists():
        subprocess.run([sys.executable, SCRIPT, "--export", file], check=True, capture_output=True)
    return [f"--model={file}"]


def tokens_per_second(who: str, folder: Path, number: int) -> float:
    data, own = NANOGPT.data_in(folder), folder / f"{who}-{number}"
    if who in ("tuned", "compiled"):
        return NANOGPT_WINDOW * bench_python.train("nanogpt", "DDP", who, data, own)[0]
    own.mkdir()
    command = ["stint", "train", *NANOGPT.stint_flags(data), f"--window={NANOGPT_WINDOW}"]
    command += [f"--log-interval={NANOGPT.steps}", f"--run-dir={own / 'run'}"]
    command += [f"--max-steps={NANOGPT.steps * (WARM_UP + TIMED)}", *model_words(who, folder)]
    run_ranks(["env", *[TCMALLOC] * (who == "python"), *command], own)
    speeds: list[float] = [step["tokens_per_sec"] for step in records(own / "run", "step")]
    return statistics.harmonic_mean(speeds[WARM_UP:])


def nanogpt(folder: Path, rounds: int) -> None:
    print(f"nanogpt: {RANKS} ranks of 1 thread, batch {NANOGPT.batch}, {rounds} runs", flush=True)
    runs = [{who: tokens_per_second(who, folder, n) for who in LABELS} for n in range(rounds)]
    speeds = {who: [run[who] for run in runs] for who in LABELS}
    fastest = max(statistics.median(speeds[who]) for who in ("tuned", "compiled"))
    rows = [["", "tokens/s", "of the faster DDP"]]
    for who, label in LABELS.items():
        ratio = statistics.median(speeds[who]) / fastest
        rows.append([label, spread(speeds[who], ",.0f"), f"{ratio:.2f}x"])
    print_table(rows)


def one_step(command: list[str], run: Path, folder: Path) -> tuple[float, int]:
    """The seconds from the launch to the exit, and a rank's peak memory."""
    start = time.perf_counter()
    result = run_ranks([*command[:2], f"--run-dir={run}", *command[2:]], folder, code=75)
    return time.perf_counter() - start, max(result.peak_bytes.values())


def far_resume(folder: Path, rounds: int) -> None:
    print(f"far-resume: one step after a resume in a sparse file of 1 TB, {rounds} runs")
    with (data := folder / "tokens.bin").open("wb") as file:
        file.truncate(10**12)
    rows = [["", "resumed at", "start-up, seconds", "launch to exit", "peak per rank"]]
    for who in ("exported", "python"):
        command = ["stint", "train", f"--data-path={data}", "--token-type=uint16", "--window=64"]
        command += ["--batch-size=6", "--epochs=1", "--stop-after-steps=1"]
        command += model_words(who, folder)
        runs = {"step 1": folder / f"{who}-near", "90%": folder / f"{who}-far"}
        one_step(command, runs["step 1"], folder)
        shutil.copytree(runs["step 1"], runs["90%"], symlinks=True)
        move_sampler(runs["90%"], records(runs["90%"], "start")[0]["epoch_samples"] * 9 // 10)
        found = [[one_step(command, run, folder) for run in runs.values()] for _ in range(rounds)]
        for side, (place, run) in enumerate(runs.items()):
            starts = [start["startup_seconds"] for start in records(run, "start")[1:]]
            wall, peaks = zip(*(own[side] for own in found), strict=True)
            memory = f"{max(peaks) / MB:.0f} MB"
            rows.append([LABELS[who], place, spread(starts, ".2f"), spread(wall, ".2f"), memory])
    print_table(rows)
