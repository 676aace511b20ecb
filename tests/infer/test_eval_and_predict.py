"""`stint eval` and `stint predict`, against the training run and PyTorch."""

import csv
import shutil
import signal

import h5py
import numpy as np
import pytest
import torch
from following import weights_of
from inference import datasets, evaluate, predict, start, validation_of
from jobs import ROOT, Fault
from PIL import Image
from runs import Run, contents
from samples import class_files, write_files
from shards import read_all, write_shard
from torch import nn
from torch_models import Mlp
from zoo import export


def outputs_of(model, run, x):
    model.load_state_dict(weights_of(run))
    return model.eval()(torch.as_tensor(x)).detach().numpy()


@pytest.fixture(scope="module")
def trained(tmp_path_factory, small):
    """It overfits, so its best epoch is not its last."""
    run = Run(tmp_path_factory.mktemp("trained") / "run", **{**small, "epochs": 12, "lr": 0.05})
    run.finish(save_interval=2, metrics="accuracy,top5")
    assert run.link("best") != run.link()
    return run


def test_eval_repeats_validation_exactly_for_any_checkpoint(trained):
    before = contents(trained.path)
    epochs = {f"step-{r['step']:09}": validation_of(r) for r in trained.records("epoch")}
    for ranks, wanted, name in [
        (None, None, trained.link("best")),
        (3, "best", trained.link("best")),
        (3, "latest", trained.link()),
        (None, "step-000000022", "step-000000022"),
    ]:
        result = evaluate(ranks, run_dir=trained.path, checkpoint=wanted)
        assert validation_of(result) == epochs[name]
        assert name in result["weights"]
    assert contents(trained.path) == before


@pytest.mark.parametrize(
    "settings",
    [
        {"epochs": 1},
        {"epochs": 1, "memory_budget": "64K", "precision": "bf16"},
    ],
    ids=["in memory", "streamed"],
)
def test_eval_repeats_a_split_with_metrics_that_depend_on_the_batches(tmp_path, settings):
    chess = {"config": ROOT / "recipes" / "chess.yaml", "num_samples": 1500, "threads": 1}
    run = Run(tmp_path / "run", **chess, **settings, batch_size=16, grad_accum=4, save_steps=99)
    assert ("streaming" in run.finish().output) == ("memory_budget" in settings)
    for ranks in (1, 3):
        assert validation_of(evaluate(ranks, run_dir=run.path)) == validation_of(
            run.records("epoch")[0]
        )


def test_eval_on_other_data_and_from_a_file_of_weights(trained, shards, tmp_path):
    x, y = read_all(shards / "train", "x", "y")
    data = write_shard(tmp_path / "test.h5", features=x[y < 2], labels=y[y < 2])
    scores = torch.tensor(outputs_of(Mlp([12, 24, 17, 4], 0.2), trained, x[y < 2]))
    loss = nn.functional.cross_entropy(scores, torch.tensor(y[y < 2])).item()
    file = {"init_weights": trained.path / "latest/model.safetensors"}
    for weights in ({"run_dir": trained.path / "latest"}, file):
        result = evaluate(data_path=data, model_config=shards / "model.yaml", **weights)
        assert result["val_examples"] == len(scores)
        assert result["val_loss"] == pytest.approx(loss, rel=1e-5)


def test_predict_equals_pytorch_in_input_order_and_needs_no_targets(trained, shards, tmp_path):
    (x,) = read_all(shards / "train", "x")
    for number, part in enumerate(np.split(x, [90, 97])):
        write_shard(tmp_path / "new" / f"{number}.h5", unlabelled=part)
    wanted = outputs_of(Mlp([12, 24, 17, 4], 0.2), trained, x)
    run = {"run_dir": trained.path, "checkpoint": "latest"}
    file = {"init_weights": trained.path / "latest/model.safetensors", "batch_size": 4}
    file |= {"model_config": shards / "model.yaml", "threads": 1}
    results = []
    for ranks, settings in [(1, run), (3, {**run, "memory_budget": "4K"}), (2, file)]:
        output = tmp_path / f"{ranks}.h5"
        start("predict", ranks, data_path=tmp_path / "new", output=output, **settings).expect(0)
        assert list(datasets(output)) == ["outputs"]
        results.append(datasets(output)["outputs"])
    np.testing.assert_allclose(results[0], wanted, rtol=1e-5, atol=1e-5)
    assert all(np.array_equal(result, results[0]) for result in results)


def test_predict_appears_whole_and_resumes_after_a_stop_and_a_kill(trained, shards, tmp_path):
    settings = {"run_dir": trained.path, "data_path": shards / "train", "save_time": "1ms"}
    start("predict", output=tmp_path / "whole.h5", **settings).expect(0)
    settings["output"] = output = tmp_path / "out" / "cut.h5"
    start("predict", 2, stop_after_steps=2, **settings).expect(75)
    killed = start("predict", fault=Fault("rows-done", "rename", signal.SIGKILL), **settings)
    assert killed.wait() == -signal.SIGKILL
    assert "going on from sample 64" in killed.output
    assert not output.exists()
    assert "going on from sample" in start("predict", 3, **settings).expect(0).output
    assert output.read_bytes() == (tmp_path / "whole.h5").read_bytes()

    before = contents(output.parent)
    assert list(before) == ["cut.h5"]
    start("predict", **settings).expect(0)
    start("predict", checkpoint="latest", **settings).expect_error(2, "exists", "another -o")
    assert contents(output.parent) == before


def test_a_draft_of_other_weights_is_not_mixed_in(trained, shards, tmp_path):
    settings = {"run_dir": trained.path, "data_path": shards / "train", "output": tmp_path / "p.h5"}
    start("predict", stop_after_steps=2, **settings).expect(75)
    assert "starting again" in start("predict", checkpoint="latest", **settings).expect(0).output
    wanted = outputs_of(Mlp([12, 24, 17, 4], 0.2), trained, *read_all(shards / "train", "x"))
    np.testing.assert_allclose(datasets(tmp_path / "p.h5")["outputs"], wanted, 1e-5, 1e-5)


@pytest.mark.filterwarnings("ignore")
def test_a_draft_of_another_eval_model_is_not_mixed_in(shards, tmp_path):
    x = torch.zeros(2, 12)
    plain = export(nn.Sequential(nn.Linear(12, 4)), (x,), tmp_path / "plain.pt2")
    soft = export(nn.Sequential(nn.Linear(12, 4), nn.Softmax(1)), (x,), tmp_path / "soft.pt2")
    run = Run(tmp_path / "run", data_path=shards / "train", model=plain, epochs=1, batch_size=4)
    run.finish()
    settings = {"run_dir": run.path, "output": tmp_path / "p.h5"}
    start("predict", eval_model=plain, stop_after_steps=1, **settings).expect(75)
    assert "starting again" in start("predict", eval_model=soft, **settings).expect(0).output
    np.testing.assert_allclose(datasets(tmp_path / "p.h5")["outputs"].sum(1), 1, 1e-5)


def test_a_file_that_appears_meanwhile_is_not_overwritten(trained, tmp_path):
    data = write_shard(tmp_path / "x.h5", x=np.zeros((3, 12), np.float32))
    settings = {"run_dir": trained.path, "data_path": data, "output": tmp_path / "p.h5"}
    job = start("predict", fault=Fault("draft.h5", "rename", signal.SIGSTOP, times=1), **settings)
    job.wait_for(lambda: job.process.status() == "stopped")
    settings["output"].write_text("mine")
    job.process.resume()
    job.expect_error(2, "has appeared meanwhile")
    assert settings["output"].read_text() == "mine"


def test_only_the_runs_own_split_is_evaluated(run, shards, tmp_path):
    run.finish(val_path=None, epochs=1)
    for change in ({"split_seed": 7}, {"val_fraction": 0.5}, {"split_by": "shard"}):
        start("eval", run_dir=run.path, **change).expect_error(2, "rows that it trained on")
    moved = shutil.copytree(shards / "train", tmp_path / "moved")
    result = evaluate(run_dir=run.path, data_path=moved, val_fraction=0.2)
    assert validation_of(result) == validation_of(run.records("epoch")[0])
    (moved / "part1.h5").unlink()
    start("eval", run_dir=run.path, data_path=moved, val_fraction=0.2).expect_error(2, "part1.h5")


@pytest.mark.filterwarnings("ignore")
def test_outputs_that_use_the_targets_get_the_real_ones_or_are_left_out(tmp_path):
    class Residuals(nn.Linear):
        def forward(self, x, y):
            guess = super().forward(x)
            return {"loss": (guess - y).square().mean(), "out": guess, "error": guess - y}

    x, y = torch.randn(9, 3), 300 + torch.randn(9, 2)
    model = Residuals(3, 2)
    data = write_shard(tmp_path / "data.h5", x=x, y=y)
    run = Run(tmp_path / "run", data_path=data, loss="model", lr=0, epochs=1)
    run.finish(model=export(model, (x, y), tmp_path / "net.pt2"))
    result = predict(tmp_path / "p.h5", run_dir=run.path, data_path=data)
    np.testing.assert_allclose(result["error"], model(x, y)["error"].detach(), 1e-6)
    bare = write_shard(tmp_path / "bare.h5", x=x)
    assert list(predict(tmp_path / "q.h5", run_dir=run.path, data_path=bare)) == ["outputs"]


def test_a_table_of_predictions_from_the_best_run_of_a_sweep(tmp_path):
    files = {name.replace("cat", 'cat, "tabby"'): data for name, data in class_files(30).items()}
    data = write_files(tmp_path / "data", files)
    runs = [Run(tmp_path / "sweep" / f"lr={lr}", data_path=data, lr=lr) for lr in (0, 1e-3, 1e-9)]
    for run in runs:
        run.finish(epochs=2, batch_size=8)
    settings = {"run_dir": tmp_path / "sweep", "data_path": data}
    start("predict", 2, output=tmp_path / "p.csv", **settings).expect(0)
    with (tmp_path / "p.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    scores = torch.tensor(predict(tmp_path / "p.h5", **settings)["outputs"])
    names = ["Zebra", 'cat, "tabby"', "dog"]
    assert [row["name"] for row in rows] == [str(data / name) for name in files]
    assert [row["class"] for row in rows] == [names[best] for best in scores.argmax(1)]
    chances = [[float(row[f"probability_{name}"]) for name in names] for row in rows]
    np.testing.assert_allclose(chances, scores.softmax(1), 1e-5)
    origin = (str(runs[1].path), int(runs[1].link("best")[5:]))
    assert {(row["run"], int(row["step"])) for row in rows} == {origin}
    with h5py.File(tmp_path / "p.h5") as file:
        assert (file.attrs["run"].decode(), file.attrs["step"]) == origin
    start("predict", output=tmp_path / "p.npy", **settings).expect_error(2, ".csv")


def test_images_keep_their_runs_classes_and_are_named(tmp_path):
    for shade, name in enumerate(["ant", "bee", "cat"]):
        for number in range(6):
            (tmp_path / "train" / name).mkdir(parents=True, exist_ok=True)
            colour = tuple(250 * (channel == shade) for channel in range(3))
            Image.new("RGB", (5 + number, 6), colour).save(tmp_path / f"train/{name}/{number}.png")
    data = {"data_path": tmp_path / "train", "transforms": "resize:4x4,flip", "val_fraction": 0}
    run = Run(tmp_path / "run", batch_size=3, threads=1, **data)
    run.finish()
    start("eval", run_dir=run.path).expect_error(2, "no validation data", "--data-path")
    loose = shutil.copytree(tmp_path / "train" / "cat", tmp_path / "test" / "cat")
    assert evaluate(run_dir=run.path, data_path=tmp_path / "test")["val_accuracy"] == 1

    loose = loose.rename(tmp_path / "test" / "dog")
    start("eval", run_dir=run.path, data_path=loose.parent).expect_error(
        2, "'dog'", "did not train on"
    )
    (loose / "2.png").write_bytes((loose / "2.png").read_bytes()[:50])
    settings = {"run_dir": run.path, "data_path": loose, "output": tmp_path / "p.h5"}
    start("predict", **settings).expect_error(2, "2.png", "--max-bad-images")
    start("predict", max_bad_images=1, **settings).expect(0)
    result = datasets(tmp_path / "p.h5")
    assert [name[-5:] for name in result["names"]] == [b"%d.png" % n for n in range(6)]
    assert list(np.isnan(result["outputs"]).all(1)) == [n == 2 for n in range(6)]
    assert set(result["class_names"][np.delete(result["outputs"], 2, 0).argmax(1)]) == {b"cat"}


@pytest.mark.filterwarnings("ignore")
def test_an_exported_model_with_its_own_loss_predicts_from_the_runs_copy(shards, tmp_path):
    class Own(nn.Linear):
        def forward(self, x, y):
            logits = super().forward(x)
            loss = nn.functional.cross_entropy(logits, y)
            return {"loss": loss, "logits": logits, "choice": logits.argmax(1)}

    x, y = map(torch.tensor, read_all(shards / "train", "x", "y"))
    model = Own(12, 4)
    file = export(model, (x, y), tmp_path / "own.pt2")
    run = Run(tmp_path / "run", data_path=shards / "train", model=file, loss="model", epochs=1)
    run.finish()
    file.write_text("overwritten")
    model.load_state_dict(weights_of(run))
    bare = write_shard(tmp_path / "bare.h5", x=x.numpy())
    for name, data in {"all.h5": bare, "split.h5": None}.items():
        start("predict", run_dir=run.path, data_path=data, output=tmp_path / name).expect(0)
        result = datasets(tmp_path / name)
        rows = result.get("rows", np.arange(len(x)))
        assert len(rows) == (211 if data else 42)
        wanted = model(x[rows], y[rows])
        np.testing.assert_allclose(result["outputs"], wanted["logits"].detach(), 1e-5, 1e-5)
        assert np.array_equal(result["choice"], wanted["choice"])


def test_a_checkpoint_of_the_first_release_predicts(tmp_path):
    old = shutil.copytree(ROOT / "tests/checkpoint/format-1", tmp_path / "old", symlinks=True)
    settings = {"run_dir": old / "run", "data_path": old / "data.h5"}
    start("predict", output=tmp_path / "p.h5", **settings).expect(0)
    with h5py.File(old / "data.h5") as file:
        hits = datasets(tmp_path / "p.h5")["outputs"].argmax(1) == file["y"][:]
    assert evaluate(**settings)["val_accuracy"] == pytest.approx(hits.mean())


def test_mistakes_are_named(trained, tmp_path):
    start("eval").expect_error(2, "--run-dir or --init-weights")
    start("eval", run_dir=tmp_path).expect_error(2, "--run-dir", "holds no checkpoint")
    start("eval", run_dir=trained.path, checkpoint="step-000000005").expect_error(2, "Try best, ")
    start("eval", run_dir=trained.path, num_samples=3).expect_error(2, "needs --data-path")
    start("eval", run_dir=trained.path, dry_run=True).expect_error(2, "no --dry-run")
    start("eval", run_dir=trained.path, time_limit="1ms").expect(75)
    start("predict", run_dir=trained.path, output=f"{tmp_path}/new/").expect_error(2, "a folder")
    start("predict", 2, run_dir=trained.path).expect_error(2, "-o FILE")
    wide = write_shard(tmp_path / "wide.h5", x=np.zeros((3, 13), np.float32))
    job = start("predict", run_dir=trained.path, data_path=wide, output=tmp_path / "p.h5")
    job.expect_error(2, "(24, 12)", "(24, 13)")
    assert "3 samples of float32 (13" in job.output
    start("eval", run_dir=trained.path, data_path=wide).expect_error(2, "targets", "only x (3, 13)")
    assert [path.name for path in tmp_path.iterdir()] == ["wide.h5"]
