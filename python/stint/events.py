"""What happens between steps: the schedulers' steps, the callbacks, and their effects."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from . import seeds
from .attributes import Snapshot, names_of
from .callbacks import EVENTS, Context
from .digests import digest
from .errors import InputError
from .failures import together
from .lanes import Modes
from .recipe import Recipe
from .seeds import Purpose, key_of
from .weights import Weights

_INTERVALS = {"step": "step", "epoch_end": "epoch", "validation": "validation"}
_LASTING = ("step", "epoch_end", "validation")
"""The other events come when the cluster has it so, or as often as the log is wanted."""


class Events:
    def __init__(self, recipe: Recipe, weights: Weights, modes: Modes, context: Context) -> None:
        self._recipe, self._weights, self._modes = recipe, weights, modes
        self._callbacks, self._schedules = recipe.callbacks, recipe.schedules
        self.context = context
        self._before_the_end: dict[str, object] | None = None
        self._outsiders: dict[str, nn.Module] = {}
        if self._callbacks.methods["step"]:
            reached = Snapshot(loss=recipe.losses[True]).modules
            own = set(recipe.model.modules())
            self._outsiders = {name: item for name, item in reached.items() if item not in own}

    def state(self) -> dict[str, object]:
        """An extended run must not remember a validation that only a limit called for."""
        return self._before_the_end or {
            "schedules": self._schedules.state(),
            "callbacks": self._callbacks.state(),
        }

    def _outside_digests(self) -> dict[str, str]:
        return {
            name: digest([*item.parameters(recurse=False), *item.buffers(recurse=False)])
            for name, item in self._outsiders.items()
        }

    def call(self, event: str, record: Mapping[str, Any]) -> None:
        if not self._callbacks.methods[event]:
            return
        context, buffers = self.context, self._weights.buffers
        key = key_of(Purpose.CALLBACK, context.settings["seed"], context.step, EVENTS.index(event))
        buffers.load()
        versions = buffers.versions()
        outside = self._outside_digests() if event == "step" else {}
        copied = self._recipe.data.copied_to_workers() if event in _LASTING else None
        seeds.seed(key, context.device)
        self._callbacks.call(event, context, record)
        self._modes.forget()
        if outside:
            self._check_outside(outside)
        if copied and (changes := copied.changes()):
            raise InputError(
                f"on_{event} changes {names_of(changes)}, which the workers' copies would not "
                "follow. Use `indices`, or do it in the loss, by its step"
            )
        if event == "before_update" and buffers.versions() != versions:
            raise InputError("on_before_update changes a buffer, which only on_step can do")
        if (event in _LASTING and not record.get("partial")) or (event, context.step) == (
            "start",
            0,
        ):
            buffers.store()

    def _check_outside(self, before: dict[str, str]) -> None:
        """Once in each launch, since it reads all their weights."""
        for name, value in self._outside_digests().items():
            if value != before[name]:
                raise InputError(
                    f"on_step changes `{name}`, which the loss uses and no checkpoint holds. Put "
                    "it into the model, as in nn.ModuleDict"
                )
        self._outsiders = {}

    def before_update(self, gradients: list[torch.Tensor], used: list[bool]) -> list[bool]:
        """Shows the gradients as `.grad`, and returns which of them are still there."""
        weights = self._weights.list
        for weight, view, is_used in zip(weights, gradients, used, strict=True):
            weight.grad = view if is_used else None
        self.call("before_update", {})
        for weight, view in zip(weights, gradients, strict=True):
            if weight.grad is None:
                view.zero_()
            elif weight.grad is not view:
                weight.grad = view.copy_(weight.grad)
        return [weight.grad is not None for weight in weights]

    def notify(
        self, event: str, step: int, epoch: int, record: dict[str, Any]
    ) -> tuple[bool, dict[str, float]]:
        """Collective. Returns whether the run is to finish, and what was logged."""
        self.context.step, self.context.epoch = step, epoch
        if event == "stop":
            self._weights.buffers.load()  # The model is left with the run's own.
        is_partial = "partial" in record
        steps = (
            _INTERVALS.get(event, "") == self._schedules.interval and step > 0 and not is_partial
        )
        methods = self._callbacks.methods
        if not (steps or methods[event] or (event == "step" and methods["before_update"])):
            return False, {}

        def work() -> object:
            if is_partial:
                self._before_the_end = copy.deepcopy(self.state())
            if steps:
                self._schedules.step(record)
            self.call(event, record)
            reply = self._callbacks.take_reply(self.context)
            return reply if any(reply) else None

        replies: list[Any] = [reply or (False, {}) for reply in together(work)]
        return any(stops for stops, _ in replies) and not is_partial, replies[0][1]
