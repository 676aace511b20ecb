"""Two hosts in network namespaces, joined by one link."""

import contextlib
import os
import shutil
import subprocess

from cluster import need
from jobs import Job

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
        ip("-n", first, *f"link add wire type veth peer name wire netns {second}".split())
        for name, address in zip(self.names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", "wire")
            ip("-n", name, "link", "set", "lo", "up")
            ip("-n", name, "link", "set", "wire", "up")

    def set_link(self, state):
        ip("-n", self.names[1], "link", "set", "wire", state)

    def start(self, command, env=None):
        launcher = ["ip", "netns", "exec", self.names[0], "mpirun", "--bind-to", "none"]
        launcher += ["--host", ",".join(ADDRESSES), "--prtemca", "plm_ssh_agent", self.agent]
        return Job([*launcher, "--mca", "pml", "ob1", "--mca", "btl", "self,tcp", *command], env)

    def processes(self, number):
        pids = subprocess.run(
            ["ip", "netns", "pids", self.names[number]], capture_output=True, text=True
        )
        return [int(pid) for pid in pids.stdout.split()]


@contextlib.contextmanager
def two_hosts(folder):
    need(shutil.which("ip") and os.geteuid() == 0, "network namespaces need iproute2 and root")
    hosts = Hosts(folder)
    for name in hosts.names:
        added = subprocess.run(["ip", "netns", "add", name], capture_output=True, text=True)
        need(added.returncode == 0, f"no network namespaces here: {added.stderr}")
    try:
        hosts.connect()
        yield hosts
    finally:
        for number, name in enumerate(hosts.names):
            subprocess.run(
                ["kill", "-KILL", *map(str, hosts.processes(number))], capture_output=True
            )
            ip("netns", "delete", name)
