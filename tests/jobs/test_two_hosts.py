"""Two hosts in network namespaces, joined by one link."""

import os
import shutil
import signal
import subprocess

import psutil
import pytest
from cluster import need
from jobs import Job, is_running, wait_until
from runs import ENDLESS

ADDRESSES = ["10.213.0.1", "10.213.0.2"]


def ip(*words):
    subprocess.run(["ip", *words], check=True)


class Hosts:
    def __init__(self, folder):
        self.names = [f"stint-{os.getpid()}-{number}" for number in (1, 2)]
        # Stands in for ssh: mpirun calls it with a host and a command.
        self.agent = folder / "agent"
        self.agent.write_text(
            f"#!/bin/sh\nshift\nexec ip netns exec {self.names[1]} unshare --uts "
            'sh -c "hostname second; $*"\n'
        )
        self.agent.chmod(0o755)

    def connect(self):
        first, second = self.names
        ip(
            "-n",
            first,
            "link",
            "add",
            "wire",
            "type",
            "veth",
            "peer",
            "name",
            "wire",
            "netns",
            second,
        )
        for name, address in zip(self.names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", "wire")
            ip("-n", name, "link", "set", "lo", "up")
            ip("-n", name, "link", "set", "wire", "up")

    def set_link(self, state):
        ip("-n", self.names[1], "link", "set", "wire", state)

    def start(self, command):
        launcher = ["ip", "netns", "exec", self.names[0], "mpirun", "--bind-to", "none"]
        launcher += ["--host", ",".join(ADDRESSES), "--prtemca", "plm_ssh_agent", self.agent]
        return Job([*launcher, "--mca", "pml", "ob1", "--mca", "btl", "self,tcp", *command])

    def processes(self, number):
        pids = subprocess.run(
            ["ip", "netns", "pids", self.names[number]], capture_output=True, text=True
        )
        return [int(pid) for pid in pids.stdout.split()]


@pytest.fixture
def hosts(tmp_path):
    need(shutil.which("ip") and os.geteuid() == 0, "network namespaces need iproute2 and root")
    hosts = Hosts(tmp_path)
    for name in hosts.names:
        added = subprocess.run(["ip", "netns", "add", name], capture_output=True, text=True)
        need(added.returncode == 0, f"no network namespaces here: {added.stderr}")
    hosts.connect()
    yield hosts
    for number, name in enumerate(hosts.names):
        subprocess.run(["kill", "-KILL", *map(str, hosts.processes(number))], capture_output=True)
        ip("netns", "delete", name)


def test_a_cut_link_ends_the_job_and_the_restart_is_the_same(hosts, run, untouched):
    job = hosts.start(run.command(epochs=ENDLESS, hang_timeout="6s"))
    job.wait_for("2 ranks on 2 nodes")
    job.wait_for(run.link)
    everything = map(psutil.Process, hosts.processes(0) + hosts.processes(1))
    ranks = [process for process in everything if process.name() == "stint"]
    assert len(ranks) == 2
    hosts.set_link("down")
    wait_until(lambda: not any(map(is_running, ranks)), "the watchdogs")
    assert "waiting for another rank" in job.wait_for(lambda: job.errors)[0]
    job.expect(-signal.SIGKILL)  # mpirun itself would wait for the other host.

    hosts.set_link("up")
    run.settings["epochs"] = run.state()["train_sampler"]["epoch"] + 3
    hosts.start(run.command()).expect(0)
    untouched.check(run)
