"""Reads weights into a model."""

import json
import os
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import nn

from .digests import exact
from .errors import InputError
from .native import core
from .passing import exists, with_retries
from .storage import Tensors
from .trees import unflatten

MODEL_FILE = "model.safetensors"
AVERAGE_FILE = "ema.safetensors"
Model = TypeVar("Model", bound=nn.Module)


def is_named(tensor: str, patterns: Iterable[str]) -> bool:
    """Whether a glob names it, or a module that holds it."""
    return any(fnmatchcase(tensor, form) for glob in patterns for form in (glob, f"{glob}.*"))


def saved_name(name: str) -> str:
    """The same whether or not any part of the model is compiled."""
    return name.replace("_orig_mod.", "")


def _few(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def frozen_digest(tensor: torch.Tensor) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')}:{exact(tensor)}"


def left_out_of(file: Tensors) -> dict[str, str]:
    """Under `save_weights="trainable"`, the digest of each weight that it lacks."""
    digests: dict[str, str] = json.loads(file.metadata.get("frozen", "{}"))
    return digests


def _find_left_out(
    own: Mapping[str, torch.Tensor], digests: Mapping[str, str], bases: list[str], may_cast: bool
) -> tuple[dict[str, torch.Tensor], str]:
    """Returns those that the model does not have already, and the one of `bases` that has them."""

    def fits(name: str, tensor: torch.Tensor) -> bool:
        core.note_progress()
        wanted = digests[saved_name(name)]
        # One that trains from now on is float32 already.
        if may_cast or own[name].requires_grad:
            tensor = tensor.to(getattr(torch, wanted.partition(":")[0]))
        return frozen_digest(tensor) == wanted

    wrong = others = [name for name, tensor in own.items() if not fits(name, tensor)]
    if not others:
        return {}, bases[0]
    for base in (base for base in bases if base and exists(Path(base))):
        file = Tensors(weights_file(Path(base)))
        by_id = {id(own[name]): saved_name(name) for name in others if saved_name(name) in file}
        found = {
            name: file[by_id[id(own[name])]].to(own[name].dtype)
            for name in others
            if id(own[name]) in by_id
        }
        wrong = [name for name in others if name not in found or not fits(name, found[name])]
        if not wrong:
            return found, base
    cure = "Load the base model that the run started from, with the same revision and dtype"
    if bases[0]:
        fate = "has changed" if exists(Path(bases[0])) else "is gone"
        cure = f"They came from {bases[0]}, which {fate}: give that file as init_weights"
    raise InputError(
        'the checkpoint has no frozen weights, under save_weights="trainable", and the model '
        f"has other values for {_few(wrong)}. {cure}"
    )


def read_into(
    model: nn.Module,
    path: Path,
    skipped: Iterable[str] = (),
    base: str = "",
    may_cast: bool = True,
) -> str:
    """It changes nothing unless the file fits.

    Weights that the file has left out are looked for in the model, in the base that it names, and
    in `base`. With `may_cast`, the model may hold them in a wider type. Returns where they are.
    """
    file = Tensors(path)
    left_out = left_out_of(file)
    extra = {
        name: unflatten(tree, file)
        for name, tree in json.loads(file.metadata.get("extra", "{}")).items()
    }
    own = model.state_dict(keep_vars=True)
    wanted = {name: saved_name(name) for name in own if not is_named(saved_name(name), skipped)}
    for glob in skipped:
        if not any(is_named(saved_name(name), [glob]) for name in [*own, *file]):
            raise InputError(f"neither {path} nor the model has '{glob}'")
    state: dict[str, Any] = {
        name: extra[key] if key in extra else file[key]
        for name, key in wanted.items()
        if key in extra or key in file
    }
    # Of tied weights, a file may hold only one name.
    frozen = {name: own[name] for name, key in wanted.items() if key in left_out}
    found = {id(own[name]) for name in [*state, *frozen]}
    used = {*wanted.values()}
    problems = {
        "lacks": [key for name, key in wanted.items() if id(own[name]) not in found],
        "also has": [
            key
            for key in [*file, *left_out]
            if key not in used and key.split("/")[0] not in extra and not is_named(key, skipped)
        ],
        "has another shape for": [
            name
            for name, item in state.items()
            if wanted[name] not in extra and item.shape != own[name].shape
        ],
    }
    said = [f"{problem} {_few(names)}" for problem, names in problems.items() if names]
    if said:
        raise InputError(f"{path} does not fit the model: it {'; it '.join(said)}")
    rest, base = _find_left_out(frozen, left_out, [file.metadata.get("base", ""), base], may_cast)
    model.load_state_dict(state | rest, strict=False)
    return base


def weights_file(path: Path, name: str = MODEL_FILE) -> Path:
    places = [path, path / name, path / "best" / name, path / "latest" / name]
    for place in places:
        if with_retries(place.is_file):
            return place
    raise InputError(f"{path} is no file of weights, and no run or checkpoint that has {name}")


def load(model: Model, path: str | os.PathLike[str], *, ema: bool = False) -> Model:
    """Loads a checkpoint, a safetensors file, or a run's best checkpoint and else its latest.

    With `ema`, it takes the average of the weights. It is not collective, and needs no `init`.
    """
    read_into(model, weights_file(Path(path), AVERAGE_FILE if ema else MODEL_FILE))
    return model


def split_state(state: Mapping[str, Any]) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    """A `state_dict`'s tensors, and its modules' other extra state."""
    named = {saved_name(name): item for name, item in state.items()}
    tensors = {name: item for name, item in named.items() if isinstance(item, torch.Tensor)}
    return tensors, {name: item for name, item in named.items() if name not in tensors}
