"""A job on two hosts that lose their link."""

import signal

import psutil
import pytest
from hosts import two_hosts
from jobs import is_running, wait_until
from runs import ENDLESS


@pytest.fixture
def hosts(tmp_path):
    with two_hosts(tmp_path) as both:
        yield both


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
