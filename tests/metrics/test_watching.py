"""What a run shows while it trains: TensorBoard, the progress bar, and where its time goes."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys

import pytest
from jobs import Fault, Job, mpirun
from runs import ENDLESS, Run
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator


def scalars(folder):
    loader = event_accumulator.EventAccumulator(str(folder)).Reload()
    tags = loader.Tags()["scalars"]
    return {tag: [(event.step, event.value) for event in loader.Scalars(tag)] for tag in tags}


def expected(run, event, field):
    return [(r["step"], pytest.approx(r[field], rel=1e-6)) for r in run.records(event)]


def test_logged_to_150_and_resumed_from_100_each_step_stands_once(run):
    run.settings |= {"epochs": None, "max_steps": 170, "num_samples": 211, "save_steps": 50}
    run.settings |= {"batch_size": 1, "global_batch_size": 1, "save_time": "1h"}
    run.kill_at("step-000000150")
    assert run.link() == "step-000000100"
    folder = run.path / "tensorboard"
    watching = plugin_event_accumulator.EventAccumulator(str(folder), {"tensors": 0}).Reload()
    assert len(watching.Tensors("training_loss")) >= 150
    for path in (run.path / "metrics.jsonl", *folder.iterdir()):
        with path.open("ab") as file:
            file.write(b'{"event":"st')

    # Short of where it was, so that later steps cannot hide the stale ones.
    run.stop_after(20, 2)
    assert [e.step for e in watching.Reload().Tensors("training_loss")] == list(range(1, 121))
    run.finish()
    assert [e.step for e in watching.Reload().Tensors("training_loss")] == list(range(1, 171))
    times = [event.wall_time for event in watching.Tensors("training_loss")]
    assert times == sorted(times)
    shown = scalars(folder)
    assert shown["training_loss"] == expected(run, "step", "loss")
    assert shown["learning_rate"] == expected(run, "step", "lr")
    assert shown["validation_loss"] == expected(run, "epoch", "val_loss")
    assert shown["validation_accuracy"] == expected(run, "epoch", "val_accuracy")


def test_runs_that_share_a_log_dir_keep_their_files_and_a_full_one_is_survived(tmp_path, small):
    runs = [Run(tmp_path / name, log_dir=tmp_path / "logs", **small) for name in "ab"]
    runs[0].finish()
    job = runs[1].start(fault=Fault("logs/", "write"), stop_after_steps=3).expect(75)
    assert job.output.count("TensorBoard gets no more") == 1
    runs[1].finish()
    assert sum(path.stat().st_size > 0 for path in (tmp_path / "logs").iterdir()) == 2
    assert not (runs[0].path / "tensorboard").exists()


def on_a_terminal(command, **variables):
    """Returns what it wrote there. Ctrl-C comes once it has shown its speed thrice."""
    screen, device = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
    process = subprocess.Popen(command, stdout=device, stderr=device, env=environment)
    os.close(device)
    text = ""
    try:
        while len(re.findall(r"\d samples/s", text)) < 3:
            text += os.read(screen, 4096).decode()
        # A shell that a background job started cannot trap SIGINT, and mpirun does not pass it on.
        process.send_signal(signal.SIGINT if command[0] == "stint" else signal.SIGUSR1)
        while "stopped at step" not in text:
            text += os.read(screen, 4096).decode()
        assert process.wait() == 75
    finally:
        process.kill()
        os.close(screen)
    return text


@pytest.fixture
def long_epoch(tmp_path):
    settings = {"data_path": "synthetic", "num_samples": 10**7, "threads": 1, "log_interval": 20}
    return Run(tmp_path / "run", epochs=1, global_batch_size=128, **settings)


@pytest.mark.parametrize("how", ["alone", "--ranks", "mpirun"])
def test_a_terminal_gets_a_bar(long_epoch, how):
    command = long_epoch.command(ranks=2 if how == "--ranks" else None)
    colour = how != "alone"
    command = mpirun(2) + command if how == "mpirun" else command
    text = on_a_terminal(command, NO_COLOR="" if colour else "1")
    assert re.search(
        r"\r\[.*\] +\d+%  .* left  epoch 1  step \d+  loss [\d.]+  \d+ samples/s", text
    )
    assert ("\033[32m" in text) == colour
    assert "rank 0: step 20" not in text


def test_no_bar_where_it_would_do_harm(long_epoch, tmp_path):
    """mpirun gives each rank a terminal, even when its own output goes to a pipe."""
    piped = f"trap 'kill -USR1 $!' USR1; {shlex.join(mpirun(2) + long_epoch.command())} > >(cat) &"
    for text in (
        on_a_terminal(["bash", "-c", piped + " wait $!; wait $!"]),
        on_a_terminal(long_epoch.command(), TERM="dumb"),
        on_a_terminal(long_epoch.command(no_progress=True)),
    ):
        assert "\033" not in text
        assert "rank 0: step" in text


def test_a_log_has_no_control_characters_and_says_where_the_time_went(tmp_path, small):
    run = Run(tmp_path / "a\033[2Jb", **small)
    output = run.finish(2, env={"TERM": "xterm"}).output
    assert not re.search(r"[\x00-\x09\x0b-\x1f]", output)
    assert all(re.match(r"\d{4}-\d\d-\d\d \d\d:", line) for line in output.splitlines())
    shares = re.findall(r"time: data (\d+)%, compute (\d+)%.*; peak memory [\d.]+ MiB", output)
    assert len(shares) == 3
    for timing in run.records("timing"):
        assert all(timing[f"{part}_seconds"] > 0 for part in ("data", "compute", "exchange"))
        assert timing["peak_memory_bytes"] > 50e6


def test_a_slow_rank_is_named(tmp_path):
    """Rank 1 is denied the vector units."""
    (tmp_path / "model.yaml").write_text("hidden: [2048, 2048]\n")
    settings = {
        "data_path": "synthetic",
        "num_samples": 4096,
        "model_config": tmp_path / "model.yaml",
    }
    run = Run(tmp_path / "run", batch_size=256, threads=1, epochs=ENDLESS, **settings)
    slow = ["-n", "1", "env", "ONEDNN_MAX_CPU_ISA=SSE41", *run.command()]
    Job([*mpirun(1), *run.command(), ":", *slow]).wait_for(" is slow")
    assert {timing.get("slow_rank") for timing in run.records("timing")} <= {None, 1}
    assert run.records("timing")[-1]["slow_rank"] == 1


def test_tensorboard_keeps_its_history_when_the_records_are_deleted(run):
    run.stop_after(10)
    (run.path / "metrics.jsonl").unlink()
    run.stop_after(5)
    run.finish()
    assert [step for step, _ in scalars(run.path / "tensorboard")["training_loss"]] == [
        *range(1, 34)
    ]


def test_a_long_history_is_added_to(run):
    run.settings |= {"epochs": None, "max_steps": 50, "save_steps": 10, "save_time": "1h"}
    run.kill_at("step-000000030")
    path, first = run.path / "metrics.jsonl", run.records("step")[0]
    filler = json.dumps({"event": "note", "step": 1, "text": "x" * 999}) + "\n"
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join([*lines[:9], filler * 5000, *lines[9:]]))
    run.finish()
    assert run.records("step")[0] == first
    assert scalars(run.path / "tensorboard")["training_loss"] == expected(run, "step", "loss")
    assert [step["step"] for step in run.records("step")] == [*range(1, 51)]
    assert all(file.stat().st_size for file in (run.path / "tensorboard").iterdir())


def test_peak_memory_is_not_that_of_the_process_that_started_it(run):
    large = "import os, sys; held = b'x' * 2**30; os.execvp(sys.argv[1], sys.argv[1:])"
    Job([sys.executable, "-c", large, *run.command(epochs=1)]).expect(0)
    assert 2**25 < run.records("timing")[0]["peak_memory_bytes"] < 2**29
