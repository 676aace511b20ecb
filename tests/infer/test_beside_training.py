"""Commands that read a run while it trains, and prunes what they read."""

import signal

import pytest
from jobs import Fault, Job, send
from runs import flags


@pytest.mark.parametrize(
    ("command", "moment"),
    [
        ("eval", Fault("manifest.json", "open")),
        ("predict", Fault("part1.h5", "pread")),
        ("train", Fault("model.safetensors", "pread")),
    ],
)
def test_the_checkpoint_is_pruned_meanwhile(run, tmp_path, command, moment):
    run.settings |= {"val_path": None, "val_fraction": 0, "keep_last": 1}
    trainer = run.start_endless()
    trainer.wait_for(run.link)
    reading = flags(run_dir=run.path, data_path=run.settings["data_path"])
    words = {
        "eval": reading,
        "predict": [*reading, "--output", tmp_path / "out.h5"],
        "train": run.command(
            run_dir=tmp_path / "branch", resume=run.path, epochs=10**9, stop_after_steps=1
        )[2:],
    }
    moment.signal, moment.times = signal.SIGSTOP, 1
    reader = Job([*moment.prefix(), "stint", command, *words[command]])
    reader.wait_for(lambda: reader.process.status() == "stopped")
    seen = {*run.checkpoints()}
    trainer.wait_for(lambda: not seen & {*run.checkpoints()})
    send(reader.process, signal.SIGCONT)
    assert "damaged" not in reader.expect(75 if command == "train" else 0).output
