"""What a loss returns."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import torch

from .errors import InputError

IGNORED_LABEL = -100


@dataclass
class Mean:
    """A mean over `count` things, such as labelled tokens. If there are none, it may be NaN."""

    value: torch.Tensor | float
    count: torch.Tensor | float


@dataclass
class Sum:
    """Is added up over a pass, in any shape."""

    value: torch.Tensor | float


@dataclass
class Gather:
    """Is joined along its first axis over a pass of validation, in the order of the samples."""

    value: torch.Tensor


class Root(Mean):
    """An RMSE: its square is a mean."""


class Exponential(Mean):
    """A perplexity: its logarithm is a mean."""


Value = Mean | Sum | Gather


@functools.cache
def _merging_of(name: str) -> str:
    from .native import core  # A loss that returns a Mean should also run where no MPI is.

    return core.merging_of(name)


def _check_labels(batch: object) -> None:
    if isinstance(batch, Mapping):
        labels = batch.get("labels")
    else:
        labels = batch[-1] if isinstance(batch, list | tuple) and len(batch) > 1 else None
    is_labels = isinstance(labels, torch.Tensor) and labels.dtype == torch.int64
    if is_labels and labels is not None and (labels == IGNORED_LABEL).any():
        raise InputError(
            "the batch's labels hold -100, so the loss is probably no mean over its samples. "
            "Return stint.Mean(loss, count), with the number of labels that it is a mean over, or "
            "for a Hugging Face model use stint.hf.loss"
        )


def _checked(name: str, item: object, samples: int) -> Value:
    if isinstance(item, Sum | Gather) and name != "loss":
        return item
    mean = item if isinstance(item, Mean) else Mean(item, samples)  # type: ignore[arg-type]
    for part in (mean.value, mean.count):
        if isinstance(part, torch.Tensor) and (part.numel() != 1 or part.is_complex()):
            raise InputError(
                f"'{name}' must be one real number, and is {part.dtype} of the shape "
                f"{list(part.shape)}: take its mean, or for a metric use stint.Sum or stint.Gather"
            )
        if not hasattr(part, "__float__"):
            raise InputError(
                f"'{name}' is a {type(part).__name__}. A loss returns a tensor, a stint.Mean, or a "
                "dict of those with 'loss' among them"
            )
    return mean


def _by_name(name: str, mean: Mean, loss: Mean) -> Mean:
    """For a bare number, whose name may tell that it is no mean over samples."""
    merging = _merging_of(name)
    if merging == "impossible":
        raise InputError(
            f"the mean of '{name}' over batches is not that of the whole set. Return what it is "
            "computed from, as stint.Gather or stint.Sum, and compute it in `summarize`. If it is "
            "a mean over samples, return stint.Mean(value, samples)"
        )
    kind = {"square": Root, "logarithm": Exponential}.get(merging)
    return kind(mean.value, loss.count) if kind else mean


def read_result(result: object, batch: object, samples: int) -> tuple[Mean, dict[str, Value]]:
    """The loss, and all else by name. `batch` is on the host."""
    named = dict(result) if isinstance(result, Mapping) else {"loss": result}
    if "loss" not in named:
        raise InputError(f"the loss returned {', '.join(map(str, named))}, but no 'loss'")
    if not isinstance(named["loss"], Mean):
        _check_labels(batch)
    values = {str(name): _checked(name, item, samples) for name, item in named.items()}
    loss = values.pop("loss")
    assert isinstance(loss, Mean)
    for name, item in named.items():
        if isinstance(mean := values.get(str(name)), Mean) and not isinstance(item, Mean):
            values[str(name)] = _by_name(str(name), mean, loss)
    return loss, values
