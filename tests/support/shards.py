"""Writes HDF5 shards with h5py."""

import h5py
import numpy as np

FEATURES = 12
CLASSES = 4


def write_shard(path, **datasets):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file[name] = values
    return path


def classes(rows, seed):
    """Inputs whose label can be learnt."""
    random = np.random.default_rng(seed)
    y = np.arange(rows) % CLASSES
    random.shuffle(y)
    x = random.normal(size=(rows, FEATURES)) + 1.5 * np.eye(FEATURES)[y]
    return {"x": x.astype(np.float32), "y": y}


def write_classes(folder, sizes, seed):
    for number, rows in enumerate(sizes):
        write_shard(folder / f"part{number}.h5", **classes(rows, (seed, number)))
    return folder


def read_all(folder, *names):
    files = [h5py.File(path) for path in sorted(folder.glob("*.h5"))]
    return [np.concatenate([file[name][:] for file in files]) for name in names]
