"""How fast data is read, with no model."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import torch
from harness import MB, RANKS, ROOT, print_table, spread
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

PHOTOS = 3072
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
RESNET50 = (
    "resize:256x256,random-crop:224x224,flip:0.5,color-jitter:0.2:0.2:0.2:0.1,normalize:imagenet"
)


def stint_rate(**settings: object) -> float:
    """Samples per second."""
    command = [str(ROOT / "build" / "tests" / "run_loader"), json.dumps(settings, default=str)]
    said = json.loads(subprocess.check_output(command))
    return float(said["samples"] / said["seconds"])


def compare(contenders: dict[str, Callable[[], float]], unit: str, rounds: int) -> None:
    """The first contender is Stint."""
    rates = list(
        zip(*([rate() for rate in contenders.values()] for _ in range(rounds)), strict=True)
    )
    rows = [["", unit, "Stint is"]]
    for name, own in zip(contenders, rates, strict=True):
        ratio = statistics.median(rates[0]) / statistics.median(own)
        rows.append([name, spread(own, ",.0f"), "" if own is rates[0] else f"{ratio:.1f}x"])
    print_table(rows)


def gzip_shards(folder: Path, rounds: int) -> None:
    shipped = [h5py.File(path) for path in sorted(ROOT.glob("data/fashion-mnist/train/*.h5"))]
    x, y = (np.concatenate([f[name][:] for f in shipped] * 3) for name in ("inputs", "targets"))
    paths = [folder / f"{number}.h5" for number in range(8)]
    for path in paths:
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=x, chunks=(256, 28, 28), compression="gzip")
            file.create_dataset("y", data=y, compression="gzip")
    size = len(paths) * x.nbytes

    def in_order() -> float:
        start = time.perf_counter()
        for path in paths:
            with h5py.File(path) as file:
                for row in range(0, len(x), 4096):
                    for name in "xy":
                        file[name][row : row + 4096]
        return float(size / MB / (time.perf_counter() - start))

    def shuffled() -> float:
        rate = stint_rate(data_path=folder, shuffle=True, memory_budget=size // 10)
        return float(rate * x[0].nbytes / MB)

    print(f"gzip: {size / MB:.0f} MB in chunks of 256 images, 10 times the budget, on one thread")
    compare({"Stint, shuffled": shuffled, "h5py, in order": in_order}, "MB/s", rounds)


def write_photos(folder: Path) -> float:
    """Noise with a photograph's spectrum, at ImageNet's usual size. Returns the mean file size."""
    random = np.random.default_rng(0)
    falloff = np.hypot(np.fft.fftfreq(375)[:, None], np.fft.rfftfreq(500)) + 0.01
    for number in range(PHOTOS):
        if number % 16 == 0:
            noise = np.fft.rfft2(random.normal(size=(4, 375, 500)))
            planes = np.fft.irfft2(noise / falloff, (375, 500))
            colours = np.moveaxis(planes[0] + 0.4 * planes[1:], 0, -1)
            pixels = np.clip(128 + 50 * colours / colours.std(), 0, 255).astype(np.uint8)
        (folder / str(number % 8)).mkdir(exist_ok=True)
        path = folder / str(number % 8) / f"{number}.jpg"
        Image.fromarray(np.roll(pixels, number, axis=1)).save(path, quality=92)
    return statistics.mean(path.stat().st_size for path in folder.glob("*/*.jpg"))


def torchvision_rate(dataset: ImageFolder) -> Callable[[], float]:
    loader = DataLoader(dataset, 64, shuffle=True, num_workers=RANKS, persistent_workers=True)

    def epoch() -> float:
        start = time.perf_counter()
        return sum(len(labels) for _, labels in loader) / (time.perf_counter() - start)

    epoch()  # Starts the workers.
    return epoch


def jpeg_photos(folder: Path, rounds: int) -> None:
    size = write_photos(folder)
    usual, tuned = (
        t.Compose(
            [
                t.Resize((256, 256)),
                t.RandomCrop(224),
                t.RandomHorizontalFlip(),
                t.ColorJitter(0.2, 0.2, 0.2, 0.1),
                to_floats,
                t.Normalize(MEAN, DEVIATION),
            ]
        )
        for t, to_floats in (
            (transforms, transforms.ToTensor()),
            (v2, v2.ToDtype(torch.float32, scale=True)),
        )
    )
    print(f"jpeg: 500x375 pixels in {size / 1e3:.0f} kB, the resnet50 transforms, {RANKS} workers")
    contenders = {
        "Stint": lambda: stint_rate(
            data_path=folder, shuffle=True, transforms=RESNET50, workers=RANKS
        ),
        "torchvision, with Pillow": torchvision_rate(ImageFolder(folder, usual)),
        "torchvision v2, on bytes": torchvision_rate(
            ImageFolder(folder, tuned, loader=lambda path: decode_image(path, ImageReadMode.RGB))
        ),
    }
    compare(contenders, "images/s", rounds)
