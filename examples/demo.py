"""Kills a run, resumes it on another rank count, and compares it with an untouched run."""

import hashlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

RECIPE = Path(__file__).parents[1] / "recipes" / "mlp.yaml"
FLAGS = ["--epochs=12", "--global-batch-size=384", "--threads=1", "--save-steps=40"]


def start(run: Path, ranks: int) -> subprocess.Popen[bytes]:
    command = ["mpirun", "--oversubscribe", "-n", str(ranks), "stint", "train"]
    command += [f"--config={os.path.relpath(RECIPE)}", *FLAGS, f"--run-dir={run}"]
    print("$", *command, flush=True)
    with run.with_suffix(".log").open("wb") as log:
        return subprocess.Popen(command, stdout=log, stderr=log)


def show(run: Path, *marks: str) -> None:
    """Prints the last line of the log that has each mark."""
    lines = run.with_suffix(".log").read_text().splitlines()
    for mark in marks:
        print(*[f"  {line}" for line in lines if mark in line][-1:], flush=True)


def fail(run: Path) -> None:
    sys.exit(run.with_suffix(".log").read_text() + "\nThe run did not go as planned.")


def finish(run: Path, ranks: int, *marks: str) -> None:
    if start(run, ranks).wait() != 0:
        fail(run)
    show(run, *marks, "val_accuracy", "finished")


def kill_under_way(run: Path, ranks: int) -> None:
    job = start(run, ranks)
    while "saved step-000000080" not in run.with_suffix(".log").read_text():
        if job.poll() is not None:
            fail(run)
        time.sleep(0.002)
    for process in [*psutil.Process(job.pid).children(recursive=True), psutil.Process(job.pid)]:
        process.kill()
    job.wait()
    show(run, "saved", " loss ")
    print("  killed with SIGKILL")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(TMPDIR=folder, OMPI_MCA_btl_sm_backing_directory=folder)
        untouched, killed = Path(folder) / "untouched", Path(folder) / "killed"
        print("1. An untouched run on 2 ranks")
        finish(untouched, 2)
        print("\n2. The same run, killed with no warning")
        kill_under_way(killed, 2)
        print("\n3. The same command again, on 3 ranks")
        finish(killed, 3, "resuming")

        print("\nSHA-256 of model.safetensors:")
        checksums = set()
        for run, label in ((untouched, "untouched"), (killed, "killed, then resumed on 3 ranks")):
            checksum = hashlib.sha256(
                (run / "latest" / "model.safetensors").read_bytes()
            ).hexdigest()
            checksums.add(checksum)
            print(checksum, label)
    if len(checksums) != 1:
        sys.exit("The weights differ.")
    print("The weights are equal, bit for bit.")


if __name__ == "__main__":
    main()
