"""What `stint submit` does without a cluster."""

import re

import pytest
import torch
from jobs import ROOT, Job
from runs import Run, flags
from zoo import export


def submit(run, *words, **changes):
    return Job(["stint", "submit", *run.command(dry_run=True, **changes)[2:], *words])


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
    texts = [
        (ROOT / "slurm" / f"{name}.sbatch").read_text()
        for name in ("train", "train-mpirun", "sweep")
    ]
    assert len({text[text.index("# A program of your own") :] for text in texts}) == 1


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


@pytest.mark.filterwarnings("ignore")
def test_a_sweep_over_model_files_goes_on_in_another_folder(tmp_path, shards):
    (here := tmp_path / "here").mkdir()
    export(torch.nn.Linear(12, 4), (torch.zeros(2, 12),), here / "net.pt2")
    (here / "sweep.yaml").write_text("base: {run-dir: runs}\ngrid: {model: [net.pt2]}")

    def launch(folder, **changes):
        words = flags(sweep=folder / "sweep.yaml", data_path=shards / "train", **changes)
        return Job(["stint", "train", *words], {"SLURM_ARRAY_TASK_ID": "0"})

    launch(here, stop_after_steps=2).expect(75)
    launch(there := here.rename(tmp_path / "there")).expect(0)
    (folder,) = (there / "runs").iterdir()
    assert [start["step"] for start in Run(folder).records("start")] == [0, 2]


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


def test_a_range_of_nodes_in_the_users_own_script_is_noticed(run, tmp_path):
    (tmp_path / "own").write_text('#!/bin/bash\n#SBATCH --nodes 1-2\nsrun stint train "$@"\n')
    submit(run, "--script", tmp_path / "own", global_batch_size=None).expect_error(2, "--nodes 1-2")
