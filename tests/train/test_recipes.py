"""The five recipes, scaled down: each keeps the promise, and has none of the usual mistakes."""

import csv
import signal

import pytest
from jobs import ROOT, Fault, Job
from runs import Run
from safetensors.torch import load_file

SMALL = {"num_samples": 330, "batch_size": 8, "global_batch_size": 40, "threads": 1, "epochs": 2}
TRANSFORMER = {
    "model": "board_transformer",
    "model_config": ROOT / "recipes" / "models" / "board_transformer.yaml",
}
CASES = {
    "mlp": {"data_path": "synthetic"},
    "mixed-precision": {"val_fraction": 0.2},
    "mixed-precision fp16": {"val_fraction": 0, "precision": "fp16", "loss": "mse", "lr": 0.003},
    "resnet50": {
        "num_samples": 40,
        "num_classes": 10,
        "batch_size": 3,
        "global_batch_size": 9,
        "lr": 0.001,
        "transforms": "resize:40x40,random-crop:33x33,flip,color-jitter:.2:.2:.2:.1",
        "keep_last": 1,
    },
    "time-budget": {"max_run_time": "1h"},
    "chess": {"clip_grad_norm": 1},
    "chess bf16": {"precision": "bf16"},
    "chess transformer": TRANSFORMER,
}


def recipe(tmp_path, name, **settings):
    config = ROOT / "recipes" / f"{name.split()[0]}.yaml"
    return Run(tmp_path / "run", config=config, log_interval=1, **{**SMALL, **settings})


@pytest.mark.parametrize("name", CASES)
def test_killed_and_resized_gives_the_same_bytes(tmp_path, untouched, name):
    run = recipe(tmp_path, name, **CASES[name])
    if name == "resnet50":
        tar = run.settings["data_path"] = tmp_path / "fashion.tar"
        Job(["python", ROOT / "examples" / "fashion_tar.py", tar, "--images", 40]).expect(0)
    run.start(2, Fault("step-000000006", "rename", signal=signal.SIGKILL), save_steps=3).wait()
    assert 3 <= run.state()["progress"]["step"] < 6
    if "fp16" in name:
        assert run.state()["loss_scale"]["value"] < 65536
    run.finish(3)
    untouched.check(run)
    assert not run.records("step")[-1].get("skipped")


def test_gradients_are_exchanged_once_per_step_however_many_lanes(tmp_path):
    """Open MPI counts the bytes that rank 0 sends to rank 1."""

    def sent(accumulation):
        run = recipe(tmp_path / str(accumulation), "mixed-precision", global_batch_size=None)
        counts = tmp_path / f"counts-{accumulation}"
        monitoring = {"pml": "ob1,monitoring", "pml_monitoring_enable": "1"}
        monitoring |= {"pml_monitoring_enable_output": "3", "pml_monitoring_filename": str(counts)}
        env = {f"OMPI_MCA_{key}": value for key, value in monitoring.items()}
        run.finish(2, env=env, grad_accum=accumulation, max_steps=4, val_fraction=0)
        lines = counts.with_suffix(".0.prof").read_text().splitlines()
        return sum(int(line.split()[3]) for line in lines if line.startswith("E\t"))

    one_step = 4 * (784 * 512 + 512 * 256)
    assert 4 * one_step < sent(4) < 1.01 * sent(1) < 5 * one_step


def test_mixed_precision_keeps_every_second_epoch(tmp_path):
    run = recipe(tmp_path, "mixed-precision", val_fraction=0, epochs=5, keep_last=1)
    run.finish()
    assert run.checkpoints() == [f"step-{9 * epoch:09}" for epoch in (2, 4, 5)]


def test_a_time_budget_counts_all_launches_and_leaves_a_history(tmp_path, untouched):
    run = recipe(tmp_path, "time-budget", epochs=None, max_run_time="1s")
    run.stop_after(20, 2)
    run.finish(3)
    assert run.records("start")[1]["training_seconds"] > 0
    assert run.records("stop")[-1]["detail"] in ("max-run-time", "epochs")
    with (run.path / "latest" / "history.csv").open() as file:
        history = list(csv.DictReader(file))
    epochs = [record for record in run.records("epoch") if not record.get("partial")]
    for line, record in zip(history, epochs, strict=True):
        assert record["val_examples"] == 66
        for name in ("epoch", "train_loss", "val_loss", "seconds"):
            assert float(line[name]) == pytest.approx(record[name], rel=1e-5)
    run.settings.update(max_run_time="1h", epochs=10**6, max_steps=run.records("stop")[-1]["step"])
    assert untouched.twin_of(run).weights() == run.weights()


def test_chess_resumes_in_validation_with_every_ranks_meters(tmp_path, untouched):
    run = recipe(tmp_path, "chess", num_samples=700)
    run.start(3, Fault("-val-000003", "rename", signal=signal.SIGKILL)).wait()
    assert run.link().endswith("-val-000002")
    assert (run.state()["val_meter"]["samples"], run.state()["val_meter"]["batches"]) == (80, 10)
    elsewhere = Run(tmp_path / "elsewhere", **run.settings)
    elsewhere.finish(2, load_dir=run.path)
    twin = untouched.twin_of(run)
    assert elsewhere.weights() == twin.weights()
    assert elsewhere.progress()[0] == twin.progress()[14]
    assert 0 < twin.records("epoch")[0]["val_rank_top5"] <= 1
    assert load_file(twin.path / "latest" / "model.safetensors")[
        "blocks.0.bn1.num_batches_tracked"
    ] == len(twin.records("step"))


def test_chess_reshuffles_in_each_epoch(tmp_path):
    run = recipe(tmp_path, "chess", lr=0, **TRANSFORMER)
    run.finish()
    losses = [step["loss"] for step in run.records("step")]
    assert len(set(losses)) == len(losses) == 14
