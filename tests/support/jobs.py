"""Starts real stint processes, watches them, and makes them fail."""

import collections
import contextlib
import errno
import functools
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
PATIENCE = int(os.environ.get("STINT_PATIENCE", "120"))
"""Seconds after which a wait is a failure. No test depends on being faster."""

_jobs = []


def wait_until(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return result


@functools.cache
def is_open_mpi():
    return (
        "HYDRA"
        not in subprocess.run(["mpirun", "--version"], capture_output=True, text=True).stdout
    )


def plugin():
    """Of Slurm, for this MPI."""
    return "pmix" if is_open_mpi() else "pmi2"


def mpirun(ranks):
    return ["mpirun", *["--oversubscribe"] * is_open_mpi(), "--bind-to", "none", "-n", str(ranks)]


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def send(process, number):
    with contextlib.suppress(psutil.NoSuchProcess):
        process.send_signal(number)


def preloading(name):
    library = Path(shutil.which("stint")).parents[1] / "tests" / f"lib{name}.so"
    assert library.exists()
    return {"LD_PRELOAD": str(library)}


def wrong_library(name):
    """The variables under which wrong_libraries.cpp spoils this one."""
    return {**preloading("wrong_libraries"), "WRONG_LIBRARY": name}


@dataclass
class Fault:
    """What fault_shim.cpp does to the file operations whose path contains `path`."""

    path: str
    operations: str = "create,write,fsync,rename,symlink,mkdir,remove"
    signal: int = 0
    """Raised before the operation. Without it, the operation hangs or fails with `error`."""
    hang: bool = False
    pause: bool = False
    """Says "paused by the test", and goes on once a signal has come."""
    error: int = errno.ENOSPC
    first: int = 1
    times: int = 1_000_000
    rank: int | None = None
    while_exists: Path | None = None

    def variables(self):
        settings = {
            "PATH": self.path,
            "OPERATIONS": self.operations,
            "ACTION": next((a for a in ("signal", "hang", "pause") if getattr(self, a)), "error"),
            "NUMBER": int(self.signal or self.error),
            "FIRST": self.first,
            "TIMES": self.times,
            "RANK": "" if self.rank is None else self.rank,
            "WHILE": self.while_exists or "",
        }
        return preloading("fault_shim") | {f"FAULT_{k}": str(v) for k, v in settings.items()}

    def prefix(self):
        return ["env", *(f"{name}={value}" for name, value in self.variables().items())]


class Storage:
    """Under `roots`, fault_profiles.cpp plays a network file system, which fails at `rate`."""

    NAMES = ("beegfs", "nfs", "lustre")

    def __init__(self, name, *roots, rate=0.02, seed=0):
        self.log = Path(roots[0]).with_name("storage.log")
        self.log.touch()
        settings = {"PROFILE": name, "ROOTS": ":".join(map(str, roots)), "RATE": rate}
        self.settings = {f"FAULT_{k}": str(v) for k, v in (settings | {"LOG": self.log}).items()}
        self.seeds = itertools.count(1000 * seed)

    def variables(self):
        """For one launch."""
        return preloading("fault_shim") | self.settings | {"FAULT_SEED": str(next(self.seeds))}

    def played(self):
        """How often each rule has made a call fail."""
        return collections.Counter(self.log.read_text().splitlines())


class Job:
    """A command in a process group of its own, with its output in a file."""

    def __init__(self, command, env=None, cwd=None):
        # Killed MPI jobs leave files behind, so each job gets a folder for them.
        self.scratch = Path(tempfile.mkdtemp(prefix="stint-job-"))
        environment = {
            **os.environ,
            "TMPDIR": str(self.scratch),
            "OMPI_MCA_btl_sm_backing_directory": str(self.scratch),
            # It saves 0.4 s at every start, and only a fast network needs these events.
            "UCX_MEM_EVENTS": "no",
            **(env or {}),
        }
        with (self.scratch / "output").open("wb") as output:
            self.process = psutil.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                cwd=cwd,
                start_new_session=True,
            )
        self.family = {self.process}
        _jobs.append(self)

    @property
    def output(self):
        return (self.scratch / "output").read_text(errors="replace")

    @property
    def errors(self):
        return [line for line in self.output.splitlines() if " ERROR rank " in line]

    def processes(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            self.family.update(self.process.children(recursive=True))
        return [process for process in self.family if is_running(process)]

    def ranks(self):
        """The stint processes that have started, in the order of their ranks."""
        found = {}
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                is_script = "stint.script" in process.cmdline()
                is_worker = is_script and process.parent().cmdline() == process.cmdline()
                if process.name() == "stint" or (is_script and not is_worker):
                    own = process.environ()
                    found[int(own.get("OMPI_COMM_WORLD_RANK", own.get("PMI_RANK", 0)))] = process
        return [found[rank] for rank in sorted(found)]

    def wait_for(self, condition):
        """Waits for a function to return something true, or for a text in the output."""

        def holds():
            ended = self.process.poll() is not None
            result = condition in self.output if isinstance(condition, str) else condition()
            assert result or not ended, f"it ended before {condition!r}:\n{self.output[-3000:]}"
            return result

        return wait_until(holds, repr(condition))

    def wait(self):
        wait_until(lambda: self.process.poll() is not None, f"the end of {self.process.args}")
        return self.process.returncode

    def expect(self, code):
        assert self.wait() == code, self.output[-3000:]
        return self

    def expect_error(self, code, *texts):
        """One message, which holds all the texts."""
        self.expect(code)
        assert len(self.errors) == 1, self.output[-3000:]
        message = self.output[self.output.index(self.errors[0]) :]
        for text in texts:
            assert str(text) in message
        return self

    def kill(self):
        # Frozen first, or mpirun could start a rank after the list was made.
        send(self.process, signal.SIGSTOP)
        processes = self.processes()
        for process in processes:
            send(process, signal.SIGKILL)
        self.wait()
        wait_until(lambda: not any(map(is_running, processes)), "the ranks to die")


def end_all_jobs():
    while _jobs:
        job = _jobs.pop()
        job.kill()
        shutil.rmtree(job.scratch, ignore_errors=True)
