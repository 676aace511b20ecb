"""The arguments of `stint.train`, checked against each other and against the flags."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn

from . import optimizers
from .callbacks import Callbacks
from .compiling import compile_keywords
from .data import Data
from .digests import digest
from .feeding import Indices, implied_paths
from .job import init_keywords
from .lanes import Loss, takes_progress
from .loading import split_state
from .native import core
from .provenance import describe_code
from .samples import Collate
from .schedules import Schedules
from .settings import Settings
from .totals import Summarize
from .weights import check_model, trained_weights


def _summary(tensors: Mapping[str, torch.Tensor]) -> str:
    shapes = {name: list(tensor.shape) for name, tensor in tensors.items()}
    return f"{len(shapes)} tensors ({digest(shapes)[:8]})"


class Recipe:
    def __init__(
        self,
        model: nn.Module,
        loss: Loss,
        data: object,
        *,
        val_data: object,
        val_loss: Loss | None,
        collate: Collate | None,
        sample_weights: object,
        indices: Indices | None,
        optimizer: object,
        scheduler: object,
        scheduler_interval: str | None,
        compile: bool | Mapping[str, Any],
        summarize: Summarize | None,
        callbacks: Sequence[object],
        keywords: Mapping[str, Any],
        end: ExitStack,
    ) -> None:
        check_model(model)
        self.model = model
        self.losses = {True: loss, False: val_loss or loss}
        for function in self.losses.values():
            takes_progress(function)
        self.summarize = summarize
        self.compile = compile_keywords(compile)
        self.callbacks = Callbacks(callbacks)
        self.optimizer = optimizer
        self.optimizers = optimizers.as_optimizers(optimizer)
        implied = implied_paths(
            data, val_data, indices is None and sample_weights is None
        ) | optimizers.implied_settings(optimizer, self.optimizers)
        self.settings = Settings(implied, init_keywords(), keywords)
        self.data = Data((data, val_data), collate, (sample_weights, indices), self.settings)
        self.schedules = Schedules(self.optimizers, scheduler, scheduler_interval, self.settings)
        self.schedules.put_back_at(end)
        if self.optimizers and optimizers.apply_flags(self.optimizers, self.settings):
            self.schedules.follow_flag()
        self.code = describe_code()
        self._objects = {
            "model": type(getattr(model, "_orig_mod", model)).__name__,
            "model-config": _summary(split_state(model.state_dict())[0]),
            "freeze": f"all but {_summary(self.trained())}",
            **optimizers.describe(self.optimizers),
            **self.schedules.describe(),
        }

    def describe(self) -> dict[str, Any]:
        compiled = {"compile": str(self.compile or "off")}
        backend = f"PyTorch {torch.__version__}"
        return {"backend": backend, "code": self.code | compiled, "objects": self._objects}

    def trained(self) -> dict[str, nn.Parameter]:
        held = [
            id(own) for group in optimizers.groups_of(self.optimizers) for own in group["params"]
        ]
        names = self.settings.names
        return trained_weights(
            self.model, held if self.optimizers else None, names("freeze"), names("train-only")
        )

    def lower_is_better(self) -> bool:
        return core.lower_is_better(self.settings.layers)

    def move_to(self, device: torch.device) -> None:
        for module in (self.model, *self.losses.values()):
            if isinstance(module, nn.Module):
                module.to(device)
        for item in self.optimizers:
            if item.state:  # Loading moves it to where the weights are.
                item.load_state_dict(item.state_dict())
