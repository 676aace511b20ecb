"""Turns the core's orders into batches, for training and for validation."""

import bisect
import itertools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch

from . import seeds
from .digests import digest, rough
from .errors import InputError
from .native import core
from .samples import Collate, FileSamples, Samples, has_rows, samples_of
from .seeds import Purpose, key_of, mix
from .settings import FOR_FILES, Settings
from .streams import Streams
from .workers import Batch, Order

Indices = Callable[[int, int], Iterable[int]]
_MOST_STREAMED = 100_000
"""Samples of a stream that validation keeps in memory, unless `val_samples` asks for more."""


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def implied_paths(data: object, val_data: object, may_split: bool) -> dict[str, Any]:
    if not is_path(data) and data is not None:
        return {}
    implied: dict[str, Any] = {} if data is None else {"data-path": data}
    if val_data is None and may_split:
        return implied
    return implied | ({"val-path": val_data} if is_path(val_data) else {"val-fraction": 0})


def _shard(name: str, rows: int, value: str) -> dict[str, Any]:
    return {"name": name, "rows": rows, "digest": value}


class Training:
    """One of: epochs over samples, weighted draws from them, `indices`, or a stream."""

    def __init__(
        self,
        source: Samples | Streams,
        weights: Any,
        indices: Indices | None,
        settings: Settings,
    ) -> None:
        self.source = source
        self._indices = indices
        self._seed = settings["seed"]
        self._bounds = None
        if (weights is not None) + (indices is not None) + isinstance(source, Streams) > 1:
            raise InputError("give only one of a stream, `sample_weights` and `indices`")
        self.size = len(source) if isinstance(source, Samples) and indices is None else None
        if weights is not None:
            values = torch.as_tensor(weights, dtype=torch.float64, device="cpu").numpy()
            if values.shape != (self.size,) or not (
                values.min() >= 0 and 0 < values.sum() < np.inf
            ):
                raise InputError(
                    f"sample_weights must be {self.size} finite numbers, one for each training "
                    "sample, with none below 0 and not all 0"
                )
            self._bounds = values.cumsum()
            settings.refuse(["no-shuffle"], "sample_weights draw at random")
        if self.size is None:
            self._check_endless(settings)

    def _check_endless(self, settings: Settings) -> None:
        what = "a run with `indices`" if self._indices else "a stream"
        is_limited = any(settings[name] for name in ("max-steps", "max-run-time"))
        if settings["epochs"] or not (is_limited or settings["val-every"]):
            raise InputError(f"{what} has no epochs: end it with max_steps")
        if settings["patience"] and not settings["val-every"]:
            raise InputError(f"{what} has no epochs, so patience needs val_every")
        if settings["schedule"] in ("cosine", "step"):
            raise InputError(
                f"{what} has no epochs, and schedule '{settings['schedule']}' goes by them"
            )
        settings.refuse(["no-shuffle", "save-interval"], f"{what} has no epochs")

    def identity(self) -> dict[str, Any]:
        if isinstance(self.source, Streams):
            return {"rows": "a stream", "shards": [_shard("data", 0, self.source.identity())]}
        value = digest([self.source.identity("data"), digest(self._bounds, rough)])
        kind = "chosen by `indices`" if self._indices else "samples"
        return {"rows": kind, "shards": [_shard("data", len(self.source), value)]}

    def read(self, order: Order) -> Batch:
        source = self.source
        if isinstance(source, Streams):
            return source.read(order)
        step, epoch, lane, places = order
        rows, key = places, key_of(Purpose.SAMPLE, self._seed, epoch)
        if self._indices:
            seeds.seed(key := key_of(Purpose.CHOICE, self._seed, step, lane))
            rows = [int(row) for row in self._indices(step, lane)]
            places = list(range(len(rows)))
            for row in (row for row in rows if not 0 <= row < len(source)):
                raise InputError(
                    f"indices({step}, {lane}) gives {row}, and the data has {len(source)} samples"
                )
        elif self._bounds is not None:
            draws = key_of(Purpose.CHOICE, self._seed, epoch)
            shares = np.array([mix(draws, place) >> 11 for place in places]) / (1 << 53)
            rows = self._bounds.searchsorted(shares * self._bounds[-1], "right").tolist()
        # A weight is for a window where the first epoch has it.
        stays = self._bounds is not None and isinstance(source, FileSamples) and source.rows.window
        drawn = 0 if stays else epoch
        content = source.batch(rows, lambda at: mix(key, places[at]), drawn) if rows else None
        return Batch(content, len(rows), epoch)

    def trial_batch(self, which: int, batch_size: int) -> Batch:
        """The first lane or the last, or for data with no end, those of the first two steps."""
        if isinstance(self.source, Streams):
            return self.source.first_batch(which)
        rows = range(self.size or 0)
        return self.read((which, 0, 0, list(rows[-batch_size:] if which else rows[:batch_size])))


class Validation:
    """The sets follow each other in one pass. Each starts a lane, so that no batch mixes two."""

    def __init__(self, sets: Mapping[str, Samples], settings: Settings) -> None:
        self._seed = settings["seed"]
        self._batch_size = settings["val-batch-size"] or settings["batch-size"]
        self._whole = sets
        self.sets = {}
        for name, whole in sets.items():
            count = min(len(whole), settings["val-samples"] or len(whole))
            spread = [at * len(whole) // count for at in range(count * (count < len(whole)))]
            self.sets[name] = whole.part(spread) if spread else whole
        lanes = [-(-len(own) // self._batch_size) for own in self.sets.values()]
        *self._starts, self.size = itertools.accumulate(
            (count * self._batch_size for count in lanes), initial=0
        )

    def identity(self) -> dict[str, Any]:
        names = {
            f"val_data[{key!r}]" if key else "val_data": own for key, own in self._whole.items()
        }
        shards = [_shard(name, len(own), own.identity(name)) for name, own in names.items()]
        return {"rows": "samples", "shards": shards}

    def read(self, order: Order) -> Batch:
        number = bisect.bisect_right(self._starts, order[3][0]) - 1
        name, own = list(self.sets.items())[number]
        first = order[3][0] - self._starts[number]
        places = list(range(first, min(first + self._batch_size, len(own))))
        key = key_of(Purpose.VALIDATION, self._seed)
        content = own.batch(places, lambda at: mix(key, places[at]))
        return Batch(content, len(places), set_name=name)


def whole_set(data: Any, collate: Collate | None, name: str, most: int | None) -> Samples:
    """For validation, which reads a stream once, and keeps its samples."""
    if is_path(data):
        raise InputError(
            f"{name} may be a path only beside a path of training data, and as the only set, so "
            "that both are scaled and numbered alike"
        )
    is_iterable = isinstance(data, torch.utils.data.IterableDataset) or hasattr(data, "state_dict")
    if not has_rows(data) and (callable(data) or is_iterable):
        seeds.seed(0)
        stream = data(0, 1) if callable(data) else data
        data = list(itertools.islice(stream, most or _MOST_STREAMED + 1))
        if len(data) > (most or _MOST_STREAMED):
            raise InputError(f"{name} streams over {_MOST_STREAMED} samples: give val_samples")
    return samples_of(data, collate, name)


def open_sides(
    data: Any,
    val_data: Any,
    collate: Collate | None,
    files: tuple["core.FileRows | None", "core.FileRows | None"],
    settings: Settings,
) -> tuple[Samples | Streams, dict[str, Samples]]:
    """The training data, and the validation sets by name. The core has opened `files`."""
    named = val_data if isinstance(val_data, Mapping) else {"": val_data}
    if files[1] is not None and val_data is not None and not is_path(val_data):
        raise InputError("the script gives val_data, so no flag may name or split off other data")
    sets: dict[str, Samples] = {}
    if files[1] is not None:
        sets[""] = FileSamples(files[1], collate)
    elif val_data is not None:
        most = settings["val-samples"]
        sets = {str(key): whole_set(own, collate, "val_data", most) for key, own in named.items()}
    if files[0] is not None:
        return FileSamples(files[0], collate), sets
    if callable(data) and not has_rows(data):
        settings.refuse(["val-fraction", "num-samples"], "the data is a stream")
        return Streams(data, collate, settings["seed"]), sets
    train = samples_of(data, collate, "data")
    train = train.part(range(min(len(train), settings["num-samples"] or len(train))))
    if not settings["val-fraction"]:
        return train, sets
    if sets:
        raise InputError("val_data is given, and val_fraction would split some off: give one")
    order = np.random.RandomState(settings["split-seed"] % (1 << 32)).permutation(len(train))
    if settings["split-by"] == "tail":
        order = np.arange(len(train))[::-1]
    held = round(settings["val-fraction"] * len(train))
    if not 0 < held < len(train):
        raise InputError(f"val_fraction leaves one side of the {len(train)} samples empty")
    return train.part(sorted(order[held:].tolist())), {
        "": train.part(sorted(order[:held].tolist()))
    }


def check_flags_fit(data: object, settings: Settings) -> None:
    if data is None and not settings["data-path"]:
        raise InputError("no data: give stint.train a dataset, a path or a stream")
    if data is not None and not is_path(data):
        names = FOR_FILES if settings["split-by"] == "tail" else [*FOR_FILES, "split-by"]
        settings.refuse(names, "it is for files that Stint reads, and the script gives a dataset")
