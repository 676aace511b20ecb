"""A model's saved buffers. Each lane starts from the run's values, which the core keeps.

The modules keep tensors of their own, since one may replace a buffer that its backward pass needs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from .errors import InputError
from .loading import saved_name


class _Buffer(NamedTuple):
    name: str
    holder: dict[str, torch.Tensor | None]
    key: str
    tensor: torch.Tensor


def _can_change(tensor: torch.Tensor) -> bool:
    """The core takes the mean of the lanes' changes to floats, and lane 0's integers."""
    if tensor.layout != torch.strided or tensor.numel() == 0:
        return False
    is_float = tensor.dtype == torch.float32
    return bool(tensor.isfinite().all()) if is_float else tensor.dtype == torch.int64


def refuse_changed(name: str) -> None:
    raise InputError(
        f"a lane changes the buffer {name}. Such a buffer must keep its shape, and be int64, or "
        "float32 and finite, from the start"
    )


class Buffers:
    def __init__(self, model: nn.Module) -> None:
        self._state: list[_Buffer] = []
        self._fixed: list[tuple[str, dict[str, torch.Tensor | None], str]] = []
        seen = set()
        for path, module in model.named_modules():
            for key, tensor in module._buffers.items():
                name = saved_name(f"{path}.{key}".lstrip("."))
                if key in module._non_persistent_buffers_set or id(tensor) in seen:
                    continue
                if tensor is not None and _can_change(tensor):
                    seen.add(id(tensor))
                    self._state.append(_Buffer(name, module._buffers, key, tensor))
                else:
                    self._fixed.append((name, module._buffers, key))
        # One call copies a list of one type at once.
        self._state.sort(key=lambda item: item.tensor.is_floating_point())
        self._own = [item.tensor for item in self._state]

    def describe(self) -> list[tuple[str, str, list[int]]]:
        return [
            (name, "statistic" if tensor.is_floating_point() else "counter", list(tensor.shape))
            for name, _, _, tensor in self._state
        ]

    def bind(self, views: Sequence[torch.Tensor]) -> None:
        self._views = [view.view(own.shape) for view, own in zip(views, self._own, strict=True)]
        self.store()

    def float_ids(self) -> set[int]:
        return {id(own) for own in self._own if own.is_floating_point()}

    def views_of(self, statistics: torch.Tensor) -> dict[int, torch.Tensor]:
        """By id, the float buffers' places in another vector of statistics."""
        pairs = zip(self._own, self._views, strict=True)
        floats = {id(own): view for own, view in pairs if own.is_floating_point()}
        first = min((view.data_ptr() for view in floats.values()), default=0)
        return {
            key: statistics[(view.data_ptr() - first) // 4 :][: view.numel()].view(view.shape)
            for key, view in floats.items()
        }

    def fixed(self) -> dict[str, torch.Tensor | None]:
        return {name: holder[key] for name, holder, key in self._fixed}

    def versions(self) -> list[tuple[int, int]]:
        return [(id(item.holder[item.key]), item.tensor._version) for item in self._state]

    def marks(self) -> list[tuple[int, int]]:
        return [(id(item), 0 if item is None else item._version) for item in self.fixed().values()]

    def check_fixed(self, marks: list[tuple[int, int]]) -> None:
        for (name, _, _), old, new in zip(self._fixed, marks, self.marks(), strict=True):
            if old != new:
                refuse_changed(name)

    def load(self) -> None:
        """From the core into the modules."""
        for _, holder, key, tensor in self._state:
            holder[key] = tensor
        if self._own:
            torch._foreach_copy_([own.detach() for own in self._own], self._views)

    def store(self) -> None:
        current = []
        for name, holder, key, tensor in self._state:
            now = holder[key]
            if now is None or now.shape != tensor.shape:
                return refuse_changed(name)
            current.append(now.detach())
        if current:
            torch._foreach_copy_(self._views, current)
        return None
