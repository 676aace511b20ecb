"""Writes images with real writers, and fetches what Stint's loader makes of any data."""

import io
import json
import shutil
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from jobs import Job
from PIL import Image

NAMES = ["dog", "Zebra", "cat"]


def start_loader(**settings):
    program = Path(shutil.which("stint")).parents[1] / "tests" / "run_loader"
    return Job([program, json.dumps(settings, default=str)])


def load(data_path, **settings):
    """Inputs and targets, in file order. With `val_path`, those of validation."""
    with tempfile.TemporaryDirectory() as folder:
        job = start_loader(data_path=data_path, output=f"{folder}/out", **settings).expect(0)
        said = json.loads(job.output)
        return [
            np.fromfile(f"{folder}/out.{name}", said[name]["dtype"]).reshape(
                said["samples"], *said[name]["shape"]
            )
            for name in ("inputs", "targets")
        ]


def picture(seed, height=20, width=24, label=0):
    """Noise in which the label's channel is the brightest."""
    pixels = np.random.default_rng(seed).integers(0, 156, (height, width, 3), np.uint8)
    pixels[..., label % 3] += 100
    return Image.fromarray(pixels)


def encode(image, kind="PNG", **options):
    data = io.BytesIO()
    image.save(data, kind, **options)
    return data.getvalue()


def as_pillow_reads(data):
    rgb = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
    return rgb.transpose(2, 0, 1).astype(np.float32) / 255


def class_files(count, kind="PNG", mixed_sizes=False):
    """Names and bytes, in natural order."""
    files = {}
    for label, name in enumerate(sorted(NAMES)):
        for i in range(label, count, len(NAMES)):
            size = (20 + i % 7, 24 + i % 5) if mixed_sizes else ()
            files[f"{name}/{i}.{kind.lower()}"] = encode(picture(i, *size, label=label), kind)
    return files


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def write_tar(path, files, mode="w", **options):
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, mode, **options) as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return path
