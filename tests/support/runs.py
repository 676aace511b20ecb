"""A run directory, and the launches that train in it."""

import hashlib
import json
import os
import signal
from pathlib import Path

from jobs import Fault, Job, mpirun

ENDLESS = 10**9
"""More epochs than any test waits for."""
TIMINGS = {"seconds", "samples_per_sec", "tokens_per_sec"}
OPERATIONAL = {
    "bucket_size",
    "save_steps",
    "keep_last",
    "num_workers",
    "hang_timeout",
    "max_failed_launches",
}


def flags(**settings):
    words = []
    for name, value in settings.items():
        if value is not None:
            words += ["--" + name.replace("_", "-")] + ([] if value is True else [str(value)])
    return words


def status(*folders):
    return json.loads(Job(["stint", "status", "--json", *folders]).expect(0).output)


def contents(folder):
    """Every name under the folder, with what would show if it were touched."""
    return {
        str(path.relative_to(folder)): (
            os.readlink(path)
            if path.is_symlink()
            else path.is_dir()
            or (path.stat().st_mtime_ns, hashlib.sha256(path.read_bytes()).digest())
        )
        for path in folder.rglob("*")
    }


def flip_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


class Run:
    def __init__(self, path, **settings):
        self.path = path
        self.settings = settings
        self.storage = None

    def command(self, **changes):
        return ["stint", "train", *flags(**{"run_dir": self.path, **self.settings, **changes})]

    def start(self, ranks=None, fault=None, env=None, **changes):
        """With no `ranks`, stint is started alone, without mpirun."""
        launcher = mpirun(ranks) if ranks else []
        env = (self.storage.variables() if self.storage else {}) | (env or {})
        return Job([*launcher, *(fault.prefix() if fault else []), *self.command(**changes)], env)

    def finish(self, ranks=None, **changes):
        return self.start(ranks, **changes).expect(0)

    def stop_after(self, steps, ranks=None, **changes):
        return self.start(ranks, stop_after_steps=steps, **changes).expect(75)

    def kill_at(self, checkpoint, ranks=None):
        """Kills rank 0 as it starts to write this checkpoint."""
        job = self.start(ranks, Fault(checkpoint, signal=signal.SIGKILL, rank=0 if ranks else None))
        assert job.wait() not in (0, 2, 75), job.output

    def start_endless(self, ranks=None, **changes):
        """Returns once the job has trained."""
        job = self.start(ranks, epochs=ENDLESS, **changes)
        job.wait_for(" samples/s")
        return job

    def finish_soon(self, ranks=None):
        """Ends an endless run in the epoch after next."""
        self.settings["epochs"] = 2 + max([0, *(r["epoch"] for r in self.records("epoch"))])
        return self.finish(ranks)

    def records(self, event=None):
        path = self.path / "metrics.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        # A killed launch may leave zeros where a network file system has lost a write.
        whole = (json.loads(line) for line in lines if "\0" not in line)
        return [record for record in whole if event in (None, record["event"])]

    def progress(self):
        """The step and epoch records, less their timings."""
        return [
            {key: value for key, value in record.items() if key not in TIMINGS}
            for record in self.records()
            if record["event"] in ("step", "epoch")
        ]

    def checkpoints(self):
        return sorted(path.name for path in self.path.glob("checkpoints/*"))

    def link(self, name="latest"):
        path = self.path / name
        return os.path.basename(os.readlink(path)) if path.is_symlink() else None

    def state(self):
        return json.loads((self.path / "latest" / "state.json").read_text())

    def weights(self, link="latest"):
        return hashlib.sha256((self.path / link / "model.safetensors").read_bytes()).hexdigest()


class Untouched:
    """Finished runs that nothing interrupted, made once for each set of settings."""

    def __init__(self, folder):
        self.folder = folder
        self.runs = {}

    def twin_of(self, run):
        settings = {k: v for k, v in run.settings.items() if k not in OPERATIONAL}
        model = settings.get("model")
        # Tests reuse the names of their folders.
        key = repr((sorted(settings.items()), isinstance(model, Path) and model.stat().st_mtime_ns))
        if key not in self.runs:
            twin = Run(self.folder / str(len(list(self.folder.iterdir()))), **settings)
            twin.finish()
            self.runs[key] = twin
        return self.runs[key]

    def check(self, run):
        """The promise: the same weights, metrics and best checkpoint."""
        twin = self.twin_of(run)
        assert run.link() == twin.link()
        assert run.weights() == twin.weights()
        assert run.progress() == twin.progress()
        assert run.link("best") == twin.link("best")
