"""Files of tokens, and a tiny language model."""

import h5py
import numpy as np
from torch import nn
from torch.nn import functional as fn

WORDS = 30


def tokens(count, seed=0, words=WORDS):
    return np.random.default_rng(seed).integers(0, words, count)


def windows(values, window):
    """Inputs and targets."""
    used = (len(values) - 1) // window * window
    return values[:used].reshape(-1, window), values[1 : used + 1].reshape(-1, window)


def write_raw(path, values, kind="u2"):
    values.astype(kind).tofile(path)
    return path


def write_llmc(path, values, kind="u2"):
    header = np.zeros(256, "i4")
    header[:3] = *{"u2": (20240520, 1), "u4": (20240801, 7)}[kind], len(values)
    path.write_bytes(header.tobytes() + values.astype(kind).tobytes())
    return path


def write_npy(path, values, kind="u2"):
    with path.open("wb") as file:
        np.save(file, values.astype(kind))
    return path


def write_hdf5(path, values, kind="u2"):
    with h5py.File(path, "w") as file:
        file.create_dataset("text/ids", data=values.astype(kind), chunks=(3,), compression="gzip")
        file["weights"] = np.ones(3)
    return path


class Bigram(nn.Module):
    def __init__(self, words=WORDS):
        super().__init__()
        self.places = nn.Embedding(64, 8)
        self.words, self.head = nn.Embedding(words, 8), nn.Linear(8, words)

    def forward(self, inputs):
        return self.head(self.places.weight[: inputs.shape[1]] + self.words(inputs))


class OwnLoss(Bigram):
    def forward(self, inputs, targets):
        return cross_entropy(super().forward(inputs), targets)


def cross_entropy(logits, targets, **options):
    return fn.cross_entropy(logits.flatten(0, 1), targets.flatten(), **options)


def next_token(model, batch, **options):
    return cross_entropy(model(batch["inputs"]), batch["targets"], **options)
