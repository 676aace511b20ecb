"""Finds out whether a model is a language model, by watching its operators on one batch."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional as fn
from torch.overrides import TorchFunctionMode

from .errors import InputError
from .samples import FileSamples
from .values import Mean
from .workers import Batch

NO_LANGUAGE = {"counts_tokens": False, "training": False, "validation": False}
"""Whether the loss's count is of tokens, and whether each pass's loss has a perplexity."""


_Op = Callable[..., Any]
_PRODUCTS = (fn.linear, torch.addmm)
_SCALING = ("mul", "div", "truediv", "rmul", "imul", "itruediv", "where")


class _FoundError(Exception):
    pass


class _Lookups(TorchFunctionMode):
    """Finds the table that gets `tokens`, and ends the pass at the next layer."""

    def __init__(self, tokens: torch.Tensor) -> None:
        self._tokens = tokens.tolist()
        self.vocabulary = 0
        self.too_short = 0
        """The rows of a table of positions that is shorter than a window."""

    def __torch_function__(
        self, func: _Op, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is fn.embedding:
            if args[0].flatten().tolist() == self._tokens:
                self.vocabulary = len(args[1])
            elif args[0].max() >= len(args[1]):
                self.too_short = len(args[1])
        if self.too_short or (self.vocabulary and func in _PRODUCTS):
            raise _FoundError
        return func(*args, **(kwargs or {}))


class _Entropy(NamedTuple):
    classes: int
    labels: int
    mean: float | None
    """None unless it is a plain one."""


class _Losses(TorchFunctionMode):
    def __init__(self) -> None:
        self.tables: list[int] = []
        """The rows of each embedding that was used."""
        self.entropies: list[_Entropy] = []
        self._origins: dict[int, tuple[_Entropy, torch.Tensor]] = {}

    def origin(self, tensor: object) -> _Entropy | None:
        """The cross-entropy that it is made of, with no other term, not even one that is 0 now."""
        return self._origins.get(id(tensor), (None,))[0]

    def __torch_function__(
        self, func: _Op, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        named = kwargs or {}
        result = func(*args, **named)
        if func is fn.embedding:
            self.tables.append(len(args[1]))
        if func in (fn.cross_entropy, fn.nll_loss) and not args[1].is_floating_point():
            labels = int((args[1] != named["ignore_index"]).sum())
            mean = float(result.detach().double().sum())
            mean /= 1 if named["reduction"] == "mean" else max(labels, 1)
            is_plain = named["weight"] is None and not named.get("label_smoothing")
            classes = args[0].shape[min(1, args[0].dim() - 1)]
            self.entropies.append(_Entropy(classes, labels, mean if is_plain else None))
            self._origins[id(result)] = self.entropies[-1], result
        elif self._origins and isinstance(result, torch.Tensor):
            self._follow(func, args, result)
        return result

    def _follow(self, func: _Op, args: Sequence[Any], result: torch.Tensor) -> None:
        given = (own for arg in args for own in (arg if isinstance(arg, list | tuple) else [arg]))
        terms = {
            self.origin(own) for own in given if torch.is_tensor(own) and own.is_floating_point()
        }
        if getattr(func, "__name__", "").strip("_") in _SCALING:
            terms.discard(None)
        self._origins.pop(id(result), None)
        if len(terms) == 1 and (origin := terms.pop()):
            self._origins[id(result)] = origin, result


def _eager() -> AbstractContextManager[Any]:
    is_compiled = "torch._dynamo" in sys.modules
    return torch.compiler.set_stance("force_eager") if is_compiled else nullcontext()


def has_embedding(model: nn.Module) -> bool:
    return any(isinstance(module, nn.Embedding) for module in model.modules())


def limit_tokens(model: nn.Module, sides: Iterable[object], run: Callable[[Batch], object]) -> None:
    """Tells files of tokens the size of the table in which the model looks them up.

    On a GPU, a token past its end would break the process, and say nothing of where it lay.
    """
    files = [side for side in sides if isinstance(side, FileSamples) and side.rows.window]
    if not files or not has_embedding(model):
        return
    # Any vocabulary has these, and no positions look like them.
    tokens = (torch.arange(2 * files[0].rows.window, device="cpu") % 3 < 2).long()
    content = {name: tokens.view(2, -1).clone() for name in ("inputs", "targets")}
    lookups = _Lookups(tokens)
    # If the model cannot run, the real batches will show why.
    with _eager(), lookups, suppress(Exception):
        run(Batch(content, 2))
    if lookups.too_short:
        raise InputError(
            f"the window is {files[0].rows.window} tokens, and the model's embedding of positions "
            f"has {lookups.too_short} rows: lower the window"
        )
    for side in files:
        side.rows.vocabulary = lookups.vocabulary


def judge_loss(run: Callable[[], Mean], samples: int, has_windows: bool) -> tuple[bool, bool]:
    """Whether the loss is a mean over tokens, and whether it is their plain cross-entropy."""
    watch = _Losses()
    with _eager(), watch:
        loss = run()
    over_tokens = [
        own
        for own in watch.entropies
        if has_windows
        or (own.classes in watch.tables and samples < own.labels == float(loss.count))
    ]
    value, origin = float(torch.as_tensor(loss.value).detach()), watch.origin(loss.value)
    return bool(over_tokens), any(
        own is origin and own.mean is not None and abs(own.mean - value) <= 1e-6 * value
        for own in over_tokens
    )
