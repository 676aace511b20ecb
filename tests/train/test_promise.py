"""The same bytes on any number of ranks, however the run is interrupted."""

import os
import shutil

import pytest
from chaos import EVERYTHING, KILLS, torment
from cluster import need
from jobs import ROOT, Job, mpirun
from runs import Run


@pytest.fixture
def recipe(tmp_path):
    """The mlp recipe, with dropout on, in 5 lanes."""
    config = ROOT / "recipes" / "mlp.yaml"
    return Run(tmp_path / "run", config=config, global_batch_size=320, threads=1, epochs=2)


@pytest.mark.parametrize("ranks", [1, 2, 3, 4, 6])
def test_every_rank_count_writes_the_same_bytes(recipe, untouched, ranks):
    recipe.finish(ranks)
    assert recipe.records("start")[0]["ranks"] == ranks
    untouched.check(recipe)


@pytest.mark.slow
def test_twenty_kills_on_varying_ranks_change_nothing(recipe, untouched):
    torment(recipe, 20, seed=1, rank_counts=[1, 2, 3, 4, 6], ways=KILLS)
    assert len({start["resumed_from"] for start in recipe.records("start")}) > 5
    untouched.check(recipe)


def test_short_chaos(run, untouched):
    torment(run, 10, seed=2, rank_counts=[1, 2, 3, 4], ways=EVERYTHING)
    untouched.check(run)


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"global_batch_size": 16}, {"no_shuffle": True}, {"drop_last": True}]
)
def test_the_comparison_can_fail(run, untouched, change):
    run.finish(**change)
    assert run.weights() != untouched.twin_of(run).weights()


def test_two_threads_keep_the_promise_and_a_resume_reuses_them(recipe, untouched):
    recipe.settings["threads"] = 2
    recipe.stop_after(20)
    recipe.stop_after(3, 2, threads=None)
    recipe.finish(threads=None)
    assert [start["threads"] for start in recipe.records("start")] == [2, 2, 2]
    untouched.check(recipe)


def test_another_thread_count_is_said_in_one_line_and_training_goes_on(run):
    run.stop_after(5)
    warnings = [line for line in run.finish(threads=2).output.splitlines() if "bit for bit" in line]
    assert len(warnings) == 1
    assert "threads was 1 and is 2" in warnings[0]


def under_limits(command, **files):
    """With control groups of either version that have these files."""
    need(os.geteuid() == 0, "a private mount needs root")
    script = (
        "mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && ln -s . cpu && ln -s . memory"
    )
    script += "".join(
        f" && echo {text} >{name.replace('_', '.', 1)}" for name, text in files.items()
    )
    return Job(["unshare", "--mount", "sh", "-c", script + ' && exec "$@"', "sh", *command])


def test_a_control_groups_quota_limits_the_threads(run):
    command = run.command(threads=None, global_batch_size=4, max_steps=1)
    old = {"cpu_cfs_quota_us": 150_000, "cpu_cfs_period_us": 100_000}
    under_limits(command, cpu_max="150000 100000", **old).expect(0)
    assert run.records("start")[0]["threads"] == 1


def test_with_no_room_for_a_copy_a_save_pauses(run, untouched):
    command = [*mpirun(2), *run.command(save_steps=2, stop_after_steps=15)]
    job = under_limits(command, memory_max=9000, memory_limit_in_bytes=9000).expect(75)
    assert job.output.count("each save pauses training") == 1
    shutil.rmtree(run.path / "checkpoints" / run.link())
    run.finish()
    assert run.records("start")[1]["resumed_from"] == "step-000000014"
    untouched.check(run)


def test_the_mlp_recipe_learns(tmp_path):
    run = Run(tmp_path / "run", config=ROOT / "recipes" / "mlp.yaml", threads=1)
    run.finish(2)
    epochs = run.records("epoch")
    best = max(epochs, key=lambda epoch: epoch["val_accuracy"])
    assert best["val_accuracy"] >= 0.85
    assert run.link("best") == f"step-{best['step']:09}"
    assert [(e["train_examples"], e["val_examples"]) for e in epochs] == [(10_000, 2_000)] * 10
