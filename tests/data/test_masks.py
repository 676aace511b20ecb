"""Pictures as targets, and labels that do not count."""

import numpy as np
import pytest
import torch
from following import weights_of
from one_step import check_promise
from PIL import Image
from runs import Run
from samples import as_pillow_reads, encode, load, picture, write_files, write_tar
from shards import write_shard
from sklearn.metrics import jaccard_score
from torch import nn
from torch.nn import functional as fn
from zoo import UNet, export

pytestmark = pytest.mark.filterwarnings("ignore")


def scenes(count, seed=0):
    """Each patch is brightest in the channel of its class. A random band of each mask is void."""
    random = np.random.default_rng(seed)
    masks = random.integers(3, size=(count, 3, 4), dtype=np.uint8).repeat(4, 1).repeat(4, 2)
    images = random.integers(170, size=(*masks.shape, 3)) + 85 * np.eye(3, dtype=int)[masks]
    for mask in masks:
        mask[: random.integers(13)] = 255
    return images.astype(np.uint8), masks


def as_files(images, masks, image_name="images/{}.png", mask_name="masks/{}.png"):
    files = {}
    for number, (image, mask) in enumerate(zip(images, masks, strict=True)):
        files[image_name.format(number)] = encode(Image.fromarray(image))
        indexed = Image.fromarray(mask)
        if number % 2:
            indexed.putpalette(bytes(range(256))[::-1] * 3)
        files[mask_name.format(number)] = encode(indexed)
    return files


def test_a_unet_learns_from_folders_and_its_iou_is_scikit_learns(tmp_path, untouched):
    images, masks = scenes(20, seed=1)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 2, 1), UNet(0.1))
    run = Run(
        tmp_path / "run",
        data_path=write_files(tmp_path / "train", as_files(*scenes(160))),
        val_path=write_files(tmp_path / "val", as_files(images, masks)),
        model=export(model, (torch.zeros(2, 3, 12, 16),), tmp_path / "unet.pt2"),
        **{"batch_size": 2, "global_batch_size": 6, "lr": 0.02, "threads": 1, "metrics": "iou"},
        transforms="random-crop:12x16:2,flip",
    )
    run.start().expect_error(2, "label 255", "--ignore-label 255")
    run.settings["ignore_label"] = 255
    check_promise(run, untouched)
    model.load_state_dict(weights_of(run))
    scores = model.eval()(torch.tensor(images).permute(0, 3, 1, 2) / 255)
    counts = masks != 255
    iou = jaccard_score(masks[counts], scores.argmax(1).numpy()[counts], average="macro")
    loss = fn.cross_entropy(scores, torch.tensor(masks).long(), ignore_index=255).item()
    last = run.records("epoch")[-1]
    assert (last["val_iou"], last["val_loss"]) == pytest.approx((iou, loss), rel=1e-5)
    assert iou > 0.7


LAYOUTS = {
    "a TAR of folders": lambda folder, *data: {
        "data_path": write_tar(folder / "x.tar", as_files(*data))
    },
    "WebDataset": lambda folder, *data: {
        "data_path": write_tar(folder / "x.tar", as_files(*data, "{}.png", "{}.mask.png"))
    },
    "endings": lambda folder, *data: {
        "data_path": write_files(folder, as_files(*data, "{}.png", "{}_mask.png"))
    },
    "named folders": lambda folder, *data: {
        "data_path": write_files(folder, as_files(*data, "rgb/{}.png", "truth/{}.png")),
        **{"input": "rgb", "target": "truth"},
    },
    "two paths with endings": lambda folder, *data: {
        "data_path": write_files(folder, as_files(*data, "a/{}_left.png", "b/{}_fine_ids.png"))
        / "a",
        **{"target_path": folder / "b", "input": "_left.png", "target": "_fine_ids.png"},
    },
    "two paths": lambda folder, *data: {
        "data_path": write_files(folder, as_files(*data, "a/{}.png", "b/{}.png")) / "a",
        "target_path": folder / "b",
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_pairs_each_image_with_its_mask(tmp_path, layout):
    images, masks = scenes(12)
    x, y = load(**LAYOUTS[layout](tmp_path, images, masks), ignore_label=255)
    np.testing.assert_array_equal(np.rint(x * 255), images.transpose(0, 3, 1, 2))
    np.testing.assert_array_equal(y, masks)


def test_a_picture_can_be_a_real_target(tmp_path):
    clean = [encode(picture(n)) for n in range(3)]
    files = {f"{side}/{n}.png": clean[n] for side in ("input", "target") for n in range(3)}
    run = Run(tmp_path / "run", data_path=write_files(tmp_path / "data", files), loss="l1", lr=0)
    same = export(
        nn.PReLU(),
        (torch.tensor(as_pillow_reads(clean[0])).expand(2, -1, -1, -1),),
        tmp_path / "same.pt2",
    )
    run.finish(model=same, val_fraction=0, epochs=1)
    assert run.records("epoch")[0]["train_loss"] < 1e-7


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"images/9.png": encode(picture(0, 12, 16))}, "9.png has no picture of its name"),
        ({"masks/1.png": encode(picture(0, 12, 16))}, "1.png has colours"),
        ({"masks/1.png": encode(Image.new("L", (16, 12)), "JPEG")}, "compressed with loss"),
    ],
    ids=["no mask", "colours", "JPEG"],
)
def test_masks_that_cannot_be_labels(tmp_path, change, said):
    data = write_files(tmp_path / "data", as_files(*scenes(4)) | change)
    Run(tmp_path / "run", data_path=data, ignore_label=255).start().expect_error(2, said)


@pytest.mark.parametrize("void", [255, -100, -1])
def test_a_void_label_in_hdf5_names_the_flag(run, tmp_path, void):
    images, masks = scenes(9)
    data = write_shard(
        tmp_path / "x.h5", x=images, y=np.where(masks == 255, void, masks.astype(int))
    )
    run.settings.update(data_path=data, val_path=None, dry_run=True)
    run.start().expect_error(2, f"--ignore-label {void}")
    assert "3 classes" in run.finish(ignore_label=void).output
    assert void < 0 or "256 classes" in run.finish(num_classes=256).output


def test_the_padding_of_a_mask_is_ignored(tmp_path):
    data = write_shard(tmp_path / "x.h5", x=np.ones((40, 1, 6, 6)), y=np.ones((40, 6, 6), int))
    x, y = load(data, transforms="random-crop:6x6:2")
    assert (x == 0).any()
    np.testing.assert_array_equal(y, np.where(x[:, 0] == 0, -100, 1))


def test_fields_of_one_grid_move_together(tmp_path):
    class Difference(nn.PReLU):
        def forward(self, u, v):
            return super().forward(u - v)

    u, v = torch.randn(2, 30, 1, 9, 11)
    data = write_shard(tmp_path / "x.h5", u=u, v=v, y=u - v)
    model = export(Difference(init=1), (u[..., :5, :6], v[..., :5, :6]), tmp_path / "net.pt2")
    run = Run(tmp_path / "run", data_path=data, input="u,v", target="y", model=model, loss="l1")
    run.finish(transforms="random-crop:5x6,flip", lr=0, epochs=1)
    assert run.records("epoch")[0]["train_loss"] == 0
