"""`torch.compile`, held to what gives the same bits in every launch."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn

from .errors import InputError

_MOST_GRAPHS = 64


def _outermost(module: nn.Module) -> Iterator[nn.Module]:
    """A container such as nn.ModuleDict is never called."""
    if type(module).forward is not nn.Module.forward:
        yield module
        return
    for child in module.children():
        yield from _outermost(child)


def compile_keywords(wanted: bool | Mapping[str, Any]) -> dict[str, Any] | None:
    if wanted is False:
        return None
    keywords = {"dynamic": False, **({} if wanted is True else wanted)}
    if keywords["dynamic"] is not False:
        raise InputError(
            "with dynamic shapes, compiled code depends on the batch that came first, which a "
            "resume changes. Leave `dynamic` out, and pad the batches to a few lengths"
        )
    if "autotune" in str(keywords):
        raise InputError("autotuning picks kernels by their speed, so two launches would differ")
    return keywords


def compile_model(model: nn.Module, keywords: dict[str, Any] | None, end: ExitStack) -> None:
    """The limits also hold for what the script has compiled itself."""
    for module in _outermost(model) if keywords is not None else ():
        end.callback(setattr, module, "_compiled_call_impl", module._compiled_call_impl)
        module.compile(**(keywords or {}))
    if "torch._dynamo" in sys.modules:
        end.enter_context(
            torch._dynamo.config.patch(
                automatic_dynamic_shapes=False,
                recompile_limit=max(_MOST_GRAPHS, torch._dynamo.config.recompile_limit),
                fail_on_recompile_limit_hit=True,
            )
        )
        end.enter_context(torch._inductor.config.patch(deterministic=True))
