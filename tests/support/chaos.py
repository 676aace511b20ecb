"""Interrupts a run at seeded random moments, in many ways."""

import collections
import errno
import random
import signal
import time

from hosts import two_hosts
from jobs import Fault, is_running, send, wait_until
from runs import ENDLESS

KILLS = ["kill all", "kill one rank"]
EVERYTHING = [*KILLS, "kill mpirun", "TERM to mpirun", "USR1 to mpirun", "TERM to one rank"]
SIGNALS = {"kill": signal.SIGKILL, "TERM": signal.SIGTERM, "USR1": signal.SIGUSR1}
TRAINING = " samples/s"


class Tormentor:
    """Each way makes a launch, interrupts it, and waits for its end."""

    def __init__(self, run, seed, rank_counts):
        self.run, self.chance, self.rank_counts = run, random.Random(seed), rank_counts
        self.jobs = []

    def flags(self, **more):
        return more | {
            "epochs": ENDLESS,
            "save_steps": self.chance.choice([1, 1, 3, 17, None]),
            "num_workers": self.chance.choice([0, 1]),
            "max_failed_launches": 999,
        }

    def start(self, least_ranks=1, **more):
        ranks = max(least_ranks, self.chance.choice(self.rank_counts))
        self.jobs.append(self.run.start(ranks, **self.flags(**more)))
        return self.jobs[-1]

    def reach(self, job, mark=TRAINING):
        job.wait_for(mark)
        self.linger(0.15)
        return job

    def linger(self, longest):
        time.sleep(self.chance.uniform(0, longest))  # The random moment, not a wait for anything.

    def short_timeout(self):
        return "12s" if "script_path" in self.run.settings else "5s"

    def signal(self, how):
        job = self.reach(self.start(), self.chance.choice(["libraries and MPI", *[TRAINING] * 3]))
        ranks = job.ranks()
        if how == "kill all" or not ranks:
            job.kill()
        else:
            target = job.process if "mpirun" in how else self.chance.choice(ranks)
            send(target, SIGNALS[how.split()[0]])
            job.wait()

    def freeze_one_rank(self):
        job = self.reach(self.start(least_ranks=2, hang_timeout=self.short_timeout()))
        send(self.chance.choice(job.ranks()), signal.SIGSTOP)
        job.expect(75)

    def freeze_and_thaw_under_a_successor(self):
        job = self.reach(self.start())
        ranks = job.ranks()
        for rank in ranks:
            send(rank, signal.SIGSTOP)
        successor = self.reach(self.start())
        for rank in ranks:
            send(rank, signal.SIGCONT)
        job.expect(3)
        successor.kill()

    def outage(self, ends):
        switch = self.run.path.with_name("outage")
        calls = "create,write,fsync,rename,symlink,mkdir,remove,open,pread,stat,list,readlink"
        error = self.chance.choice([errno.EIO, errno.ESTALE])
        fault = Fault(f"{self.run.path}/", calls, error=error, while_exists=switch)
        job = self.reach(self.start(fault=fault))
        switch.touch()
        self.linger(0.5)
        if ends:
            switch.unlink()
            before = self.run.link()
            job.wait_for(lambda: self.run.link() != before)
        job.kill()
        switch.unlink(missing_ok=True)

    def cut_the_link(self):
        with two_hosts(self.run.path.parent) as hosts:
            command = self.run.command(**self.flags(hang_timeout=self.short_timeout()))
            self.jobs.append(job := hosts.start(command, self.run.storage.variables()))
            ranks = self.reach(job).ranks()
            hosts.set_link("down")
            wait_until(lambda: not any(map(is_running, ranks)), "the watchdogs")
            assert "waiting for another rank" in job.output
            job.kill()

    def interrupt(self, how):
        ways = {
            "freeze one rank": self.freeze_one_rank,
            "freeze all, and thaw under a successor": self.freeze_and_thaw_under_a_successor,
            "storage fails, and comes back before a kill": lambda: self.outage(ends=True),
            "storage fails, and a kill follows": lambda: self.outage(ends=False),
            "cut the link": self.cut_the_link,
        }
        ways.get(how, lambda: self.signal(how))()
        assert "damaged" not in self.jobs[-1].output


def torment(run, count, seed, rank_counts, ways):
    """Interrupts the run `count` times and then finishes it. Returns what was done, counted."""
    tormentor = Tormentor(run, seed, rank_counts)
    done = collections.Counter(chosen := tormentor.chance.choices(ways, k=count))
    for how in chosen:
        tormentor.interrupt(how)
    # Ranks that outlive their mpirun train on, and could pass the limit that is about to be set.
    wait_until(lambda: not any(job.processes() for job in tormentor.jobs), "the last orphans")
    run.finish_soon(tormentor.chance.choice(rank_counts))
    assert not (run.path / "set-aside").exists()
    return done
