"""A real, throw-away Slurm cluster of two virtual nodes."""

import contextlib
import json
import os
import random
import shutil
import socket
import subprocess
from pathlib import Path

import psutil
import pytest
from jobs import ROOT, Fault, is_running, wait_until

SCRIPT = Path(__file__).parent / "mini-slurm"
SCRIPTS = ROOT / "slurm"


def need(condition, reason):
    """Skips the test, unless the machine is meant to have everything."""
    if not condition:
        (pytest.fail if os.environ.get("STINT_NO_SKIPS") else pytest.skip)(reason)


def free_ports(count):
    """The first of some ports in a row, below those that the kernel hands out."""
    while True:
        first = random.SystemRandom().randrange(10_000, 30_000)
        try:
            for port in range(first, first + count):
                socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return first


class Cluster:
    def __init__(self, folder):
        search = f"{os.environ['PATH']}:/usr/sbin"
        daemons = all(shutil.which(name, path=search) for name in ("slurmctld", "slurmd", "munged"))
        need(daemons, "Slurm is not installed (Debian: slurmctld slurmd slurm-client libpmix-dev)")
        need(os.geteuid() == 0, "starting Slurm needs root")
        loopback = socket.gethostbyname(socket.gethostname()) == "127.0.0.1"
        need(
            loopback, "the test cluster listens on the host name's address, which is not 127.0.0.1"
        )
        self.folder = folder
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith("SLURM")},
            "SLURM_CONF": str(folder / "slurm.conf"),
            "MINI_SLURM_NODES": "2",
            "MINI_SLURM_PORT": str(free_ports(3)),
            "MINI_SLURM_GRACE": "30",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,sm,tcp",
            "OMPI_MCA_btl_tcp_if_include": "lo",
            "OMPI_MCA_btl_sm_backing_directory": str(folder),
        }
        with (folder / "start.log").open("w") as log:
            started = subprocess.run(
                [SCRIPT, "start", folder], env=self.env, stdout=log, stderr=log
            )
        assert started.returncode == 0, (folder / "start.log").read_text()

    def stop(self):
        self.run(SCRIPT, "stop", self.folder)

    def attempt(self, *words, env=None, cwd=None):
        return subprocess.run(
            [str(word) for word in words],
            env={**self.env, **(env or {})},
            cwd=cwd or self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def run(self, *words, **options):
        result = self.attempt(*words, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def sbatch(self, *words, **options):
        return self.run("sbatch", "--parsable", *words, **options)

    def show(self, job, field):
        """A field of squeue's --Format, for a job or an array's task, also after its end."""
        return self.run("squeue", "-h", "-r", "-t", "all", "-j", job, "-O", f"{field}:40")

    def wait_until_empty(self):
        wait_until(lambda: not self.run("squeue", "-h"), "the queue to empty")

    def outcome(self, job):
        """Its state and how often it was requeued, once all jobs are over."""
        self.wait_until_empty()
        return self.show(job, "State"), int(self.show(job, "RestartCnt"))

    def preempt(self, job):
        """Has a job of the higher partition take this job's nodes."""
        nodes = self.show(job, "NodeList")
        self.sbatch("-p", "high", "--exclusive", "-w", nodes, "-o", "/dev/null", "--wrap", "true")

    @contextlib.contextmanager
    def controller_down(self):
        controller = psutil.Process(int((self.folder / "slurmctld.pid").read_text()))
        controller.terminate()
        wait_until(lambda: not is_running(controller))
        try:
            yield
        finally:
            self.run("/usr/sbin/slurmctld", "-f", self.env["SLURM_CONF"])

    def clear(self):
        self.run("scancel", "--me")
        self.wait_until_empty()


class Gate:
    """Holds each launch in mid-run until a signal comes, for as long as it is shut."""

    def __init__(self, folder):
        self.file = folder / "gate"
        self.file.touch()
        self.env = Fault(
            "metrics.jsonl", "write", pause=True, first=8, times=1, while_exists=self.file
        ).variables()

    def open(self):
        self.file.unlink()

    @staticmethod
    def wait_for(log, count=1):
        wait_until(
            lambda: log.exists() and log.read_text().count("paused by the test") >= count, log
        )


def write_sweep(path, run, **parts):
    base = {name: str(value) for name, value in run.settings.items() if name != "lr"}
    path.write_text(json.dumps({"base": base, **parts}))
    return path
