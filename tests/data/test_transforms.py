"""Transforms, against torchvision."""

import itertools
import signal

import h5py
import numpy as np
import psutil
import pytest
import torch
import yaml
from jobs import Fault
from runs import Run
from samples import load, picture, start_loader
from shards import write_shard
from torchvision import transforms
from torchvision.transforms import functional as tv

HEIGHT, WIDTH = 37, 50
TOLERANCE = 2e-5


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """The same four images stored in two ways, and as a tensor."""
    folder = tmp_path_factory.mktemp("photos")
    hwc = np.array([picture(i, HEIGHT, WIDTH, i) for i in range(4)])
    hwc[:, :3, :3] = [[0], [128], [255]]
    chw = hwc.transpose(0, 3, 1, 2)
    paths = [write_shard(folder / f"{i}.h5", x=x, y=np.arange(4)) for i, x in enumerate([hwc, chw])]
    return paths, torch.tensor(chw) / 255


@pytest.fixture
def places(tmp_path):
    """500 samples whose two channels hold each pixel's row and column."""
    grid = np.indices((HEIGHT, WIDTH), np.float32)
    return write_shard(tmp_path / "x.h5", x=np.stack([grid] * 500), y=np.zeros(500))


def normalise(x):
    return tv.normalize(x, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


FIXED = {
    "flip:0": lambda x: x,
    "resize:16x21": lambda x: tv.resize(x, [16, 21]),
    "resize:80x7": lambda x: tv.resize(x, [80, 7]),
    "resize:1x1": lambda x: tv.resize(x, [1, 1]),
    "resize:20": lambda x: tv.resize(x, 20),
    "centre-crop:16x21": lambda x: tv.center_crop(x, [16, 21]),
    "center-crop:14": lambda x: tv.center_crop(x, 14),
    "center-crop:44x9": lambda x: tv.center_crop(x, [44, 9]),
    "flip:1": tv.hflip,
    "flip:1:0": tv.vflip,
    "grayscale": tv.rgb_to_grayscale,
    "scale:2": lambda x: x * 510,
    "normalize:imagenet": normalise,
    "normalise:0.5:0.25": lambda x: (x - 0.5) / 0.25,
    "color-jitter:1.4/1.4": lambda x: tv.adjust_brightness(x, 1.4),
    "color-jitter:0:1.5/1.5": lambda x: tv.adjust_contrast(x, 1.5),
    "color-jitter:0:0:0.3/0.3": lambda x: tv.adjust_saturation(x, 0.3),
    "color-jitter:0:0:0:0.4/0.4": lambda x: tv.adjust_hue(x, 0.4),
    "color-jitter:0:0:0:-0.5/-0.5": lambda x: tv.adjust_hue(x, -0.5),
    "flip:1,center-crop:60x30,resize:17x40,center-crop:20x25,flip:1:0,resize:9x9": lambda x: (
        tv.resize(
            tv.vflip(
                tv.center_crop(tv.resize(tv.center_crop(tv.hflip(x), [60, 30]), [17, 40]), [20, 25])
            ),
            [9, 9],
        )
    ),
    "normalize:imagenet,center-crop:40x20,flip:1": lambda x: tv.hflip(
        tv.center_crop(normalise(x), [40, 20])
    ),
    "random-resized-crop:8x9:5/5:2/2": lambda x: tv.resized_crop(x, 6, 0, 25, 50, [8, 9]),
}


@pytest.mark.parametrize("text", FIXED)
def test_fixed_transforms_equal_torchvision_on_either_layout(photos, text):
    paths, tensor = photos
    hwc, chw = (load(path, transforms=text)[0] for path in paths)
    np.testing.assert_array_equal(hwc, chw)
    np.testing.assert_allclose(hwc, FIXED[text](tensor), rtol=TOLERANCE, atol=TOLERANCE)


def test_hwc_and_chw_files_train_to_the_same_bytes(tmp_path, photos):
    runs = [Run(tmp_path / path.stem, data_path=path, epochs=2) for path in photos[0]]
    for run in runs:
        run.finish()
    assert runs[0].weights() == runs[1].weights()


def test_jitter_takes_its_four_steps_in_any_order(photos):
    paths, tensor = photos
    steps = [
        lambda x: tv.adjust_brightness(x, 1.6),
        lambda x: tv.adjust_contrast(x, 1.5),
        lambda x: tv.adjust_saturation(x, 1.7),
        lambda x: tv.adjust_hue(x, 0.2),
    ]
    orders = np.array([transforms.Compose(o)(tensor[0]) for o in itertools.permutations(steps)])
    text = "color-jitter:1.6/1.6:1.5/1.5:1.7/1.7:0.2/0.2"
    seen = set()
    for got in load(paths[0], transforms=text, epochs=200)[0][::4]:
        errors = np.abs(orders - got).max(axis=(1, 2, 3))
        assert errors.min() < TOLERANCE
        seen.add(errors.argmin())
    assert len(seen) == 24


def test_jitter_draws_from_torchvisions_range(tmp_path):
    path = write_shard(tmp_path / "x.h5", x=np.full((999, 3, 1, 1), 0.25), y=np.zeros(999))
    factors = load(path, transforms="color-jitter:0.4")[0][:, 0, 0, 0] * 4
    np.testing.assert_allclose(np.quantile(factors, [0, 0.5, 1]), [0.6, 1, 1.4], atol=0.04)


def test_random_crops_and_flips_reach_every_place(places):
    crops = load(places, transforms="random-crop:30x40,flip:0.25")[0]
    grid = np.indices((HEIGHT, WIDTH))
    flipped = crops[:, 1, 0, 0] > crops[:, 1, 0, 1]
    corners = crops.min(axis=(2, 3)).astype(int)
    for crop, (top, left), flip in zip(crops, corners, flipped, strict=True):
        expected = grid[:, top : top + 30, left : left + 40]
        np.testing.assert_array_equal(crop, expected[..., ::-1] if flip else expected)
    assert (set(corners[:, 0]), set(corners[:, 1])) == (set(range(8)), set(range(11)))
    assert 0.19 < flipped.mean() < 0.31


def test_a_padded_crop_shifts_in_zeros(places):
    crops = load(places, transforms=f"random-crop:{HEIGHT}x{WIDTH}:2")[0]
    padded = np.pad(np.indices((HEIGHT, WIDTH), np.float32), [(0, 0), (2, 2), (2, 2)])
    shifts = itertools.product(range(5), repeat=2)
    assert {crop.tobytes() for crop in crops} == {
        padded[:, top : top + HEIGHT, left : left + WIDTH].tobytes() for top, left in shifts
    }


def test_random_resized_crops_are_distributed_as_in_torchvision(places):
    crops = load(places, transforms=f"random-resized-crop:{WIDTH}", epochs=4)[0]
    first, last = np.rint(crops[:, :, 0, 0]), np.rint(crops[:, :, -1, -1])
    boxes = np.hstack([first, last - first + 1]).astype(int)
    grid = torch.tensor(np.indices((HEIGHT, WIDTH), np.float32))
    for crop, box in zip(crops[:20], boxes.tolist(), strict=False):
        np.testing.assert_allclose(crop, tv.resized_crop(grid, *box, [WIDTH, WIDTH]), atol=1e-4)
    torch.manual_seed(0)
    theirs = [
        transforms.RandomResizedCrop.get_params(grid, (0.08, 1), (3 / 4, 4 / 3)) for _ in boxes
    ]
    for measure in (np.mean, np.std):
        np.testing.assert_allclose(measure(boxes, axis=0), measure(theirs, axis=0), atol=0.8)


def test_randomness_follows_seed_epoch_and_row_but_not_workers(places):
    def crops(**settings):
        return load(places, transforms="random-crop:4x4", epochs=2, **settings)[0]

    first = crops()
    for workers in (1, 8):
        np.testing.assert_array_equal(crops(workers=workers), first)
    assert (crops(seed=1) != first).mean() > 0.9
    assert (first[:500] != first[500:]).mean() > 0.9
    fixed = crops(val_path=places, val_transforms="random-crop:4x4")
    np.testing.assert_array_equal(fixed[:500], fixed[500:])


def test_validation_drops_the_randomness_by_default(photos):
    paths, tensor = photos
    text = "random-resized-crop:14,flip:1,color-jitter:0.5,normalize:imagenet"
    got = load(paths[0], val_path=paths[0], transforms=text)[0]
    expected = normalise(tv.center_crop(tv.resize(tensor, 16), 14))
    np.testing.assert_allclose(got, expected, atol=TOLERANCE)


@pytest.mark.parametrize(
    ("shape", "text", "result"),
    [
        ((3, 100), "center-crop:50", (3, 50)),
        ((100, 3), "resize:50", (3, 50)),
        ((28, 28), "center-crop:20", (20, 20)),
        ((13, 30, 30), "random-crop:8x8", (13, 8, 8)),
        ((1, 6, 16, 16), "random-resized-crop:8", (1, 6, 8, 8)),
    ],
)
def test_channels_are_told_from_space(tmp_path, shape, text, result):
    path = write_shard(tmp_path / "x.h5", x=np.zeros((5, *shape)), y=np.arange(5))
    assert load(path, val_path=path, transforms=text)[0].shape[1:] == result


@pytest.mark.parametrize("size", [[12, 10], [7, 45]])
def test_labels_of_pixels_follow_without_blending(tmp_path, size):
    y = np.random.default_rng(0).integers(0, 9, (3, 1, 24, 20), np.uint8)
    path = write_shard(tmp_path / "x.h5", x=np.zeros((3, 2, 24, 20)), y=y)
    targets = load(path, transforms=f"resize:{size[0]}x{size[1]},scale:2,flip:1")[1]
    expected = tv.resize(torch.tensor(y), size, tv.InterpolationMode.NEAREST_EXACT)
    np.testing.assert_array_equal(targets, tv.hflip(expected)[:, 0])


def write_volumes(path, x, y, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=x, **options)
        file.create_dataset("y", data=y, **({"compression": "gzip"} if options else {}))
    return path


@pytest.mark.parametrize("channels", ["first", "last"])
@pytest.mark.parametrize("storage", ["memory", "contiguous", "chunks", "chunks of rows", "MATLAB"])
def test_a_dense_target_follows_its_volume(tmp_path, channels, storage):
    y = np.arange(12 * 20 * 22 * 24, dtype=np.float32).reshape(12, 20, 22, 24)
    x = np.stack([y, -y], axis=1 if channels == "first" else -1)
    options = {}
    if storage.startswith("chunks"):
        shape = [1 if storage == "chunks" else 3, *(min(5, size) for size in x.shape[1:])]
        options = {"chunks": tuple(shape), "compression": "gzip"}
    stored = [np.moveaxis(values, 0, -1) if storage == "MATLAB" else values for values in (x, y)]
    if storage == "MATLAB" and channels == "last":
        stored[1] = stored[1][None]  # Or the two would also agree on the first axis.
    inputs, targets = load(
        write_volumes(tmp_path / "x.h5", *stored, **options),
        real=True,
        memory_budget=10**9 if storage == "memory" else 10**6,
        transforms="random-crop:4x5x6,flip:0.5:0,flip,normalize:0/1:2/4",
    )
    targets = targets.reshape(12, 4, 5, 6)
    np.testing.assert_array_equal(inputs, np.stack([targets / 2, (-targets - 1) / 4], axis=1))
    flips = set()
    for row, target in enumerate(targets):
        _, a, b, c = np.unravel_index(int(target.min()), y.shape)
        steps = [1 if rise > 0 else -1 for rise in target[[1, 0], 0, [0, 1]] - target[0, 0, 0]]
        expected = y[row, a : a + 4, b : b + 5, c : c + 6][:: steps[0], :, :: steps[1]]
        np.testing.assert_array_equal(target, expected)
        flips.add(tuple(steps))
    assert len(flips) > 2


def test_streamed_crops_with_labels_of_pixels_keep_the_promise(run, tmp_path, untouched):
    x = np.random.default_rng(0).random((40, 1, 20, 22, 24), np.float32)
    path = write_volumes(tmp_path / "x.h5", x, x[:, 0] > 0.5, chunks=(1, 1, 8, 8, 8))
    run.settings.update(data_path=path, val_path=None, memory_budget="1M")
    run.settings.update(transforms="random-crop:4x5x6,flip", batch_size=2, global_batch_size=6)
    killed = run.start(2, Fault("step-000000005", "rename", signal=signal.SIGKILL), save_steps=1)
    killed.wait()
    assert "streaming" in killed.output
    assert run.link() == "step-000000004"
    run.finish(3, num_workers=2)
    untouched.check(run)


def test_a_crop_of_a_large_sample_reads_only_its_part(tmp_path):
    x = np.random.default_rng(0).random((6, 128, 128, 128), np.float32)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        for name in "xy":
            file.create_dataset(
                name, data=x, chunks=(1, 16, 16, 16), compression="lzf", shuffle=True
            )

    def bytes_read(size):
        settings = {"real": True, "memory_budget": 10**6, "transforms": f"random-crop:{size}"}
        # A parent is credited with what its child read, once it has waited for it.
        before = psutil.Process().io_counters().read_chars
        start_loader(data_path=tmp_path / "x.h5", channels="none", **settings).expect(0)
        return psutil.Process().io_counters().read_chars - before

    stored = (tmp_path / "x.h5").stat().st_size
    assert bytes_read(16) < 0.1 * stored < 0.9 * stored < bytes_read(128)


def test_yaml_spellings_mean_the_same(tmp_path, photos):
    run = Run(tmp_path / "run", data_path=photos[0][0], epochs=3)
    run.stop_after(
        1,
        transforms="resize:20x20, Random_Crop:16x16:2,flip,colour-jitter:.2,.1,normalize:0.5:1/2/3",
    )
    (tmp_path / "config.yaml").write_text(
        "transforms:\n"
        "  - resize: [20, 20]\n"
        "  - random-crop: {size: 16x16, padding: 2}\n"
        "  - flip:0.5\n"
        "  - color_jitter: [0.2, 1e-1]\n"
        "  - normalize: {std: [1, 2, 3], mean: 0.5}\n"
    )
    run.stop_after(1, config=tmp_path / "config.yaml")
    assert yaml.safe_load((run.path / "config.yaml").read_text())["transforms"] == (
        "resize:20x20,random-crop:16x16:2,flip:0.5,color-jitter:0.2:0.1,normalize:0.5:1/2/3"
    )
    run.start(transforms="center-crop:16x16").expect_error(2, "transforms was")
    run.finish(config=run.path / "config.yaml")


@pytest.mark.parametrize(
    ("shape", "text", "said"),
    [
        ((3, 8, 8), "random-corp:4x4", "Did you mean 'random-crop'"),
        ((3, 8, 8), "resize", "resize:HxW"),
        ((3, 8, 8), "resize:0x4", "resize:HxW"),
        ((3, 8, 8), "flip:2", "PROBABILITY"),
        ((3, 8, 8), "normalize:0:0", "STD above 0"),
        ((3, 8, 8), "random-crop:9x4", "does not fit a sample whose size"),
        ((3, 8, 8), "normalize:0/1:1", "3 channels"),
        ((3, 8, 8), "resize:99999x99999", "2^29"),
        ((40, 30, 20), "center-crop:8x8", "--channels"),
        ((8, 8, 12), "flip", "--channels"),
        ((3, 8, 8), "random-crop:4,4", "HxW"),
    ],
)
def test_transforms_that_cannot_work_are_refused_at_start(tmp_path, shape, text, said):
    path = write_shard(tmp_path / "x.h5", x=np.zeros((5, *shape)), y=np.arange(5))
    Run(tmp_path / "run", data_path=path).start(transforms=text, dry_run=True).expect_error(2, said)


def test_sides_of_two_sizes_are_refused(tmp_path):
    data = write_shard(tmp_path / "x.h5", x=np.ones((5, 1, 8, 8)), y=np.arange(5))
    run = Run(tmp_path / "run", data_path=data, transforms="resize:4x4", val_transforms="none")
    run.start().expect_error(2, "must end in one size")
