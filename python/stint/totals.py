"""A pass's metrics, folded in the order of the lanes, so that the ranks do not matter."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from .errors import InputError
from .values import Exponential, Gather, Mean, Root, Value

Summarize = Callable[[dict[str, Any]], Mapping[str, Any]]
Entries = dict[str, list[Any]]
"""By name: a kind, and then its numbers or tensors on the host."""
_FROM_MEAN: dict[str, Callable[[float], float]] = {
    "mean": float,
    "square": math.sqrt,
    "logarithm": math.exp,
}


def held(values: Mapping[str, Value]) -> dict[str, Value]:
    """Copies that keep no graph alive. It does not wait for a GPU."""

    def copy(part: Any) -> Any:
        return part.detach().clone() if isinstance(part, torch.Tensor) else part

    return {name: type(item)(*map(copy, vars(item).values())) for name, item in values.items()}


def _mean_entry(item: Mean) -> list[Any]:
    kind, value, count = "mean", float(item.value), float(item.count)
    if isinstance(item, Root):
        kind, value = "square", value * value
    elif isinstance(item, Exponential):
        kind, value = "logarithm", math.log(value) if value > 0 else math.nan
    return [kind, value * count if count else 0.0, count]


def entries_of(values: Mapping[str, Value], keeps_rows: bool) -> Entries:
    entries: Entries = {}
    for name, item in values.items():
        if isinstance(item, Mean):
            entries[name] = _mean_entry(item)
        elif not isinstance(item, Gather):
            own = item.value
            value = torch.as_tensor(own, dtype=torch.float64 if isinstance(own, float) else None)
            wide = torch.float64 if value.is_floating_point() else torch.int64
            entries[name] = ["sum", value.to("cpu", wide)]
        elif keeps_rows:
            rows = torch.as_tensor(item.value).cpu()
            entries[name] = ["rows", rows if rows.dim() else rows[None]]
    return entries


class _AbsentError(KeyError):
    pass


class _Named(dict[str, Any]):
    def __missing__(self, name: str) -> None:
        raise _AbsentError(name)


class Totals:
    """Of one set of data."""

    def __init__(self, entries: Entries | None = None) -> None:
        self.entries = entries or {}

    def add(self, lane: Entries) -> None:
        for name, (kind, *parts) in lane.items():
            if name not in self.entries:
                self.entries[name] = [kind, *parts]
                continue
            total = self.entries[name]
            first = int(kind == "rows")
            if kind != total[0]:
                raise InputError(f"'{name}' is a Mean, Sum or Gather in only some of the batches")
            if kind not in _FROM_MEAN and parts[0].shape[first:] != total[1].shape[first:]:
                raise InputError(
                    f"'{name}' has the shape {list(total[1].shape)} in one batch and "
                    f"{list(parts[0].shape)} in another. Only a Gather's first axis may differ: "
                    "pad the others to one length, or flatten it, as in `values[mask]`"
                )
            if kind == "rows":
                total += parts
            else:
                total[1:] = [old + new for old, new in zip(total[1:], parts, strict=True)]

    def _values(self) -> Iterator[tuple[str, Any]]:
        for name, (kind, *parts) in self.entries.items():
            if kind in _FROM_MEAN:
                yield name, _FROM_MEAN[kind](parts[0] / parts[1]) if parts[1] else math.nan
            else:
                yield name, torch.cat(parts) if kind == "rows" else parts[0].clone()

    def metrics(self, summarize: Summarize | None, may_lack: bool = False) -> dict[str, float]:
        """With `may_lack`, a `summarize` that asks for what only validation has is passed over."""
        values = _Named(self._values())
        found = {
            name: float(value)
            for name, value in values.items()
            if isinstance(value, float) or value.dim() == 0
        }
        try:
            more = summarize(values) if summarize and values else {}
        except _AbsentError as error:
            if not may_lack:
                raise InputError(
                    f"summarize asks for {error}, and the loss gave only {', '.join(values)}. "
                    "Return it in the dict of the loss or of val_loss, as stint.Gather or stint.Sum"
                ) from None
            more = {}
        return found | {str(name): float(value) for name, value in more.items()}
