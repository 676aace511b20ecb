"""Writes the shipped Fashion-MNIST training images as a WebDataset TAR of JPEGs."""

import argparse
import io
import itertools
import tarfile
from pathlib import Path

import h5py
from PIL import Image

SHARDS = Path(__file__).parents[1] / "data" / "fashion-mnist" / "train"


def add(tar: tarfile.TarFile, name: str, data: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(data)
    tar.addfile(member, io.BytesIO(data))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tar", type=Path)
    parser.add_argument("--images", type=int, help="take only the first so many")
    arguments = parser.parse_args()
    files = [h5py.File(path) for path in sorted(SHARDS.glob("*.h5"))]
    samples = (pair for f in files for pair in zip(f["inputs"][:], f["targets"][:], strict=True))
    arguments.tar.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(arguments.tar, "w") as tar:
        for number, (pixels, label) in enumerate(itertools.islice(samples, arguments.images)):
            jpeg = io.BytesIO()
            Image.fromarray(pixels).save(jpeg, "JPEG", quality=95)
            add(tar, f"{number:05}.jpg", jpeg.getvalue())
            add(tar, f"{number:05}.cls", str(label).encode())


if __name__ == "__main__":
    main()
