"""Tries the model at the start, and refuses one whose lanes depend on state that is not saved."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

import torch
from torch import nn

from .attributes import Change, Snapshot, names_of
from .digests import digest, rough
from .errors import InputError
from .loading import saved_name

RunLane = Callable[[int], str]
"""Runs lane 0 or 1 from the run's weights and buffers, and returns a digest of its results."""
_FAR = 720_720_000
"""More calls than any warm-up has, and a multiple of the usual periods."""
_MOST_SUSPECTS = 16


def _refuse(what: str, culprits: list[Change]) -> NoReturn:
    if not culprits:
        raise InputError(
            "the same batch, weights and seed give two results, so something keeps state or draws "
            "random numbers of its own. Draw from the global generator of torch, random or numpy"
        )
    raise InputError(
        f"{names_of(culprits)} {what}, and no checkpoint would hold it. Keep such state in a "
        "persistent buffer of the model, take the step from the loss's third argument, and "
        "draw from the global generator of torch, random or numpy"
    )


def _number(value: Any) -> float | None:
    is_number = type(value) in (int, float) or (torch.is_tensor(value) and value.numel() == 1)
    return float(value.real) if is_number else None


class Trial:
    def __init__(self, run: RunLane, **roots: Any) -> None:
        self._run = run
        self._roots = roots
        self._start = Snapshot(**roots)

    def check(self) -> set[str]:
        """Returns the names of what the lanes changed harmlessly. It undoes those changes."""
        start, run = self._start, self._run
        try:
            first = run(0)
            once = {change.name: change.now for change in start.changes()}
            after_first = Snapshot(**self._roots)
            second = run(1)
            again = run(0)
            changes = start.changes()
            if generators := after_first.advanced_generators():
                _refuse("moves on as the model runs", generators)
            if again != first:
                self._blame(0, first, after=[0, 1])
            if changes:
                start.restore()
                if (fresh := run(1)) != second:
                    self._blame(1, fresh, after=[0])
            for change in changes:
                self._check_counter(change, once.get(change.name), first)
            return {change.name for change in changes}
        finally:
            start.restore()

    def _blame(self, lane: int, expected: str, after: Iterable[int]) -> NoReturn:
        """Names what brings the expected result back when it is undone."""
        suspects = self._start.changes()
        self._start.restore()
        if self._run(lane) != expected:
            _refuse("", [])
        culprits = []
        for suspect in suspects[:_MOST_SUSPECTS]:
            self._start.restore()
            for earlier in after:
                self._run(earlier)
            suspect.undo()
            if self._run(lane) == expected:
                culprits.append(suspect)
        _refuse("changes as the model runs, which changes its results", culprits or suspects)

    def _check_counter(self, change: Change, once: Any, expected: str) -> None:
        """A count of calls may matter only later, as at the end of a warm-up."""
        before, first, last = map(_number, (change.before, once, change.now))
        if before is None or first is None or last is None:
            return
        if not before < first < last or not all(value.is_integer() for value in (first, last)):
            return
        for value in (_FAR, _FAR - int(first - before)):
            self._start.restore()
            is_tensor = torch.is_tensor(change.before)
            change.write(torch.full_like(change.before, value) if is_tensor else value)
            if self._run(0) != expected:
                _refuse("counts as the model runs, which changes its results later", [change])


def constants_of(model: nn.Module) -> dict[str, str]:
    """Digests of the tensors that the model holds, and that its state_dict lacks."""
    found = {}
    for path, module in model.named_modules(prefix="model"):
        unsaved = {key: module._buffers.get(key) for key in module._non_persistent_buffers_set}
        for key, value in (vars(module) | unsaved).items():
            if type(value) is torch.Tensor and not value.is_meta:
                found[saved_name(f"{path}.{key}")] = digest(value, rough)
    return found


def check_constants(own: Mapping[str, str], other: Mapping[str, str], where: str) -> None:
    for name in sorted(own.keys() & other.keys()):
        if own[name] != other[name]:
            raise InputError(
                f"`{name}` is not the same {where}, and no checkpoint holds it. Register it as a "
                "persistent buffer, or if it is random, call stint.init() before making the model. "
                "For a change on purpose, give --allow-change model"
            )
