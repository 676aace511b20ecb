"""What `stint submit`, `status`, `should-requeue` and `--ranks` do without a cluster."""

import json
import os
import re
import signal

import pytest
from jobs import ROOT, Fault, Job, is_running, mpirun, send, wait_until
from runs import ENDLESS, Run, contents, flip_byte


def submit(run, *words, **changes):
    return Job(["stint", "submit", *run.command(dry_run=True, **changes)[2:], *words])


def status(*folders):
    return json.loads(Job(["stint", "status", "--json", *folders]).expect(0).output)


def should_requeue(run, code, **changes):
    return Job(["stint", "should-requeue", code, *run.command(**changes)[2:]]).wait() == 0


@pytest.mark.parametrize(
    ("words", "name"), [([], "train.sbatch"), (["--mpirun"], "train-mpirun.sbatch")]
)
def test_the_submitted_script_is_the_shipped_one(run, words, name):
    script = submit(run, *words).expect(0).output
    header, body = (ROOT / "slurm" / name).read_text().split("append\n")
    assert script.startswith(header)
    assert script.endswith(body)
    assert not run.path.exists()


def test_the_shipped_scripts_share_their_logic():
    for first, last in [
        ("# An array's last", "export SLURM_JOB_END_TIME"),
        ("launcher=$!", 'exit "$code"'),
    ]:
        names = ("train", "train-mpirun", "sweep")
        texts = [(ROOT / "slurm" / f"{name}.sbatch").read_text() for name in names]
        assert len({text[text.index(first) : text.index(last)] for text in texts}) == 1


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--data-path", "/no/such/place"], "no such file"),
        (["--num-classes", "2"], "classes go from 0 to 1"),
        (["--trottle", "2"], "Did you mean --throttle?"),
        (["--throttle", "2"], "needs --sweep"),
        (["--gpus", "2"], "--ntasks"),
        (["--", "--array=0-3"], "leave --array out"),
        *[
            (["--", *nodes], "--global-batch-size")
            for nodes in (["-N2-4"], ["-N", "1-2"], ["--nodes=2-8"])
        ],
    ],
)
def test_submit_checks_first(run, words, said):
    submit(run, *words, global_batch_size=None).expect_error(2, said)


def test_a_range_of_nodes_is_fine_with_a_global_batch(run):
    assert "-N 2-4" in submit(run, "--", "-N", "2-4").expect(0).output


def test_submit_finds_a_change_that_the_resume_would_refuse(run):
    run.stop_after(2)
    submit(run, lr=1).expect_error(2, "lr was 0.01")


def names_of(run, tmp_path, text):
    (tmp_path / "sweep.yaml").write_text(text)
    job = submit(run, "--sweep", tmp_path / "sweep.yaml", lr=None, model_config=None).expect(0)
    return re.findall(r"^# Task \d+: (.*)", job.output, re.M)


def test_a_runs_folder_depends_on_its_overrides_alone(run, tmp_path):
    grid = names_of(run, tmp_path, "grid: {lr: [1e-3, 0.1], weight_decay: 0}")
    assert grid == ["lr=0.001,weight-decay=0.0", "lr=0.1,weight-decay=0.0"]
    assert names_of(run, tmp_path, "runs: [{weight-decay: 0.0, lr: '0.10'}, {}]") == [
        grid[1],
        "base",
    ]
    maps = names_of(run, tmp_path, "grid: {model-config: [{hidden: [1, 2]}, {hidden: [12]}]}")
    assert len(set(maps)) == 2
    assert all(re.fullmatch(r"[\w=.,-]+", name) for name in maps)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("gird: {seed: [1]}", "unknown key 'gird'"),
        ("base: {seed: 1}", "one of `grid` and `runs`"),
        ("grid: {seed: []}", "no values for seed"),
        ("grid: {sead: [1]}", "Did you mean 'seed'?"),
        ("grid: {seed: [1, x]}", "seed must be a whole number"),
        ("grid: {eps: [1e-3, 0.001]}", "eps=0.001 is there twice"),
        ("grid: {lr: [1, 2]}", "--lr cannot be given too"),
        ("runs: [{seed: 1}, {num-samples: 999}]", "num-samples=999: --num-samples is 999"),
        ("runs: [3]", "maps of settings"),
        ("runs: [{save-dir: x}]", "cannot set run-dir"),
        ("base: missing.yaml\nruns: [{}]", "missing.yaml"),
        (f"grid: {{seed: {list(range(200))}, split-seed: {list(range(200))}}}", "over 10000 runs"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_sweep_is_refused(run, tmp_path, text, said):
    (tmp_path / "sweep.yaml").write_text(text)
    submit(run, "--sweep", tmp_path / "sweep.yaml").expect_error(2, said)


def test_a_task_outside_the_sweep_is_refused(tmp_path):
    run = Run(tmp_path / "run", sweep=ROOT / "examples" / "sweep.yaml")
    run.start(env={"SLURM_ARRAY_TASK_ID": "4"}).expect_error(2, "--array=0-3")


def test_status_follows_a_run_through_its_states(run):
    def brief():
        (row,) = status(run.path)
        return row["state"], row["step"], row["epoch"], row["restarts"]

    run.stop_after(14, 2)
    before = contents(run.path)
    assert brief() == ("stopped", 14, 1, 0)
    assert contents(run.path) == before
    run.finish()
    assert brief() == ("finished", 33, 3, 1)
    lines = Job(["stint", "status", run.path]).expect(0).output.splitlines()
    assert lines[1].split()[1:7] == [str(run.path), "finished", "33", "3", "100%", "val_loss"]
    job = run.start_endless()
    assert brief()[0] == "running"
    job.kill()
    assert brief() == (
        "stopped",
        run.state()["progress"]["step"],
        run.state()["train_sampler"]["epoch"],
        2,
    )
    for checkpoint in (run.path / "checkpoints").iterdir():
        flip_byte(checkpoint / "state.json")
    assert brief()[0] == "failed"


def test_status_of_a_diverged_run_and_of_no_run(run, tmp_path):
    Job(["stint", "status", tmp_path]).expect_error(2, "not a run directory")
    run.start(optimizer="sgd", lr=1e39).expect(4)
    assert [(row["state"], row["reason"][:17]) for row in status(tmp_path)] == [
        ("failed", "training diverged")
    ]


def test_goodput_counts_the_time_of_a_launch_that_hung(run):
    run.start(fault=Fault("optimizer-00000", "fsync", hang=True), hang_timeout="3s").expect(75)
    run.finish()
    first, second = run.records("start")
    hung = second["predecessor"]["time"] - first["allocated_since"]
    assert hung > 2
    allocated = hung + run.records("stop")[0]["time"] - second["allocated_since"]
    assert status(run.path)[0]["goodput"] == pytest.approx(
        run.state()["progress"]["seconds"] / allocated
    )


def test_exit_0_alone_is_not_taken_for_finished(run):
    assert should_requeue(run, 0)
    run.stop_after(11)
    assert should_requeue(run, 0)
    run.finish(epochs=1)  # The limit was lowered onto the checkpoint.
    assert not should_requeue(run, 0, epochs=1)


def test_exit_1_is_requeued_only_if_the_launch_crashed(run):
    run.start(fault=Fault("draft", signal=signal.SIGKILL)).wait()
    assert should_requeue(run, 1)
    run.stop_after(1)
    assert not should_requeue(run, 1)


def test_launches_that_die_before_they_start_are_counted_too(run):
    assert [should_requeue(run, 139, max_failed_launches=3) for _ in range(4)] == [
        True,
        True,
        False,
        True,
    ]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ranks_turns_a_signal_to_its_group_into_a_clean_stop(run, untouched, number):
    job = Job([*run.command(epochs=ENDLESS), "--ranks", "3"])
    job.wait_for(" samples/s")
    os.killpg(job.process.pid, number)
    assert job.expect(75).output.splitlines()[-1].endswith("Run the same command again to go on")
    assert (run.records("start")[0]["ranks"], run.records("stop")[0]["reason"]) == (3, number.name)
    run.settings["epochs"] = run.state()["train_sampler"]["epoch"] + 2
    run.finish(gpus=2)
    untouched.check(run)


def test_ranks_holds_a_signal_until_a_rank_can_take_it(run):
    job = Job([*run.command(epochs=ENDLESS), "--ranks", "2"])
    job.wait_for(job.process.children)
    send(job.process, signal.SIGINT)
    job.expect(75)


def test_ranks_do_not_outlive_a_killed_parent(run):
    job = Job([*run.command(epochs=ENDLESS), "--ranks", "2"])
    job.wait_for(" samples/s")
    family = job.processes()
    send(job.process, signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, family)))


def test_ranks_must_agree_with_the_launcher(run):
    Job([*mpirun(2), *run.command(), "--ranks", "3"]).expect_error(2, "--ranks is 3")


def test_a_range_of_nodes_in_the_users_own_script_is_noticed(run, tmp_path):
    (tmp_path / "own").write_text('#!/bin/bash\n#SBATCH --nodes 1-2\nsrun stint train "$@"\n')
    submit(run, "--script", tmp_path / "own", global_batch_size=None).expect_error(2, "--nodes 1-2")
