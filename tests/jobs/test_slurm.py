"""The batch scripts on a real Slurm cluster."""

import json
import re
import shutil
import signal
import time

import pytest
from cluster import SCRIPTS, write_sweep
from jobs import ROOT, Fault, plugin, wait_until
from runs import Run, flags
from scripts import Small, check_same, python


def test_two_nodes_preempted_three_times(slurm, sbatch, run, untouched, gate, log):
    job = sbatch("-N", "2", "-n", "3", env=gate.env)
    for count in (1, 2, 3):
        gate.wait_for(log, count)
        if count == 3:
            gate.open()
        slurm.preempt(job)
    assert slurm.outcome(job) == ("COMPLETED", 3), log.read_text()
    assert [stop["reason"] for stop in run.records("stop")] == ["SIGTERM"] * 3 + ["finished"]
    assert log.read_text().count("3 ranks on 2 nodes") == 4
    assert (
        log.read_text().count("Slurm names no end") + log.read_text().count("time limit leaves")
        == 4
    )
    untouched.check(run)


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("train.sbatch", ["-p", "abrupt"]),
        ("train-mpirun.sbatch", ["-p", "abrupt"]),
        ("train-mpirun.sbatch", ["-N", "2"]),
    ],
    ids=["srun without grace", "mpirun without grace", "mpirun on two nodes"],
)
def test_other_preemptions(slurm, sbatch, run, untouched, gate, log, script, options):
    job = sbatch("-n", "2", *options, script=script, env=gate.env, save_steps=2)
    gate.wait_for(log)
    gate.open()
    slurm.preempt(job)
    assert slurm.outcome(job) == ("COMPLETED", 1), log.read_text()
    assert run.records("start")[1]["resumed_from"]
    untouched.check(run)


@pytest.mark.parametrize("target", [[], ["--batch"]], ids=["ranks", "batch shell"])
def test_a_warning_signal_requeues(slurm, sbatch, run, untouched, gate, log, target):
    job = sbatch("-n", "2", "--time", "10", env=gate.env)
    gate.wait_for(log)
    gate.open()
    slurm.run("scancel", "--signal", "USR1", *target, job)
    assert slurm.outcome(job) == ("COMPLETED", 1), log.read_text()
    assert run.records("stop")[0]["reason"] == "SIGUSR1"
    assert 400 < int(re.search(r"leaves this launch (\d+) s", log.read_text())[1]) <= 540
    untouched.check(run)


@pytest.mark.slow
def test_the_real_time_limit(slurm, run, untouched, log, tmp_path):
    run.settings.update(
        data_path="synthetic", val_path=None, num_samples=10**12, epochs=None, log_interval=10_000
    )
    run.settings["val_fraction"] = 0
    limit = tmp_path / "limit.yaml"
    limit.write_text("max-steps: 1e12")
    job = slurm.sbatch(
        "-o",
        log,
        "-n",
        "2",
        "--time",
        "1",
        SCRIPTS / "train.sbatch",
        *run.command(config=limit)[2:],
    )
    stop = wait_until(lambda: run.records("stop"))[0]
    limit.write_text(f"max-steps: {stop['step'] + 100}")
    assert slurm.outcome(job) == ("COMPLETED", 1), log.read_text()
    assert stop["reason"] == "time-limit"
    run.settings["max_steps"] = stop["step"] + 100
    untouched.check(run)


def test_the_jobs_end_time_stops_a_launch_with_no_signal(run):
    run.start(2, epochs=10**9, env={"SLURM_JOB_END_TIME": str(int(time.time()) + 3)}).expect(75)
    assert run.records("stop")[0]["reason"] == "time-limit"


def test_stint_asks_slurm_for_the_end_time_itself(slurm, run):
    output = slurm.run("srun", "--time", "10", f"--mpi={plugin()}", "-n", "2", *run.command())
    assert 400 < int(re.search(r"leaves this launch (\d+) s", output)[1]) <= 540


def test_a_cancelled_job_saves_and_stays_cancelled(slurm, sbatch, run, gate, log):
    job = sbatch("-n", "2", env=gate.env)
    gate.wait_for(log)
    slurm.run("scancel", job)
    assert slurm.outcome(job) == ("CANCELLED", 0)
    assert run.state()["progress"]["step"] == run.records("stop")[0]["step"] > 0


def test_a_rank_that_dies_is_restarted_and_then_requeued_within_the_limit(slurm, sbatch, run, log):
    crash = Fault("part1.h5", "pread", signal=signal.SIGKILL)
    job = sbatch("-n", "2", env=crash.variables(), max_failed_launches=3, restarts=1)
    assert slurm.outcome(job) == ("FAILED", 1), log.read_text()
    assert re.findall("restarting in place|not requeueing|requeueing", log.read_text()) == [
        "restarting in place",
        "requeueing",
        "not requeueing",
    ]
    status = json.loads(slurm.run("stint", "status", "--json", run.path))[0]
    assert (status["state"], status["reason"][:19]) == ("failed", "3 launches in a row")


@pytest.mark.parametrize(
    ("changes", "state", "said"),
    [
        ({}, "COMPLETED", "the run is finished"),
        ({"lr": 1e39, "optimizer": "sgd"}, "FAILED", "exited 4"),
        ({"lr": "fast"}, "FAILED", "not valid"),
        ({"data_path": "/no/such/place"}, "FAILED", "exited 2"),
    ],
    ids=["finished", "diverged", "bad flag", "bad data"],
)
def test_what_is_not_requeued(slurm, sbatch, log, changes, state, said):
    assert slurm.outcome(sbatch("-n", "2", **changes)) == (state, 0), log.read_text()
    assert re.search(f"not requeueing: .*{said}", log.read_text())


def test_the_gpu_example_asks_for_gpus_on_two_nodes(slurm, run, untouched, log):
    """This cluster has none, so the job's own options take their place."""
    script = [
        "-o",
        log,
        "--gres=none",
        "--ntasks-per-node=2",
        "-c1",
        SCRIPTS / "two-nodes-gpu.sbatch",
    ]
    job = slurm.sbatch(*script, *run.command()[2:], cwd=ROOT)
    assert slurm.outcome(job) == ("FAILED", 0)
    assert "--device cuda finds no GPU" in log.read_text()
    job = slurm.sbatch(*script, *run.command(device="cpu")[2:], cwd=ROOT)
    assert slurm.outcome(job) == ("COMPLETED", 0), log.read_text()
    assert "4 ranks on 2 nodes" in log.read_text()
    untouched.check(run)


@pytest.mark.parametrize("script", ["train.sbatch", "sweep.sbatch"])
def test_every_rank_sees_all_gpus_of_its_node(slurm, sbatch, tmp_path, log, script):
    program = tmp_path / "program"
    report = 'echo "sees $CUDA_VISIBLE_DEVICES, bound by $SLURMD_TRES_BIND."'
    program.write_text(f'#!/bin/sh\n[ "$1" = train ] && {report}\n')
    program.chmod(0o755)
    options = ["--nodes=1", "--ntasks=2", "--gpus-per-task=1"]
    # Later versions of Slurm also set this, and srun binds by it.
    for later in ({}, {"SLURM_TRES_PER_TASK": "gres/gpu=1"}):
        job = sbatch(*options, script=script, env={"STINT_PROGRAM": str(program), **later})
        assert slurm.outcome(job) == ("COMPLETED", 0), log.read_text()
    seen = re.findall(r"sees (.*), bound by (.*)\.", log.read_text())
    assert [gpus for gpus, _ in seen[:2]] == ["0,1"] * 2
    assert all(binding.endswith("gpu:none") for _, binding in seen[2:])


def test_the_selftest_on_two_nodes(slurm, tmp_path):
    launcher = ["srun", f"--mpi={plugin()}", "--nodes=2", "--ntasks=3"]
    lines = slurm.run(*launcher, "stint", "selftest", "--run-dir", tmp_path).splitlines()
    assert [line.split()[0] for line in lines] == ["ok"] * 10
    assert "3 ranks on 2 nodes" in lines[0]
    apart = slurm.attempt("srun", "--ntasks=2", "stint", "selftest")
    assert apart.returncode == 2
    assert f"Use `srun --mpi={plugin()}`" in apart.stderr


def test_a_stop_file_is_not_requeued(slurm, sbatch, run, log):
    job = sbatch("-n", "2", epochs=10**9)
    wait_until(run.link)
    (run.path / "STOP").touch()
    assert slurm.outcome(job) == ("FAILED", 0)
    assert "STOP exists" in log.read_text()


def test_ranks_without_slurms_commands(slurm, sbatch, run, untouched, gate, log, tmp_path):
    # As a container's wrapper would, this hides the machine's programs from stint.
    wrapper = tmp_path / "bin" / "stint"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nPATH=/nowhere exec "{shutil.which("stint")}" "$@"\n')
    wrapper.chmod(0o755)
    job = sbatch(
        "-n", "2", "--time", "10", env={**gate.env, "PATH": f"{wrapper.parent}:{slurm.env['PATH']}"}
    )
    gate.wait_for(log)
    gate.open()
    slurm.preempt(job)
    assert slurm.outcome(job) == ("COMPLETED", 1), log.read_text()
    assert run.records("stop")[0]["exit_code"] == 75
    assert log.read_text().count("time limit leaves") == 2
    untouched.check(run)


def test_plain_srun_is_refused_with_the_cure(slurm, run):
    result = slurm.attempt("srun", "-n", "2", *run.command())
    assert result.returncode == 2
    assert result.stderr.count(f"srun --mpi={plugin()}") == 1
    assert not run.path.exists()


def test_srun_with_different_flags_is_refused(slurm, run):
    script = 'exec "$@" --seed "$SLURM_PROCID"'
    result = slurm.attempt(
        "srun", f"--mpi={plugin()}", "-n", "2", "sh", "-c", script, "sh", *run.command()
    )
    assert result.returncode == 2
    assert result.stderr.count("--seed is 0 on rank 0 and 1 on rank 1") == 1


def test_only_the_preempted_task_is_requeued_even_if_it_is_the_last(
    slurm, run, untouched, gate, tmp_path
):
    sweep = write_sweep(tmp_path / "sweep.yaml", run, grid={"lr": [0.01, 0.02]})
    options = ["--array", "0-1", "-n", "2", "--exclusive", "-o", tmp_path / "%a.log"]
    job = slurm.sbatch(
        *options, SCRIPTS / "sweep.sbatch", sweep, "--run-dir", run.path, env=gate.env
    )
    for task in "01":
        gate.wait_for(tmp_path / f"{task}.log")
    assert slurm.show(f"{job}_1", "JobID") == job
    gate.open()
    slurm.preempt(f"{job}_1")
    wait_until(lambda: "finished at" in (tmp_path / "1.log").read_text())
    assert (slurm.show(f"{job}_0", "State"), slurm.show(f"{job}_0", "RestartCnt")) == (
        "RUNNING",
        "0",
    )
    untouched.check(Run(run.path / "lr=0.02", **{**run.settings, "lr": 0.02}))


def test_a_preempted_sweep_equals_its_twins_and_is_ranked(slurm, run, untouched, gate, tmp_path):
    sweep = write_sweep(tmp_path / "sweep.yaml", run, grid={"lr": ["1e-3", 0.01], "seed": [0, 1]})
    submit = ["stint", "submit", "--sweep", sweep, "--run-dir", run.path]
    options = ["--", "-n", "2", "--exclusive"]
    job = slurm.run(*submit, "--throttle", "2", *options, env=gate.env).split()[-1]
    for task in "01":
        gate.wait_for(run.path / "submissions" / "1" / f"task-{task}.log")

    def status():
        return json.loads(slurm.run("stint", "status", "--json", run.path))

    assert sorted((s["job_id"], s["state"]) for s in status()) == [
        (f"{job}_{task}", state) for task, state in enumerate(["running"] * 2 + ["stopped"] * 2)
    ]
    assert slurm.run(*submit, *options) == "Nothing to submit"
    # Queued tasks keep the settings that they were submitted with.
    write_sweep(sweep, run, grid={"seed": [1, 0], "lr": [0.5, 0.01, 0.001]})
    gate.open()
    for task in "01":
        slurm.preempt(f"{job}_{task}")
    assert [slurm.outcome(f"{job}_{task}") for task in range(4)] == [
        ("COMPLETED", n) for n in (1, 1, 0, 0)
    ]

    best = {}
    for lr in (0.001, 0.01):
        for seed in (0, 1):
            member = Run(
                run.path / f"lr={lr},seed={seed}", **{**run.settings, "lr": lr, "seed": seed}
            )
            untouched.check(member)
            best[str(member.path)] = min(epoch["val_loss"] for epoch in member.records("epoch"))
    ranked = status()
    assert [(s["run_dir"], s["best_value"]) for s in ranked] == sorted(
        best.items(), key=lambda item: item[1]
    )
    assert [(s["rank"], s["state"], s["restarts"]) for s in ranked if "0.001" in s["run_dir"]] == [
        (3, "finished", 1),
        (4, "finished", 1),
    ]
    assert all(0 < s["goodput"] < 1 for s in ranked)

    # Submitting the edited sweep queues only its two new runs.
    assert "#SBATCH --array=0,3\n" in slurm.run(*submit, "--dry-run")


@pytest.mark.parametrize("launcher", [[], ["--mpirun"]], ids=["srun", "mpirun"])
def test_submitted_text_stays_text(slurm, run, untouched, shards, tmp_path, launcher):
    folder = tmp_path / "a b'c\"d $HOME `touch x` $(touch x) %j\n#SBATCH -n 99\r;é"
    folder.mkdir()
    data = shutil.copytree(shards / "train", folder / folder.name)
    words = flags(**{**run.settings, "data_path": data.name, "run_dir": "run"})
    options = ["-n", "2", "--comment", folder.name, "--chdir", tmp_path]
    job = slurm.run("stint", "submit", *launcher, *words, "--", *options, cwd=folder).split()[-1]
    assert slurm.outcome(job) == ("COMPLETED", 0)
    run.path = folder / "run"
    untouched.check(run)
    assert not list(tmp_path.rglob("x"))
    kept = run.path / "submissions" / "1"
    assert "finished at step 33" in (kept / "job.log").read_text()
    assert (kept / "job.sbatch").read_text().startswith("#!/bin/bash")
    assert slurm.run("stint", "submit", *words, cwd=folder) == "Nothing to submit"


def test_a_python_sweep_is_preempted_and_runs_the_script_that_was_queued(slurm, gate, tmp_path):
    small = Small(tmp_path)
    text = """
        adam = torch.optim.AdamW(model.parameters(), float(sys.argv[1]))
        stint.train(model, mse, list(data), optimizer=adam, num_workers=1, max_steps=30, **usual)
    """
    script = small.script(text)
    (sweep := tmp_path / "sweep.yaml").write_text("grid:\n  args: ['0.02', wrong]\n")
    submit = ["stint", "submit", "--sweep", sweep, "--run-dir", small.run.path, script]
    job = slurm.run(*submit, "--", "-N", "2", "-n", "2", "--exclusive", env=gate.env).split()[-1]
    script.write_text("raise SystemExit('edited meanwhile')")
    gate.wait_for(small.run.path / "submissions" / "1" / "task-0.log")
    gate.open()
    slurm.preempt(f"{job}_0")
    assert [slurm.outcome(f"{job}_{task}") for task in "01"] == [("COMPLETED", 1), ("FAILED", 0)]
    assert (small.run.path / "submissions/1/task-1.log").read_text().count("Traceback") == 1
    python(small.script(text), 0.02, cwd=small.run.path).expect(0)
    member = Run(*small.run.path.glob("args=0.02*"))
    check_same(member, Run(small.run.path / "run"))
    assert [stop["reason"] for stop in member.records("stop")] == ["SIGTERM", "finished"]


def test_a_python_script_gets_its_arguments(slurm, tmp_path):
    (script := tmp_path / "a $b.py").write_text(
        "import sys; print(sys.argv[1:], __file__); sys.exit(2)"
    )
    words = ["--help", "a b", "$(c)", "--lr=1"]
    job = slurm.run("stint", "submit", "--run-dir", tmp_path / "run", script, *words, "--").split()[
        -1
    ]
    assert slurm.outcome(job) == ("FAILED", 0)
    assert f"{words} {script}" in (tmp_path / "run/submissions/1/job.log").read_text()


def test_submit_refuses_a_run_that_is_queued_and_passes_on_sbatchs_refusal(slurm, run):
    submit = ["stint", "submit", *run.command()[2:], "--"]
    refused = slurm.attempt(*submit, "-p", "nowhere")
    assert refused.returncode == 2
    assert "invalid partition" in refused.stderr
    job = slurm.run(*submit, "--hold").split()[-1]
    again = slurm.attempt(*submit)
    assert again.returncode == 3
    assert f"as job {job}" in again.stderr


def test_a_finished_run_that_is_queued_with_a_higher_limit_is_not_finished(slurm, run):
    run.finish()
    longer = run.command(epochs=9)[2:]
    slurm.run("stint", "submit", *longer, "--", "--hold")
    assert json.loads(slurm.run("stint", "status", "--json", run.path))[0]["state"] == "stopped"
    assert slurm.attempt("stint", "should-requeue", "0", *longer).returncode == 0
