"""Puts a model's weights on the core's flat memory, and gives them back."""

import json
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch import nn

from . import ending
from .buffers import Buffers
from .digests import exact
from .errors import InputError
from .frozen import Frozen
from .host import set_until
from .loading import AVERAGE_FILE, MODEL_FILE, is_named, saved_name, split_state
from .native import core
from .storage import Files, Tensors
from .trees import flatten, pack, raw_bytes, unpack

_PIECE_BYTES = 1 << 28
CURE_FOR_UNFREEZING = (
    "Give the optimizer all that will train from the start, and until its time comes, set its "
    "`grad` to None in a callback's on_before_update"
)


def check_model(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be an nn.Module, and is a {type(model).__name__}")
    for module in model.modules():
        if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
            raise InputError(f"Stint takes the place of {type(module).__name__}: give its `module`")
    for name, weight in model.named_parameters():
        if nn.parameter.is_lazy(weight) or weight.is_meta:
            raise InputError(f"{name} has no values yet: load them, or run the model on one batch")


def trained_weights(
    model: nn.Module, held: Collection[int] | None, freeze: list[str], train_only: list[str]
) -> dict[str, nn.Parameter]:
    """`held` has the ids of those that the optimizers hold, if they are objects."""
    named = {saved_name(name): weight for name, weight in model.named_parameters()}
    for glob in [*freeze, *train_only]:
        if not any(is_named(name, [glob]) for name in named):
            raise InputError(f"the model has no weight or module '{glob}'")
    if held is not None and not {*held} <= {*map(id, named.values())}:
        raise InputError(
            "the optimizer holds a tensor that the model lacks, so no checkpoint would have it. "
            "Put it into the model, as in nn.ModuleDict, and make the optimizer last"
        )
    trained = {
        name: weight
        for name, weight in named.items()
        if weight.requires_grad
        and weight.numel() > 0
        and (held is None or id(weight) in held)
        and not is_named(name, freeze)
        and (not train_only or is_named(name, train_only))
    }
    if not trained:
        raise InputError("the model has no weight to train")
    owners: dict[int, str] = {}
    for name, weight in trained.items():
        if weight.dtype in (torch.float64, torch.complex128):
            raise InputError(f"{name} is {weight.dtype}, and Stint trains in float32: convert it")
        if (other := owners.setdefault(weight.data_ptr(), name)) != name:
            raise InputError(f"{name} and {other} share memory: tie them as one nn.Parameter")
    return trained


def _real_shape(weight: torch.Tensor) -> list[int]:
    return [*weight.shape, 2] if weight.is_complex() else list(weight.shape)


class Weights:
    """The trained weights are views of one flat vector, and so are their gradients."""

    def __init__(self, model: nn.Module, trained: dict[str, nn.Parameter], end: ExitStack) -> None:
        self.model = model
        self.trained = trained
        self.list = list(trained.values())
        self.buffers = Buffers(model)
        self.offsets: list[int] = []
        self.size = 0
        """Of the parameters' part of a flat vector."""
        self._end = end
        self._all = dict(model.named_parameters())
        ids = {*map(id, self.list)}
        self._frozen = {name: own for name, own in self._all.items() if id(own) not in ids}
        model.zero_grad()
        for module in model.modules():
            # On a GPU it would move the weights. cuDNN copies them for each call instead.
            if isinstance(module, nn.RNNBase):
                vars(module)["flatten_parameters"] = lambda: None
                end.callback(vars(module).pop, "flatten_parameters")
        for weight in self._frozen.values():
            set_until(end, weight, "requires_grad", False)

    def describe(self) -> list[tuple[str, str, list[int]]]:
        own = [(name, "trained", _real_shape(weight)) for name, weight in self.trained.items()]
        return own + self.buffers.describe()

    def bind(self, views: Sequence[torch.Tensor], offsets: list[int], flat: torch.Tensor) -> None:
        self.offsets, self._flat = offsets, flat
        # Dense, and in the weight's own order of axes, as for channels_last.
        self._strides = [torch.empty_like(weight, device="meta").stride() for weight in self.list]
        self._end.callback(self._release, [weight.dtype for weight in self.list])
        for weight, view in zip(self.list, self.views_of(flat), strict=True):
            weight.data = view.copy_(weight.detach())
        self._addresses = [weight.data_ptr() for weight in self.list]
        self.buffers.bind(views[len(self.list) :])

    def views_of(self, flat: torch.Tensor) -> list[torch.Tensor]:
        views = []
        for weight, offset, strides in zip(self.list, self.offsets, self._strides, strict=True):
            part = flat[offset : offset + weight.numel() * (1 + weight.is_complex())]
            part = torch.view_as_complex(part.view(-1, 2)) if weight.is_complex() else part
            views.append(part.as_strided(weight.shape, strides))
        return views

    def _release(self, dtypes: Iterable[torch.dtype]) -> None:
        for weight, dtype in zip(self.list, dtypes, strict=True):
            weight.grad = None
            weight.data = weight.data.to(dtype, copy=True)

    def versions(self) -> list[int]:
        return [weight._version for weight in self._all.values()]

    def check_unchanged(self, versions: list[int]) -> None:
        """Raises if a lane has written to a weight, or anything has moved one."""
        addresses = [weight.data_ptr() for weight in self.list]
        if addresses != self._addresses:
            moved = zip(self.trained, addresses, self._addresses, strict=True)
            raise InputError(
                f"{next(name for name, now, old in moved if now != old)} was moved to other memory "
                "while it trains. Call `.to` before stint.train, and write to it only in place"
            )
        for name in (name for name, weight in self._frozen.items() if weight.requires_grad):
            raise InputError(f"{name} was unfrozen while the run trains. {CURE_FOR_UNFREEZING}")
        for name in (name for name, weight in self.trained.items() if not weight.requires_grad):
            raise InputError(
                f"{name} was frozen while the run trains, which a resume would forget. Set its "
                "`grad` to None in a callback's on_before_update instead"
            )
        if (now := self.versions()) != versions:
            pairs = zip(self._all, now, versions, strict=True)
            refuse_written(next(name for name, new, old in pairs if new != old))

    def digests(self) -> dict[str, str]:
        return {name: exact(weight) for name, weight in self._all.items()}

    def take_from_root(self) -> list[str]:
        """Collective. It sends only the tensors that differ, and returns their names."""
        if ending.size() == 1:
            return []
        tensors = split_state(self.model.state_dict())[0]
        own = {name: (list(item.shape), exact(item)) for name, item in tensors.items()}
        ranks = [unpack(part) for part in core.all_gather(pack(own))]
        shapes = [{name: shape for name, (shape, _) in rank.items()} for rank in ranks]
        if any(other != shapes[0] for other in shapes):
            raise InputError("the ranks have built models with different tensors or shapes")
        others = [name for name in tensors if any(rank[name] != own[name] for rank in ranks)]
        for tensor in map(tensors.__getitem__, others):
            whole = tensor.cpu().contiguous().clone()
            for piece in torch.split(raw_bytes(whole), _PIECE_BYTES):
                sent = core.broadcast(piece.numpy().tobytes() if ending.rank() == 0 else b"")
                piece.numpy().data[:] = sent
                core.note_progress()
            tensor.copy_(whole)
        return others

    def _averaged(self, average: torch.Tensor) -> dict[int, torch.Tensor]:
        """By the id of the model's own tensor."""
        views = dict(zip(map(id, self.list), self.views_of(average), strict=True))
        return views | self.buffers.views_of(average[self.size :])

    def add_files(self, files: Files, average: torch.Tensor | None, frozen: Frozen) -> None:
        tensors, others = split_state(self.model.state_dict(keep_vars=True))
        tensors = {name: item for name, item in tensors.items() if name not in frozen.left_out}
        checked = {id(weight) for weight in self.list} | self.buffers.float_ids()
        finite = {name for name, item in tensors.items() if id(item) in checked}
        more: dict[str, torch.Tensor] = {}
        extra: dict[str, Any] = {name: flatten(item, name, more) for name, item in others.items()}
        metadata = frozen.metadata() | ({"extra": json.dumps(extra)} if extra else {})
        # The next lane overwrites the buffers, which on a GPU may come before the core's copy.
        own = {
            name: item if isinstance(item, nn.Parameter) else item.clone()
            for name, item in (tensors | more).items()
        }
        files.add_tensors(MODEL_FILE, own, finite, metadata)
        if average is not None:
            views = self._averaged(average)
            own |= {name: views[id(item)] for name, item in tensors.items() if id(item) in views}
            files.add_tensors(AVERAGE_FILE, own, finite, metadata)

    def load_average(self, path: Path, average: torch.Tensor) -> None:
        file, views = Tensors(path), self._averaged(average)
        for name, item in split_state(self.model.state_dict(keep_vars=True))[0].items():
            if id(item) in views:
                views[id(item)].copy_(file[name])


def refuse_written(name: str) -> None:
    raise InputError(
        f"the model or the loss writes to the weight {name}, as nn.Embedding(max_norm=...) does, "
        "so the lanes would depend on each other. Do that in a callback's on_step"
    )
