"""What a script's optimizers imply for the run's settings, and what flags do to them."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import optim

from .errors import InputError
from .settings import Settings

Group = dict[str, Any]
_FLAGS = {
    "lr": "lr",
    "weight-decay": "weight_decay",
    "betas": "betas",
    "eps": "eps",
    "momentum": "momentum",
}
_NO_EFFECT = {"params", "param_names", "foreach", "fused", "capturable", "initial_lr"}
_CORE_LACKS = ("amsgrad", "maximize", "differentiable", "nesterov", "dampening")


def as_optimizers(given: object) -> list[optim.Optimizer]:
    if given is None or isinstance(given, str):
        return []
    optimizers: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    for item in optimizers or [None]:
        if not isinstance(item, optim.Optimizer):
            raise InputError(
                "`optimizer` must be a torch.optim object, a list of them, or a name such as "
                f"'adamw', and is {item!r}"
            )
        name = type(item).__name__
        closure = inspect.signature(type(item).step).parameters.get("closure")
        if closure and closure.default is closure.empty:
            raise InputError(f"{name} needs to compute the loss again, and a step has one gradient")
        if isinstance(item, optim.SparseAdam):
            raise InputError(
                "the ranks sum dense gradients, which SparseAdam does not take: use Adam"
            )
        if hasattr(item, "eval") and hasattr(item, "train"):
            raise InputError(f"{name} swaps the weights for validation: use `ema` instead")
    held = [id(weight) for group in groups_of(optimizers) for weight in group["params"]]
    if len(held) > len(set(held)):
        raise InputError("the optimizers hold one weight twice")
    return optimizers


def groups_of(optimizers: Sequence[optim.Optimizer]) -> list[Group]:
    return [group for item in optimizers for group in item.param_groups]


def first_rate(group: Group) -> float:
    """A scheduler may have begun its warm-up."""
    return float(group.get("initial_lr", group.get("lr")) or 0)


def rule_of(optimizer: optim.Optimizer, group: Group) -> str | None:
    """The core's rule that computes the same, if it has one."""
    has_hooks = optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks
    if has_hooks or any(group.get(option) for option in _CORE_LACKS):
        return None
    if type(optimizer) is optim.Adam:
        return "adamw" if group.get("decoupled_weight_decay") else "adam"
    rules: dict[type, str] = {optim.AdamW: "adamw", optim.SGD: "sgd"}
    return rules.get(type(optimizer))


def is_fused(optimizers: Sequence[optim.Optimizer]) -> bool:
    return all(
        not item.state and rule_of(item, group)
        for item in optimizers
        for group in item.param_groups
    )


def implied_settings(given: object, optimizers: Sequence[optim.Optimizer]) -> dict[str, Any]:
    """The name and the momentum decide what state the core keeps."""
    if not optimizers:
        return {"optimizer": given} if given else {}
    groups = groups_of(optimizers)
    implied: dict[str, Any] = {"optimizer": "sgd", "momentum": 0, "lr": first_rate(groups[0])}
    implied["weight-decay"] = max(float(group.get("weight_decay") or 0) for group in groups)
    if not is_fused(optimizers):
        return implied
    for item in optimizers:
        for group in item.param_groups:
            if (rule := rule_of(item, group)) == "sgd":
                implied["momentum"] = max(implied["momentum"], group["momentum"])
            else:
                betas = [float(beta) for beta in group["betas"]]
                implied |= {"optimizer": rule, "betas": betas, "eps": group["eps"]}
    return implied


def _value_of(group: Group, key: str) -> Any:
    value = first_rate(group) if key == "lr" else group[key]
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else _plain(value)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, torch.Tensor) else value


def apply_flags(optimizers: Sequence[optim.Optimizer], settings: Settings) -> bool:
    """Each flag takes effect or is refused. Returns whether the rate has changed."""
    names = " and ".join(type(item).__name__ for item in optimizers)
    if settings.is_chosen("optimizer") and settings["optimizer"] != names.lower():
        raise InputError(f"--optimizer cannot take effect: the script makes its own {names}")
    settings.refuse(["no-bias-decay"], f"give {names} a group with no weight decay")
    changed = set()
    for flag, key in _FLAGS.items():
        if not settings.is_chosen(flag):
            continue
        value = tuple(settings[flag]) if flag == "betas" else settings[flag]
        groups = [group for group in groups_of(optimizers) if key in group]
        if flag == "weight-decay":
            groups = [group for group in groups if group[key]] or groups
        values = {_value_of(group, key) for group in groups}
        if len(values) != 1:
            reason = f"the groups of {names} differ in it" if values else f"{names} has no {key}"
            raise InputError(f"--{flag} cannot take effect: {reason}. Set it in the script")
        for group in groups if values != {value} else ():
            changed.add(key)
            if key == "lr" and "initial_lr" in group:
                if not first_rate(group):
                    raise InputError(
                        "--lr cannot take effect: the scheduler began from a rate of 0"
                    )
                is_warm = group["lr"] == group["initial_lr"]
                group["lr"] = value if is_warm else group["lr"] / group["initial_lr"] * value
                group["initial_lr"] = value
            else:
                group[key] = value
    return "lr" in changed


def _text_of(optimizer: optim.Optimizer) -> str:
    """With the options that are no flag, where they are not the class's defaults."""
    defaults = inspect.signature(type(optimizer).__init__).parameters
    options = {
        f"{key}={_plain(value)}"
        for group in optimizer.param_groups
        for key, value in group.items()
        if key in defaults and key not in {*_NO_EFFECT, *_FLAGS.values()}
        if not callable(value) and _plain(value) != defaults[key].default
    }
    return type(optimizer).__name__ + (f"({', '.join(sorted(options))})" if options else "")


def describe(optimizers: Sequence[optim.Optimizer]) -> dict[str, str]:
    """What a resume compares, by the flag that allows a change."""
    if not optimizers:
        return {}
    groups = groups_of(optimizers)
    return {"optimizer": " and ".join(map(_text_of, optimizers))} | {
        flag: ", ".join(str(_value_of(group, key)) for group in groups if key in group)
        for flag, key in _FLAGS.items()
    }
