"""Runs the user's loss on one batch, in the right mode and precision, from a seed."""

import copy
import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn

from . import seeds
from .errors import InputError
from .host import set_until

Loss = Callable[..., Any]
_AUTOCAST = {"bf16": torch.bfloat16, "fp16": torch.float16}


@dataclasses.dataclass(frozen=True)
class Progress:
    """A loss's third argument."""

    step: int
    """The steps that are done."""
    epoch: int
    total_steps: int | None
    """Where the schedule ends, if the run's limits tell."""
    device: torch.device


def takes_progress(function: Loss) -> bool:
    if not callable(function):
        raise InputError("the loss must be a function of the model and a batch")
    if isinstance(function, nn.modules.loss._Loss):
        raise InputError(
            f"the loss gets the model and a batch, so {type(function).__name__} goes inside one, "
            "as in `lambda model, batch: criterion(model(batch[0]), batch[1])`"
        )
    called = function.forward if isinstance(function, nn.Module) else function
    places = inspect.signature(called).parameters.values()
    named = [item for item in places if item.kind <= item.POSITIONAL_OR_KEYWORD]
    return len(named) > 2 and named[2].default is inspect.Parameter.empty


def moved(batch: Any, device: torch.device) -> Any:
    if isinstance(batch, torch.Tensor):
        return batch.to(device, non_blocking=True)
    if hasattr(batch, "to"):
        # Some move themselves, and the host's batch is still to be read.
        return copy.copy(batch).to(device)
    if isinstance(batch, list | tuple):
        return getattr(batch, "_make", type(batch))([moved(item, device) for item in batch])
    if isinstance(batch, MutableMapping):
        batch = copy.copy(batch)
        batch.update({key: moved(item, device) for key, item in batch.items()})
    elif dataclasses.is_dataclass(batch):
        batch = copy.copy(batch)
        for field in dataclasses.fields(batch):
            object.__setattr__(batch, field.name, moved(getattr(batch, field.name), device))
    return batch


class Modes:
    """In training, a module whose weights are all frozen keeps the mode that it came in."""

    def __init__(self, model: nn.Module, trained: Iterable[nn.Parameter], end: ExitStack) -> None:
        self._model = model
        self._now: bool | None = None
        ids = {*map(id, trained)}
        self._frozen: dict[nn.Module, bool] = {}
        for module in model.modules():
            end.callback(setattr, module, "training", module.training)
            weights = {*map(id, module.parameters())}
            if weights and not weights & ids and module not in self._frozen:
                self._frozen |= {part: part.training for part in module.modules()}

    def enter(self, training: bool) -> None:
        if training == self._now:
            return
        self._now = training
        self._model.train(training)
        for module, mode in self._frozen.items() if training else ():
            module.training = mode

    def forget(self) -> None:
        """A callback may have switched them, which would not outlast a restart."""
        self._now = None


class Lanes:
    def __init__(
        self, model: nn.Module, settings: Mapping[str, Any], device: torch.device, end: ExitStack
    ) -> None:
        self._model = model
        self._device = device
        precision = settings["precision"]
        if precision == "mixed":
            precision = "fp16" if device.type == "cuda" else "bf16"
        self._dtype = _AUTOCAST.get(precision)
        self._is_inside = False
        if torch.distributed.is_available():
            self._refuse_collectives(end)

    def _refuse_collectives(self, end: ExitStack) -> None:
        """Every collective asks this one function first."""
        home = torch.distributed.distributed_c10d
        original = home._rank_not_in_group

        def guarded(group: Any) -> bool:
            caller = sys._getframe(1).f_code.co_name
            if self._is_inside and not caller.startswith(("get_", "_get_")):
                raise InputError(
                    f"torch.distributed.{caller} is called inside a lane, which cannot see any "
                    "other. Return stint.Mean, stint.Sum or stint.Gather, or use larger lanes"
                )
            return original(group)

        set_until(end, home, "_rank_not_in_group", guarded)

    def run(
        self, function: Loss, batch: Any, more: tuple[Progress, ...], key: int, training: bool
    ) -> Any:
        if self._device.type != "cpu":
            batch = moved(batch, self._device)
        seeds.seed(key, self._device)
        self._is_inside = True
        try:
            with torch.set_grad_enabled(training):
                if self._dtype is None:
                    return function(self._model, batch, *more)
                with torch.autocast(self._device.type, self._dtype):
                    return function(self._model, batch, *more)
        except KeyError as error:
            if isinstance(batch, Mapping):
                vars(error).setdefault("__notes__", []).append(f"The batch has {list(batch)}")
            raise
        finally:
            self._is_inside = False
            # It holds the weights that were cast, and outlives the lane under any outer autocast.
            torch.clear_autocast_cache()
