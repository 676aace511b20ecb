"""Runs a lane's backward pass into one of the core's flat gradients."""

import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch

from .errors import InputError
from .weights import Weights

Ready = Callable[[int], None]
"""Tells the core that the gradient is final from this element on."""


def _may_nest(loss: torch.Tensor) -> bool:
    """Whether the graph has a step in Python, which may run a backward pass of its own.

    Reentrant checkpointing does. A weight may then get more gradient after it seemed final.
    """
    seen: set[Any] = set()
    left: list[Any] = [loss.grad_fn]
    while left:
        node = left.pop()
        if node is None or node in seen:
            continue
        is_python = isinstance(node, torch.autograd.function.BackwardCFunction)
        if is_python and type(node).__name__ != "CompiledFunctionBackward":
            return True
        seen.add(node)
        left += (after for after, _ in node.next_functions)
    return False


class Gradients:
    """Each weight's gradient is moved as soon as it is there, so only one is held twice."""

    def __init__(self, weights: Weights, end: ExitStack) -> None:
        self._weights = weights
        self._into: Sequence[torch.Tensor] | None = None
        for place, weight in enumerate(weights.list):
            hook = functools.partial(self._take, place)
            handle = weight.register_post_accumulate_grad_hook(hook)  # type: ignore[no-untyped-call]
            end.callback(handle.remove)

    def _take(self, place: int, weight: torch.Tensor) -> None:
        gradient, weight.grad = weight.grad, None
        if self._into is None:
            raise InputError(
                "the loss or a callback calls backward(), which is Stint's to do. For a gradient "
                "inside the loss, use torch.autograd.grad"
            )
        if gradient is None:
            return
        view = self._into[place]
        if self._used[place]:
            view.add_(gradient.detach())
        elif gradient.is_sparse:
            view.zero_().add_(gradient.detach())
        else:
            view.copy_(gradient.detach())
        self._used[place] = True
        if self._ready and place == self._final - 1:
            while self._final > 0 and self._used[self._final - 1]:
                self._final -= 1
            self._ready(self._weights.offsets[self._final])

    def backward(
        self,
        loss: torch.Tensor,
        scale: torch.Tensor,
        into: Sequence[torch.Tensor],
        ready: Ready | None,
    ) -> list[int]:
        """Fills `into` with the gradient of `scale * loss`, and returns the weights used."""
        self._into, self._used, self._final = into, [False] * len(into), len(into)
        self._ready = None if ready is None or _may_nest(loss) else ready
        try:
            if loss.requires_grad:
                torch.autograd.backward(loss, scale)
        finally:
            self._into = self._ready = None
        if all(self._used):
            return list(range(len(into)))
        torch._foreach_zero_(
            [view for view, used in zip(into, self._used, strict=True) if not used]
        )
        return [place for place, used in enumerate(self._used) if used]
