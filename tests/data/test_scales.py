"""Bytes that are pictures are divided by 255 wherever they are, and flags nowhere."""

import numpy as np
import pytest
import torch
from inference import evaluate, predict, start
from one_step import run_on
from samples import class_files, write_files
from shards import write_shard
from torch import nn
from torch.nn import functional as fn
from zoo import export

pytestmark = pytest.mark.filterwarnings("ignore")
PIXELS = np.random.default_rng(0).integers(256, size=(16, 1, 6, 7), dtype=np.uint8)
LIT = PIXELS > 99


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    model = nn.PReLU(init=1)
    return export(model, (torch.zeros(2, 1, 6, 7),), tmp_path_factory.mktemp("same") / "net.pt2")


@pytest.mark.parametrize(
    ("x", "y", "loss", "wanted", "said"),
    [
        (PIXELS, PIXELS, "mse", (PIXELS / 255, PIXELS / 255), "'y' holds pictures"),
        (PIXELS, LIT * np.uint8(255), "bce", (PIXELS / 255, LIT), "'y' holds pictures"),
        (PIXELS, LIT.astype("u1"), "bce", (PIXELS / 255, LIT), "'y' holds flags"),
        (LIT.astype("u1"), LIT.astype("u1"), "mse", (LIT, LIT), "'x' holds flags"),
        (PIXELS, PIXELS // 64, "mse", (PIXELS / 255, PIXELS // 64), "'y' holds numbers"),
        (PIXELS / 255, PIXELS, "mse", (PIXELS / 255, PIXELS / 255), "'y' holds pictures"),
    ],
    ids=["pictures", "a white mask", "a mask of ones", "flags", "counts", "floats to bytes"],
)
def test_what_the_model_and_the_loss_get(tmp_path, identity, x, y, loss, wanted, said):
    run = run_on(tmp_path, identity, {"x": x, "y": y}, loss=loss, lr=0)
    assert said in run.finish().output
    function = fn.mse_loss if loss == "mse" else fn.binary_cross_entropy_with_logits
    expected = function(*(torch.tensor(values, dtype=torch.float32) for values in wanted)).item()
    assert run.records("epoch")[0]["val_loss"] == pytest.approx(expected, rel=1e-5, abs=1e-12)
    assert evaluate(run_dir=run.path)["val_loss"] == run.records("epoch")[0]["val_loss"]


FORMS = {"bytes": PIXELS, "bright floats": PIXELS.astype("f4"), "unit floats": PIXELS / 255}


@pytest.mark.parametrize("trained", FORMS)
def test_other_data_is_brought_to_the_training_datas_scale(tmp_path, identity, trained):
    seen = np.float32(PIXELS if trained == "bright floats" else PIXELS / 255)
    run = run_on(tmp_path, identity, {"x": FORMS[trained], "y": seen}, loss="l1", lr=0)
    for name in {"bytes": ["bright floats", "unit floats"]}.get(trained, ["bytes"]):
        other = write_shard(tmp_path / f"{name}.h5", x=FORMS[name], y=seen)
        run.path = tmp_path / name
        run.finish(val_path=other)
        assert run.records("epoch")[0]["val_loss"] < 1e-7
        outputs = predict(tmp_path / f"{name} out.h5", run_dir=run.path, data_path=other)["outputs"]
        np.testing.assert_allclose(outputs, seen, rtol=1e-6)


def test_a_scale_of_ones_own_hides_no_other_range(tmp_path, identity):
    run = run_on(tmp_path, identity, {"x": PIXELS, "y": PIXELS}, loss="l1", lr=0)
    run.finish(transforms="scale:0.003921569")
    assert run.records("epoch")[0]["val_loss"] < 1e-6
    unit = write_shard(tmp_path / "unit.h5", x=PIXELS / 255, y=PIXELS)
    start("eval", run_dir=run.path, data_path=unit).expect_error(2, "other scales")
    assert evaluate(run_dir=run.path, data_path=unit, val_transforms="scale:1")["val_loss"] < 1e-6
    bright = write_shard(tmp_path / "bright.h5", x=PIXELS * 1.0, y=PIXELS)
    run.start(run_dir=tmp_path / "new", data_path=unit, val_path=bright).expect_error(
        2, "other scales"
    )


def test_small_counts_in_bytes_are_not_divided(run, tmp_path):
    data = write_shard(tmp_path / "x.h5", x=PIXELS.reshape(16, -1) % 3, y=np.arange(16) % 2)
    assert "from 0 to 2" in run.finish(data_path=data, val_path=None, dry_run=True).output


def test_images_are_not_turned_for_a_run_that_had_its_channels_last(run, tmp_path):
    data = write_shard(tmp_path / "x.h5", x=np.ones((9, 20, 24, 3)), y=np.arange(9) % 3)
    run.finish(data_path=data, val_path=None, epochs=1)
    images = write_files(tmp_path / "images", class_files(3))
    job = start("predict", run_dir=run.path, data_path=images, output=tmp_path / "p.h5")
    job.expect_error(2, "(20, 24, 3)", "(3, 20, 24)")


def test_a_scale_that_cannot_be_told_is_refused_with_both(tmp_path, identity):
    run = run_on(tmp_path, identity, {"x": PIXELS, "y": PIXELS / 255}, loss="l1", lr=0)
    other = write_shard(tmp_path / "other.h5", x=PIXELS / 25.5, y=PIXELS / 255)
    said = ("training data's 'x' is bytes", "validation data's 'x' is floats", "scale:")
    run.start(val_path=other).expect_error(2, *said)
    run.start(transforms="scale:2", val_transforms="none").expect_error(2, "give both one")
    run.finish()
    start("eval", run_dir=run.path, data_path=other).expect_error(2, *said)
    cured = evaluate(run_dir=run.path, data_path=other, val_transforms="scale:0.1")
    assert cured["val_loss"] < 1e-7
