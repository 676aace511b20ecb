"""`stint compare`."""

import shutil

import pytest
from jobs import Job
from shards import write_classes


@pytest.fixture
def compare(run, untouched):
    twin = untouched.twin_of(run)
    return lambda code: Job(["stint", "compare", twin.path, run.path]).expect(code).output


def test_an_interrupted_run_is_the_same_once_it_has_caught_up(run, compare):
    run.kill_at("step-000000022", 2)
    assert "different steps, 33 and 11\nThey agree up to step" in compare(1)
    run.finish(log_interval=7)
    assert "The runs are the same" in compare(0)
    assert len(compare(0).splitlines()) == 1


def test_the_step_at_which_a_setting_changed(run, compare):
    run.stop_after(17)
    run.finish(lr=0.02, allow_change="lr")
    assert compare(1).splitlines() == [
        "The runs differ at step 18: lr is 0.01 and 0.02",
        "They agree up to step 17",
        "setting: lr is 0.01 and 0.02",
    ]


def test_other_data_and_threads_are_named(run, compare, tmp_path):
    write_classes(tmp_path / "other", [100, 37, 74], seed=5)
    run.finish(data_path=tmp_path / "other", threads=2)
    assert "differ at step 1: " in (said := compare(1))
    assert "part0.h5" in said
    assert "threads is 1 and 2" in said


def test_weights_tell_where_there_are_no_records(run, compare, tmp_path):
    run.finish(seed=1)
    (run.path / "metrics.jsonl").unlink()
    assert "the weights differ in " in compare(1)
    shutil.rmtree(run.path / "checkpoints")
    assert "no run directory that has a whole checkpoint" in compare(2)
