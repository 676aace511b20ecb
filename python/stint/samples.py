"""Data with a length: a dataset, or files that the core reads. Each sample has its own seed."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset, default_collate

from . import seeds
from .attributes import Snapshot, names_of
from .digests import digest, rough
from .errors import InputError
from .native import core
from .passing import with_retries

Collate = Callable[[list[Any]], Any]
_PROBES = 3


class Samples:
    """`keys` seed the samples of a batch. The last one's random numbers go on into `collate`."""

    uses_processes = True

    def __init__(self, data: Any, collate: Collate | None) -> None:
        self._rows: Sequence[int] = range(len(data))
        while type(data) is Subset:
            self._rows = [int(data.indices[row]) for row in self._rows]
            data = data.dataset
        self._data = data
        self._collate = collate
        self.is_instant = type(data) is TensorDataset and collate is None
        """Whether a batch is one copy for each tensor, which no worker would make sooner."""

    def __len__(self) -> int:
        return len(self._rows)

    def part(self, places: Sequence[int]) -> "Samples":
        part = copy.copy(self)
        is_range = isinstance(places, range) and isinstance(self._rows, range)
        part._rows = self._rows[: len(places)] if is_range else [self._rows[at] for at in places]
        return part

    def batch(self, places: Sequence[int], keys: Callable[[int], int], epoch: int = 0) -> Any:
        is_whole = isinstance(self._rows, range)
        rows = places if is_whole else [self._rows[place] for place in places]
        return self._read(rows, keys, epoch)

    def _read(self, rows: Sequence[int], keys: Callable[[int], int], epoch: int) -> Any:
        if self.is_instant:
            index = torch.tensor(rows, device="cpu")
            return [item.index_select(0, index.to(item.device)) for item in self._data.tensors]

        def read() -> Any:
            samples = []
            for at, row in enumerate(rows):
                seeds.seed(keys(at))
                samples.append(self._data[row])
            return (self._collate or default_collate)(samples)

        return with_retries(read, only_opening=True)

    def objects(self, name: str) -> dict[str, Any]:
        return {name: self._data, "collate": self._collate}

    def identity(self, name: str) -> str:
        """The digest of a few samples. Raises unless each follows from its index and seed."""
        places = sorted({(len(self) - 1) * at // (_PROBES - 1) for at in range(_PROBES)})
        start = Snapshot(**self.objects(name))
        batches = [digests_of(self.batch(places[:1], lambda _: 1))]
        once = Snapshot(**self.objects(name))
        batches += [digests_of(self.batch([at], lambda _: 1)) for at in [*places[1:], places[0]]]
        if batches[0] != batches[-1] or once.advanced_generators():
            raise InputError(
                f"{name}[{places[0]}] does not follow from its index and seed, so "
                f"a resumed run would get other data. Reading changes "
                f"{names_of(start.changes()) or 'something that Stint cannot see'}. Draw from the "
                "global generator of torch, random or numpy, which Stint seeds for each sample, "
                "and keep no count or position"
            )
        return digest([summary for _, summary in batches])


def digests_of(batch: object) -> tuple[str, str]:
    return digest(batch), digest(batch, rough)


class FileSamples(Samples):
    """A batch is a dict of tensors, by the fields' names."""

    uses_processes = False

    def __init__(self, rows: "core.FileRows", collate: Collate | None) -> None:
        if collate is not None:
            raise InputError("`collate` is for a dataset: Stint makes the batches of a path itself")
        super().__init__(rows, None)
        self.rows = rows
        self.fields = rows.fields()

    def _read(self, rows: Sequence[int], keys: Callable[[int], int], epoch: int) -> Any:
        batch = {
            name: torch.empty([len(rows), *shape], dtype=getattr(torch, dtype), device="cpu")
            for name, dtype, shape, _ in self.fields
        }
        self._data.read(rows, epoch, [tensor.data_ptr() for tensor in batch.values()])
        for name, dtype, _, divisor in self.fields:
            if divisor > 1:
                batch[name] = batch[name].float().div_(divisor)
            elif dtype == "int32":
                batch[name] = batch[name].long()
        return batch


def has_rows(data: object) -> bool:
    is_indexed = hasattr(data, "__len__") and hasattr(data, "__getitem__")
    return is_indexed and not isinstance(data, IterableDataset | type)


def samples_of(data: Any, collate: Collate | None, name: str) -> Samples:
    if isinstance(data, DataLoader):
        raise InputError(
            f"{name} is a DataLoader, whose place Stint takes: give its dataset, and `collate`, "
            "`batch_size` and `num_workers` as keywords"
        )
    is_pair = isinstance(data, tuple) and all(hasattr(item, "shape") for item in data)
    if is_pair or isinstance(data, Mapping):
        raise InputError(
            f"{name} is a {type(data).__name__}, whose items are not its samples: give one "
            "dataset, such as a TensorDataset"
        )
    if not has_rows(data):
        raise InputError(
            f"{name} must have __len__ and __getitem__, or be a path or a stream: a function of "
            "(lane, lanes) that gives an iterable with state_dict and load_state_dict"
        )
    if len(data) == 0:
        raise InputError(f"{name} has no sample")
    return Samples(data, collate)
