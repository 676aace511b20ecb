"""Runs training and validation lanes on the core's weights, and tries them at the start."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import torch

from .buffers import refuse_changed
from .data import Data
from .digests import digest, exact
from .errors import InputError
from .gradients import Gradients, Ready
from .lanes import Lanes, Loss, Modes, Progress, takes_progress
from .language import NO_LANGUAGE, has_embedding, judge_loss, limit_tokens
from .native import core
from .samples import FileSamples
from .seeds import Purpose, key_of
from .trial import Trial
from .values import Mean, Value, read_result
from .weights import Weights, refuse_written
from .workers import Batch


def _check_missing_values(loss: Mean, batch: object) -> None:
    if not isinstance(batch, Mapping) or not torch.as_tensor(loss.value).isnan().any():
        return
    for name, values in batch.items():
        if torch.is_tensor(values) and values.isnan().any():
            raise InputError(
                f"the loss is NaN, and '{name}' has missing values, which come as NaN. Leave them "
                f"out with `known = ~batch['{name}'].isnan()`, and return "
                "stint.Mean(loss, known.sum())"
            )


class Runner:
    def __init__(
        self,
        weights: Weights,
        losses: Mapping[bool, Loss],
        settings: Mapping[str, Any],
        device: torch.device,
        end: ExitStack,
    ) -> None:
        """`losses` has the function for training under True, and that for validation."""
        self._weights = weights
        self._losses = losses
        self._takes_progress = {key: takes_progress(loss) for key, loss in losses.items()}
        self._device = device
        self._lanes = Lanes(weights.model, settings, device, end)
        self._gradients = Gradients(weights, end)
        self.modes = Modes(weights.model, weights.list, end)
        self.total_steps: int | None = None
        self._loss = Mean(0, 0)

    def forward(
        self, batch: Batch, key: int, training: bool, step: int, epoch: int
    ) -> tuple[Mean, dict[str, Value]]:
        self._loss = Mean(0, 0)
        if batch.samples == 0:
            return self._loss, {}
        weights, buffers = self._weights, self._weights.buffers
        self.modes.enter(training)
        buffers.load()
        versions, marks = weights.versions(), buffers.marks()
        more = (
            (Progress(step, epoch, self.total_steps, self._device),)
            if self._takes_progress[training]
            else ()
        )
        result = self._lanes.run(self._losses[training], batch.content, more, key, training)
        weights.check_unchanged(versions)
        buffers.check_fixed(marks)
        loss, others = read_result(result, batch.content, batch.samples)
        if training:
            self._loss = loss
        return loss, others

    def backward(
        self, factor: float, into: Sequence[torch.Tensor], ready: Ready | None
    ) -> list[int]:
        """Of the loss's sum, times `factor`."""
        mean, self._loss = self._loss, Mean(0, 0)
        # A half could not hold the loss scale.
        loss = torch.as_tensor(mean.value, device=self._device).float()
        if isinstance(mean.count, torch.Tensor):
            scale = (mean.count.detach().double() * factor).to(loss).reshape(loss.shape)
        else:
            scale = torch.full_like(loss, float(mean.count) * factor)
        return self._gradients.backward(loss, scale, into, ready)

    def try_out(self, data: Data, compares: bool) -> dict[str, Any]:
        """Returns the loss's count for each sample, validation's metrics, and what lanes change."""
        weights = self._weights
        views = weights.views_of(torch.zeros(weights.size, device=self._device))
        found: dict[str, Any] = {"count": None, "metrics": None, "changing": set()}

        def run(which: int) -> str:
            core.note_progress()
            key, results = key_of(Purpose.TRIAL, which), []
            if which == 1 and data.validation.size:
                loss, others = self.forward(data.trial_batch(2), key, False, 0, 0)
                found["metrics"] = list(others)
                results.append(loss.value)
            batch = data.trial_batch(which)
            loss, _ = self.forward(batch, key, True, 0, 0)
            count = float(loss.count)
            if count < 0:
                raise InputError(f"the loss is a mean over {count} things")
            if count and isinstance(data.training.source, FileSamples):
                _check_missing_values(loss, batch.content)
            used = self.backward(1 / (count or 1), views, None)
            if count and not used:
                raise InputError("the loss does not depend on any weight that trains")
            if count and found["count"] is None:
                found["count"] = count / batch.samples
            return digest([*results, loss.value, [exact(view) for view in views]])

        before = (
            weights.digests(),
            {key: digest(own) for key, own in weights.buffers.fixed().items()},
        )
        # Each lane of the trial ends in this mode, so undoing its changes leaves the mode alone.
        self.modes.enter(training=True)
        if compares:
            roots = {
                "model": weights.model,
                "loss": self._losses[True],
                "val_loss": self._losses[False],
            }
            try:
                found["changing"] = Trial(run, **roots).check()
            finally:
                self._check_untouched(*before)
        else:
            run(1)
        weights.buffers.load()
        return found

    def limit_tokens(self, data: Data) -> None:
        sides = [data.training.source, *data.validation.sets.values()]
        limit_tokens(self._weights.model, sides, lambda batch: self.forward(batch, 0, True, 0, 0))
        self._end_probe()

    def judge_language(self, data: Data) -> dict[str, bool]:
        """Gives the fields of NO_LANGUAGE."""
        source = data.training.source
        has_windows = isinstance(source, FileSamples) and source.rows.window > 0
        if not (has_windows or has_embedding(self._weights.model)):
            return NO_LANGUAGE

        def judge(which: int) -> tuple[bool, bool]:
            batch, key = data.trial_batch(which), key_of(Purpose.TRIAL, which)
            return judge_loss(
                lambda: self.forward(batch, key, which < 2, 0, 0)[0], batch.samples, has_windows
            )

        # A batch may have no label.
        counts_tokens, training = max(judge(0), judge(1))
        is_same = self._losses[True] is self._losses[False]
        validation = data.validation.size > 0 and (judge(2)[1] or (is_same and training))
        self._end_probe()
        return {"counts_tokens": counts_tokens, "training": training, "validation": validation}

    def _end_probe(self) -> None:
        self._loss = Mean(0, 0)
        self._weights.buffers.load()

    def _check_untouched(self, weights: dict[str, str], fixed: dict[str, str]) -> None:
        """By their values, since a write through `.data` leaves no other trace."""
        for name, value in self._weights.digests().items():
            if value != weights[name]:
                refuse_written(name)
        for name, buffer in self._weights.buffers.fixed().items():
            if digest(buffer) != fixed[name]:
                refuse_changed(name)
