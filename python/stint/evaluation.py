"""`stint.evaluate`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from .failures import together
from .lanes import Loss
from .meters import VALIDATION, Meters
from .passes import pass_of
from .samples import Collate
from .totals import Summarize, entries_of
from .values import read_result
from .workers import Batch


def evaluate(
    model: nn.Module,
    loss: Loss,
    data: object,
    *,
    collate: Collate | None = None,
    summarize: Summarize | None = None,
    **flags: Any,
) -> dict[str, float]:
    """Returns `val_loss`, `val_examples` and the other metrics of validation, on all ranks."""
    meters, sums = Meters(summarize), [0.0, 0.0, 0]

    def score(run: Callable[[], tuple[Batch, Any] | None]) -> object:
        if (done := run()) is None:
            return None
        batch, result = done
        mean, others = read_result(result, batch.content, batch.samples)
        meters.add_lane(batch.set_name, mean, others)
        return [*entries_of({"loss": mean}, False)["loss"][1:], batch.samples]

    with pass_of(model, loss, flags) as one:
        one.open(data, collate, needs_targets=True)
        for run in one.rounds():
            for own in filter(None, together(lambda run=run: score(run))):  # type: ignore[misc]
                sums = [old + new for old, new in zip(sums, own, strict=True)]
            meters.end_round(training=False, counts=True)
        others = together(lambda: meters.metrics(VALIDATION))[0]
    found = {"loss": sums[0] / sums[1] if sums[1] else torch.nan, "examples": sums[2], **others}
    return {f"val_{name}": value for name, value in found.items()}
