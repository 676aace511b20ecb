"""Makes the shipped shards from Fashion-MNIST's four IDX files."""

import argparse
import gzip
from pathlib import Path

import h5py
import numpy as np
import numpy.typing as npt

# Unequal on purpose: real shards are.
SHARD_ROWS = {"train": [3001, 1750, 4096, 1153], "test": [1279, 721]}
IDX_PREFIX = {"train": "train", "test": "t10k"}


def read_idx(path: Path) -> npt.NDArray[np.uint8]:
    raw = gzip.decompress(path.read_bytes())
    axes = raw[3]
    shape = np.frombuffer(raw, ">u4", count=axes, offset=4)
    return np.frombuffer(raw, np.uint8, offset=4 + 4 * axes).reshape(shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="folder of the *-ubyte.gz files")
    source = parser.parse_args().source
    for split, sizes in SHARD_ROWS.items():
        images = read_idx(source / f"{IDX_PREFIX[split]}-images-idx3-ubyte.gz")
        labels = read_idx(source / f"{IDX_PREFIX[split]}-labels-idx1-ubyte.gz")
        folder = Path(__file__).parent / split
        folder.mkdir(exist_ok=True)
        first = 0
        for number, size in enumerate(sizes):
            with h5py.File(folder / f"shard-{number:05}.h5", "w") as file:
                for name, values in (("images", images), ("labels", labels)):
                    file.create_dataset(
                        name,
                        data=values[first : first + size],
                        chunks=(256, *values.shape[1:]),
                        compression="gzip",
                        compression_opts=9,
                        track_times=False,
                    )
            first += size


if __name__ == "__main__":
    main()
