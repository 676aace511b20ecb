"""A real, throw-away Slurm cluster of two virtual nodes."""

import os
import random
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from jobs import wait_until

SCRIPT = Path(__file__).parent / "mini-slurm"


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
            "OMPI_MCA_mpi_yield_when_idle": "1",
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

    def clear(self):
        self.run("scancel", "--me")
        self.wait_until_empty()
