"""How time and memory grow with history, shards, tensors and lanes, and beside other jobs."""

import json
import resource
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
from harness import RANKS, ROOT, print_table, records, spread

TINY = ["--data-path=synthetic", "--num-samples=8", "--batch-size=8", "--val-fraction=0"]


def seconds_of(run: Path, *flags: str, code: int = 0) -> float:
    start = time.perf_counter()
    command = ["stint", "train", f"--run-dir={run}", "--threads=1", *flags]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != code:
        sys.exit(f"{' '.join(command)} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    return time.perf_counter() - start


def mlp(folder: Path, hidden: list[int]) -> str:
    (file := folder / f"mlp-{len(hidden)}-{hidden[0]}.yaml").write_text(f"hidden: {hidden}")
    return f"--model-config={file}"


def resume_seconds(run: Path, flags: list[str], rounds: int) -> list[float]:
    return [seconds_of(run, *flags, "--stop-after-steps=1", code=75) for _ in range(rounds)]


def with_many_records(folder: Path, rounds: int) -> list[float]:
    flags, run = [*TINY, mlp(folder, [4]), "--epochs=99"], folder / "records"
    resume_seconds(run, flags, 1)
    line = '{"event":"step","step":%d,"loss":0.6931471805599453,"lr":0.001,"samples_per_sec":51234.56789,"seq":0}\n'  # noqa: E501
    with (run / "metrics.jsonl").open("a") as file:
        file.writelines(line % step for step in range(10**6))
    return resume_seconds(run, flags, rounds)


def with_many_shards(folder: Path, rounds: int) -> list[float]:
    (data := folder / "shards").mkdir()
    with h5py.File(first := data / "0.h5", "w") as file:
        file["x"], file["y"] = np.ones((64, 64), "f4"), np.arange(64) % 2
    for number in range(1, 20_000):
        shutil.copyfile(first, data / f"{number}.h5")
    flags = [f"--data-path={data}", "--memory-budget=16M", "--val-fraction=0", mlp(folder, [4])]
    return resume_seconds(folder / "streamed", flags, rounds + 1)[1:]


def cpu_seconds_of_tensors(folder: Path, count: int) -> float:
    """Of a launch and a resume."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    resume_seconds(folder / f"tensors-{count}", [*TINY, mlp(folder, [4] * (count // 2))], 2)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def growth(folder: Path, rounds: int) -> None:
    print(f"growth: on one rank, in seconds; {rounds} runs of each resume", flush=True)
    epochs = [
        seconds_of(folder / f"epochs-{count}", *TINY, mlp(folder, [4]), f"--epochs={count}")
        for count in (200, 2000)
    ]
    tensors = [cpu_seconds_of_tensors(folder, count) for count in (2000, 20_000)]
    print_table(
        [
            ["200 and 2,000 tiny epochs", "{:.1f} and {:.1f}".format(*epochs)],
            ["2,000 and 20,000 tensors, CPU time", "{:.1f} and {:.1f}".format(*tensors)],
            ["a resume with a million records", spread(with_many_records(folder, rounds), ".1f")],
            ["a resume with 20,000 shards", spread(with_many_shards(folder, rounds), ".1f")],
        ]
    )


SCRIPT = """
import sys, torch, stint
width = int(sys.argv[1])
model = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(12)))
loss = lambda model, batch: model(batch).square().mean()
adam = torch.optim.Adam(model.parameters())
stint.train(model, loss, list(torch.randn(256, width)), optimizer=adam)
"""


def memory(folder: Path, _rounds: int) -> None:
    print("memory: peak bytes per parameter under Adam on one rank, with a save", flush=True)
    (script := folder / "layers.py").write_text(SCRIPT)

    def peak(is_script: bool, lanes: int, width: int) -> int:
        run = folder / "run"
        own = [str(script), str(width)]
        if not is_script:
            own = ["--data-path=synthetic", "--num-samples=256", mlp(folder, [width] * 13)]
        steps = ["--batch-size=2", f"--global-batch-size={2 * lanes}", "--val-fraction=0"]
        seconds_of(run, *steps, "--max-steps=2", "--save-steps=1", *own)
        found = int(records(run, "timing")[-1]["peak_memory_bytes"])
        shutil.rmtree(run)
        return found

    rows = [["", "1 lane", "8 lanes"]]
    for is_script, label in ((False, "built in"), (True, "from Python")):
        parameters = 12 * (2048**2 - 64**2) + (0 if is_script else (784 + 10) * (2048 - 64))
        more = (peak(is_script, lanes, 2048) - peak(is_script, lanes, 64) for lanes in (1, 8))
        rows.append([label, *(f"{own / parameters:.1f}" for own in more)])
    print_table(rows)


def beside_busy_loops(folder: Path, rounds: int) -> None:
    print(f"busy: recipes/mlp.yaml on {RANKS} ranks, alone and beside {RANKS} busy loops")
    found: dict[int, list[tuple[float, float]]] = {0: [], RANKS: []}
    for number in range(rounds):
        for count, times in found.items():
            run = folder / f"{count}-{number}"
            loops = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(count)]
            try:
                whole = seconds_of(run, f"--ranks={RANKS}", f"--config={ROOT}/recipes/mlp.yaml")
            finally:
                for loop in loops:
                    loop.kill()
                    loop.wait()
            state = json.loads((run / "latest" / "state.json").read_text())
            times.append((whole, state["progress"]["seconds"]))
    rows = [["", "alone", "beside them", "times as long"]]
    for place, label in enumerate(("the whole launch", "training")):
        alone, beside = ([own[place] for own in times] for times in found.values())
        ratio = statistics.median(beside) / statistics.median(alone)
        rows.append([label, spread(alone, ".1f"), spread(beside, ".1f"), f"{ratio:.1f}"])
    print_table(rows)
