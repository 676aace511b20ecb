"""What differs from site to site, and a site's bad days, on a real Slurm cluster."""

import json
import os
import pty
import re
import shlex
import shutil
import signal
import subprocess

import psutil
import pytest
from cluster import write_sweep
from jobs import PATIENCE, Job, is_open_mpi, send, wait_until
from runs import Run


@pytest.fixture
def wrap(slurm, tmp_path):
    """Puts shell text in front of one of Slurm's commands, which it has as `$real`."""

    def make(name, text):
        (folder := tmp_path / "site").mkdir(exist_ok=True)
        real = shutil.which(name)
        (folder / name).write_text(f'#!/bin/bash\nreal={real}\n{text}\nexec $real "$@"\n')
        (folder / name).chmod(0o755)
        return {"PATH": f"{folder}:{slurm.env['PATH']}"}

    return make


def reasons(slurm, run):
    return [own["reason"] for own in json.loads(slurm.run("stint", "status", "--json", run.path))]


def submit(run, *words):
    return ["stint", "submit", *run.command()[2:], *words]


def test_a_killed_rank_trains_again_in_the_same_job(slurm, sbatch, run, untouched, gate, log):
    job = sbatch("-N", "2", "-n", "2", env=gate.env, save_steps=2)
    gate.wait_for(log)
    gate.open()
    everything = psutil.process_iter(["name", "cmdline"])
    ranks = [
        own
        for own in everything
        if own.info["name"] == "stint" and str(run.path) in (own.info["cmdline"] or [])
    ]
    send(ranks[-1], signal.SIGKILL)
    assert slurm.outcome(job) == ("COMPLETED", 0), log.read_text()
    assert "restarting in place: a rank died or hung" in log.read_text()
    assert [start["job_id"] for start in run.records("start")] == [job, job]
    untouched.check(run)


def test_srun_itself_fails_once(slurm, sbatch, run, untouched, log, wrap, tmp_path):
    refused = f'[[ $1 != --mpi=list ]] && mkdir {tmp_path}/once && set -- --nodes=9 "$@"'
    job = sbatch("-n", "2", env=wrap("srun", refused))
    assert slurm.outcome(job) == ("COMPLETED", 0), log.read_text()
    assert "restarting in place: the ranks did not start" in log.read_text()
    untouched.check(run)


def test_a_job_is_requeued_while_it_is_signalled_and_filtered(slurm, sbatch, log, wrap):
    env = wrap("squeue", '$real "$@" | sed s/RUNNING/SIGNALING/; exit')
    job = sbatch(env=env | {"SQUEUE_PARTITION": "high"}, stop_after_steps=20)
    assert slurm.outcome(job) == ("COMPLETED", 1), log.read_text()


def test_a_job_is_requeued_when_the_controller_is_back(slurm, sbatch, run, untouched, log, wrap):
    os.mkfifo(gate := log.with_name("fifo"))
    env = wrap("squeue", f"[[ $* == *State* ]] && mkdir {gate}.met && read -r _ <{gate}")
    job = sbatch(env=env, stop_after_steps=20)
    with gate.open("w") as opened, slurm.controller_down():
        print(file=opened, flush=True)
        wait_until(lambda: "Unable to contact slurm controller" in log.read_text())
    assert slurm.outcome(job) == ("COMPLETED", 1), log.read_text()
    untouched.check(run)


@pytest.mark.parametrize(
    "text",
    [
        'echo "Welcome. Maintenance in"; echo "3 days"; $real "$@"; echo "Quota: 7"; exit',
        '$real "$@" >/dev/null; echo "Socket timed out" >&2; exit 1',
    ],
    ids=["banner", "timeout"],
)
def test_the_job_is_found_whatever_sbatch_prints(slurm, run, wrap, text):
    job = slurm.run(*submit(run, "--", "--hold"), env=wrap("sbatch", text)).split()[-1]
    assert slurm.run("squeue", "-h", "-o", "%i") == job
    assert (run.path / "submissions" / "1" / "job.sbatch").exists()


def test_a_queue_that_cannot_be_seen_gets_no_duplicate(slurm, run, wrap):
    job = slurm.run(*submit(run, "--", "--hold")).split()[-1]
    filtered = slurm.attempt(*submit(run), env={"SQUEUE_STATES": "RUNNING"})
    assert (filtered.returncode, f"as job {job}" in filtered.stderr) == (3, True)
    failing = slurm.attempt(*submit(run), env=wrap("squeue", "exit 1"))
    assert (failing.returncode, "squeue fails" in failing.stderr) == (1, True)
    assert slurm.run("squeue", "-h", "-o", "%i") == job


def test_a_job_that_an_arrays_task_submits_requeues_only_itself(slurm, run, untouched, log):
    command = shlex.join(submit(run, "--stop-after-steps", "20"))
    parent = slurm.sbatch("-o", log, "--array=0", "-n", "3", "--wrap", command)
    assert slurm.outcome(f"{parent}_0") == ("COMPLETED", 0), log.read_text()
    job = re.search(r"job (\d+)$", log.read_text(), re.M)[1]
    assert slurm.outcome(job) == ("COMPLETED", 1)
    assert [(own["job_id"], own["ranks"]) for own in run.records("start")] == [(job, 1)] * 2
    untouched.check(run)


@pytest.mark.parametrize(
    ("listing", "for_open_mpi", "for_mpich"),
    [
        (
            "\tnone\n\tpmi2\n\tpmix\nspecific pmix plugin versions available: pmix_v4",
            "pmix",
            "pmi2",
        ),
        ("srun: cray_shasta\nsrun: pmi2\nsrun: none", "mpirun", "pmi2"),
        ("srun: none\nsrun: pmix_v3", "pmix_v3", "mpirun"),
    ],
)
def test_the_plugin_that_is_chosen(listing, for_open_mpi, for_mpich):
    chosen = Job(["stint", "choose-mpi", listing]).expect(0).output.strip()
    assert chosen == (for_open_mpi if is_open_mpi() else for_mpich)


def test_a_site_with_no_plugin_for_this_mpi(slurm, run, untouched, wrap):
    env = wrap(
        "srun", "[[ $1 == --mpi=list ]] && echo none && exit; [[ $1 == --mpi=pmi* ]] && exit 1"
    )
    refused = slurm.attempt(*submit(run, "--mpi", "pmix"), env=env)
    assert (refused.returncode, "has none, and no pmix" in refused.stderr) == (2, True)
    job = slurm.run(*submit(run, "--", "-n", "2"), env=env).split()[-1]
    assert slurm.outcome(job) == ("COMPLETED", 0)
    assert run.records("start")[0]["ranks"] == 2
    untouched.check(run)


@pytest.mark.parametrize("options", [["--exclusive"], ["--gpus=2", "--cpus-per-gpu=2"]])
def test_the_ranks_get_all_cores_of_the_job(slurm, sbatch, log, wrap, options):
    env = wrap("stint", '[[ $1 == train ]] && echo "has $SLURM_CPUS_ON_NODE cores"')
    assert slurm.outcome(sbatch("-N1", "-n2", *options, env=env)) == ("COMPLETED", 0)
    assert re.findall(r"has (\d+) cores", log.read_text()) == ["4", "4"]


def test_a_requeued_job_asks_for_the_gpus_that_it_began_on(slurm, sbatch, run, gate, log):
    job = sbatch("--gres=gpu:1", env=gate.env)
    gate.wait_for(log)
    gate.open()
    node = slurm.show(job, "NodeList")
    wanted = "gpu:other:1" if node == "n2" else "gpu:first:1"
    blocker = slurm.sbatch(
        "-p", "high", "--exclusive", "-w", node, "-o", "/dev/null", "--wrap", "sleep infinity"
    )
    wait_until(
        lambda: slurm.show(job, "State") == "PENDING" and wanted in slurm.show(job, "tres-per-node")
    )
    assert reasons(slurm, run) == ["queued"]
    slurm.run("scancel", blocker)
    # A Slurm that requeues by itself may first start it on the other type.
    is_new = not slurm.run("sinfo", "--version").split()[-1].startswith(("22", "23"))
    assert slurm.outcome(job) == ("COMPLETED", 1 + is_new), log.read_text()
    assert (slurm.show(job, "NodeList"), len(run.records("start"))) == (node, 2)


def test_a_task_that_is_cancelled_before_it_starts(slurm, run, tmp_path):
    sweep = write_sweep(tmp_path / "sweep.yaml", run, grid={"lr": [0.01, 0.02]})
    command = ["stint", "submit", "--sweep", sweep, "--run-dir", run.path, "--"]
    job = slurm.run(*command, "--hold").split()[-1]
    slurm.run("scancel", f"{job}_1")
    assert reasons(slurm, run) == ["queued", "its job was cancelled or failed before it started"]
    again = slurm.run(*command).split()[-1]
    wait_until(lambda: slurm.show(f"{again}_1", "State") == "COMPLETED")
    assert Run(run.path / "lr=0.02").records("stop")[0]["reason"] == "finished"


def test_training_in_the_shell_of_an_interactive_job(slurm, run, untouched):
    terminal, its_end = pty.openpty()
    shell = subprocess.Popen(
        ["srun", "--ntasks=2", "--pty", "bash", "--norc"],
        env=slurm.env,
        stdin=its_end,
        stdout=its_end,
        stderr=its_end,
        start_new_session=True,
    )
    alone, ranks = (shlex.join(run.command(**own)) for own in ({"epochs": 1}, {"ranks": 2}))
    log = run.path.with_name("shell.log")
    os.write(terminal, f"{alone} &>{log} &&\n{ranks} &>{log} </dev/null; exit\n".encode())
    assert shell.wait(PATIENCE) == 0, log.read_text()
    os.close(terminal)
    os.close(its_end)
    assert [start["ranks"] for start in run.records("start")] == [1, 2]
    untouched.check(run)
