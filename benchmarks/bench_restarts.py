"""What a restart costs, beside a DDP script under torchrun that saves each epoch."""

import contextlib
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import psutil
import torch
from harness import ENVIRONMENT, HERE, RANKS, TCMALLOC, print_table, records, spread
from workloads import WORKLOADS

LIFE = 30
"""Seconds between kills."""
LABELS = {"stint": "Stint", "ddp": "PyTorch DDP under torchrun"}


def command_of(who: str, name: str, data: Path, run: Path, restarts: int = 0) -> list[str]:
    run.mkdir(exist_ok=True)
    if who == "ddp":
        torchrun = [
            "torchrun",
            "--standalone",
            "--local-addr=127.0.0.1",
            f"--nproc-per-node={RANKS}",
            f"--max-restarts={restarts}",
        ]
        # With one store for all launches, a restarted rank looks for its dead peer.
        variables = ["env", TCMALLOC, "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1"]
        return [*variables, *torchrun, *map(str, (HERE / "ddp.py", name, "tuned", data, run))]
    work = WORKLOADS[name]
    train = ["stint", "train", *work.stint_flags(data), f"--model={work.model}", "--drop-last"]
    train += ["--epochs=1000000", f"--run-dir={run}"]
    if restarts:
        return [*train, f"--ranks={RANKS}", f"--restarts={restarts}"]
    return ["mpirun", "-n", str(RANKS), *train]


@contextlib.contextmanager
def killed_afterwards(command: list[str], folder: Path) -> Iterator[tuple[psutil.Process, Path]]:
    """Gives the launcher and its log."""
    log, scratch = folder / "output.log", folder / "scratch"
    scratch.mkdir()
    # A killed job leaves its files behind.
    places = dict.fromkeys(("TMPDIR", "OMPI_MCA_btl_sm_backing_directory"), str(scratch))
    with log.open("wb") as output:
        launcher = psutil.Popen(
            command, stdout=output, stderr=subprocess.STDOUT, env=ENVIRONMENT | places
        )
    try:
        yield launcher, log
        if launcher.poll() is not None:
            sys.exit(f"{' '.join(command)} failed:\n{log.read_text()[-4000:]}")
    finally:
        family = [launcher, *launcher.children(recursive=True)] if launcher.is_running() else []
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(family, timeout=1)
        shutil.rmtree(scratch, ignore_errors=True)


def seconds_to_a_step(who: str, folder: Path) -> float:
    """Goes on until the run has a checkpoint."""
    run = folder / who
    command = command_of(who, "mlp", WORKLOADS["mlp"].data_in(folder), run)
    sign, saved = ("made a step", "saved.pt") if who == "ddp" else (" samples/s", "latest")
    start = time.perf_counter()
    command += [] if who == "ddp" else ["--log-interval=1"]
    with killed_afterwards(command, folder) as (_, log):
        while sign not in log.read_text():
            if time.perf_counter() > start + 4 * LIFE:
                sys.exit(f"{' '.join(command)} makes no step:\n{log.read_text()[-4000:]}")
            time.sleep(0.005)
        seconds = time.perf_counter() - start
        while not (run / saved).exists() and time.perf_counter() < start + 4 * LIFE:
            time.sleep(0.05)
    return seconds


def start_up(folder: Path, rounds: int) -> None:
    print(f"start-up: from the launch to the first step of a killed mlp run, {rounds} runs")
    launches = [{who: seconds_to_a_step(who, folder) for who in LABELS} for _ in range(rounds + 1)]
    resumed = {who: [launch[who] for launch in launches[1:]] for who in LABELS}
    rows = [["", "seconds", "of torchrun"]]
    for who, label in LABELS.items():
        share = statistics.median(resumed[who]) / statistics.median(resumed["ddp"])
        rows.append([label, spread(resumed[who], ".2f"), f"{share:.2f}"])
    print_table(rows)


def kept_seconds(who: str, run: Path) -> float:
    """Of training that the newest checkpoint holds. No time of any save counts as training."""
    if who == "ddp":
        saved = run / "saved.pt"
        return float(torch.load(saved)["state"]["seconds"]) if saved.exists() else 0
    if not (run / "latest").exists():
        return 0
    seconds = json.loads((run / "latest" / "state.json").read_text())["progress"]["seconds"]
    saves = records(run, "checkpoint")
    return float(seconds - sum(save["stall_seconds"] + save["write_seconds"] for save in saves))


def whole_fashion_mnist(folder: Path) -> Path:
    """The shipped sample, repeated up to the size of the whole."""
    shards = [h5py.File(path) for path in sorted(WORKLOADS["mlp"].data_in(folder).glob("*.h5"))]
    with h5py.File(folder / "rows.h5", "w") as file:
        for name in ("inputs", "targets"):
            file[name] = np.concatenate([shard[name][:] for shard in shards] * 6)
    return folder / "rows.h5"


def goodput_of(who: str, name: str, data: Path, folder: Path, kills: int) -> float:
    """One rank is killed each time, and the launcher restarts all. The last kill ends the job."""
    run = folder / f"{name}-{who}"
    with killed_afterwards(command_of(who, name, data, run, kills), folder) as (launcher, log):
        for _kill in range(kills - 1):
            time.sleep(LIFE)
            launcher.children(recursive=True)[-1].kill()
        time.sleep(LIFE)
    lives = log.read_text().count("made a step") if who == "ddp" else len(records(run, "start"))
    if lives != kills:
        sys.exit(f"{LABELS[who]} has trained in {lives} launches, not {kills}")
    return kept_seconds(who, run) / (kills * LIFE)


def goodput(folder: Path, rounds: int) -> None:
    print(f"goodput: a rank is killed every {LIFE} s, {rounds} times", flush=True)
    rows = [["", *LABELS.values()]]
    images = WORKLOADS["resnet50-bf16"].data_in(folder)
    for name, data in {"mlp": whole_fashion_mnist(folder), "resnet50-bf16": images}.items():
        shares = (goodput_of(who, name, data, folder, rounds) for who in LABELS)
        rows.append([name, *(f"{share:.1%}" for share in shares)])
    print_table(rows)
