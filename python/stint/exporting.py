"""`stint.export_model`: a .pt2 file that `stint train --model` trains with no Python."""

import copy
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.export import Dim, ExportedProgram
from torch.export.pt2_archive._package import package_pt2
from torch.utils._pytree import tree_leaves

from . import seeds
from .errors import InputError
from .lanes import Modes

_CURE = "Train it with stint.train, which needs no export"


def _capture(model: nn.Module, inputs: tuple[torch.Tensor, ...]) -> ExportedProgram:
    shapes: Any = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    for item in inputs:
        shapes[item] = {0: Dim.DYNAMIC}
    try:
        return torch.export.export(model, inputs, dynamic_shapes=shapes)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"the model does not export: {reason}\n{_CURE}") from error


def _results(model: nn.Module, inputs: Sequence[torch.Tensor], training: bool) -> dict[str, Any]:
    """The outputs, and in training the gradient of a random mix of them, by name."""
    seeds.seed(0)
    with torch.set_grad_enabled(training):
        outputs = [
            item
            for item in tree_leaves(model(*(own.clone() for own in inputs)))
            if torch.is_tensor(item)
        ]
    results: dict[str, Any] = {
        f"output {place}": item.detach() for place, item in enumerate(outputs)
    }
    mixed = [(item * torch.randn_like(item)).sum() for item in outputs if item.requires_grad]
    weights = {name: own for name, own in model.named_parameters() if own.requires_grad}
    if mixed and weights:
        found = torch.autograd.grad(
            mixed, list(weights.values()), allow_unused=True, materialize_grads=True
        )
        results |= {
            f"the gradient of {name}": own for name, own in zip(weights, found, strict=True)
        }
    return results


def _check(
    model: nn.Module, program: ExportedProgram, inputs: Sequence[torch.Tensor], training: bool
) -> None:
    expected = _results(copy.deepcopy(model), inputs, training)
    found = _results(copy.deepcopy(program.module()), inputs, training)
    for name, value in expected.items():
        other = found.get(name, torch.zeros_like(value))
        room = 1e-4 * float(value.double().nan_to_num().abs().max()) + 1e-6 if value.numel() else 0
        if other.shape != value.shape or not torch.allclose(
            other.double(), value.double(), 1e-3, room, True
        ):
            cause = (
                "An export drops an autograd.Function's backward, and hooks"
                if "gradient" in name
                else ("An export fixes what Python decides or draws as the model runs")
            )
            raise InputError(f"in the exported graph, {name} is not the model's. {cause}. {_CURE}")


def _program(model: nn.Module, inputs: tuple[torch.Tensor, ...], training: bool) -> ExportedProgram:
    programs = []
    for key in range(4):
        seeds.seed(key)
        programs.append(_capture(copy.deepcopy(model) if key else model, inputs))
        if programs[-1].graph_module.code != programs[0].graph_module.code:
            raise InputError(
                "two captures of the model differ, so Python draws or counts as it runs, which a "
                f"graph would fix for ever. {_CURE}"
            )
    _check(model, programs[0], inputs, training)
    return programs[0]


def export_model(
    model: nn.Module, inputs: torch.Tensor | Sequence[torch.Tensor], path: str | os.PathLike[str]
) -> Path:
    """Writes the graphs of `train()` and of `eval()`, each with any batch size, to one file.

    `inputs` are the model's arguments for a batch of two samples or more. It raises InputError
    unless both graphs give the model's own outputs and gradients.
    """
    file = Path(path)
    given = (inputs,) if isinstance(inputs, torch.Tensor) else tuple(inputs)
    if file.suffix != ".pt2":
        raise InputError(f"{file} must end in .pt2")
    if not given or any(not torch.is_tensor(item) or item.shape[:1] < (2,) for item in given):
        raise InputError("the inputs must be tensors, each with a batch of two samples or more")
    given = tuple(item.detach().cpu().clone() for item in given)
    programs = {}
    with seeds.kept(torch.device("cpu")):
        for name, training in (("model", True), ("evaluation", False)):
            own = copy.deepcopy(model).cpu()
            with ExitStack() as end:
                Modes(own, [item for item in own.parameters() if item.requires_grad], end).enter(
                    training
                )
                programs[name] = _program(own, given, training)
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.stem}.{os.getpid()}.pt2")
    try:
        package_pt2(str(draft), exported_programs=programs)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
    return file
