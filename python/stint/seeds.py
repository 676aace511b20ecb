"""Random numbers that follow from their place in the run alone."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, auto

import numpy as np
import torch

_MASK = (1 << 64) - 1


class Purpose(IntEnum):
    """New ones go last, since the numbers decide every run's bits."""

    SAMPLE = auto()
    VALIDATION = auto()
    CHOICE = auto()
    STREAM = auto()
    OPTIMIZER = auto()
    CALLBACK = auto()
    TRIAL = auto()


def mix(key: int, part: int) -> int:
    """The finaliser of SplitMix64."""
    key = (key + part + 0x9E3779B97F4A7C15) & _MASK
    key = ((key ^ key >> 30) * 0xBF58476D1CE4E5B9) & _MASK
    key = ((key ^ key >> 27) * 0x94D049BB133111EB) & _MASK
    return key ^ key >> 31


def key_of(purpose: Purpose, *parts: int) -> int:
    key = mix(0, purpose)
    for part in parts:
        key = mix(key, part)
    return key


def seed(key: int, device: torch.device | None = None) -> None:
    """Twenty times as fast as `torch.manual_seed`, which goes through every kind of device."""
    torch.default_generator.manual_seed(key)
    if device is not None and device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(key)
    random.seed(key)
    # From the same 32 bits, NumPy would draw what PyTorch does.
    np.random.seed((key >> 32 ^ key) & 0xFFFFFFFF)


def seed_all(number: int) -> None:
    """As a script would, before it builds its model."""
    torch.manual_seed(number)
    random.seed(number)
    np.random.seed(number & 0xFFFFFFFF)


@contextmanager
def kept(device: torch.device) -> Iterator[None]:
    """Leaves the global generators as they were."""
    states = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
