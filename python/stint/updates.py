"""Runs a script's optimizers: as the core's rules, dealt to the ranks, or whole on every rank."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, cast

import torch
from torch import optim

from . import ending, seeds
from .errors import InputError
from .optimizers import groups_of, is_fused, rule_of
from .weights import CURE_FOR_UNFREEZING, Weights

_BY_TENSOR = (
    *("Adadelta", "Adafactor", "Adagrad", "Adam", "Adamax", "AdamW", "ASGD", "Muon", "NAdam"),
    *("RAdam", "RMSprop", "Rprop", "SGD"),
)
"""PyTorch's classes whose update of a tensor depends on no other, and on no random number."""
Rule = tuple[str, float, float, float, float, float, float]


def _is_by_tensor(optimizer: optim.Optimizer) -> bool:
    name = type(optimizer).__name__
    has_hooks = optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks
    return name in _BY_TENSOR and type(optimizer) is getattr(optim, name, None) and not has_hooks


def _numbers_of(optimizer: optim.Optimizer) -> dict[str, object]:
    own = vars(optimizer).items()
    return {name: value for name, value in own if type(value) in (int, float)}


class Updates:
    def __init__(
        self, optimizers: Sequence[optim.Optimizer], weights: Weights, end: ExitStack
    ) -> None:
        self._optimizers = optimizers
        self._weights = weights
        self.is_fused = is_fused(optimizers)
        self._names = {id(weight): name for name, weight in weights.trained.items()}
        groups = groups_of(optimizers)
        numbers = {id(own): at for at, group in enumerate(groups) for own in group["params"]}
        self.group_of = [numbers.get(id(own), 0) if self.is_fused else -1 for own in weights.list]
        self._group_count = len(groups)
        self._has_slots = any(group.get("momentum", True) for group in groups)
        self._owners: dict[int, int] = {}
        if not self.is_fused:
            self._deal()
        for item in optimizers:
            # A rank has only its share of it.
            end.callback(lambda item=item: item.state.clear())  # type: ignore[misc]

    def _deal(self) -> None:
        dealt = groups_of([item for item in self._optimizers if _is_by_tensor(item)])
        tensors = [own for group in dealt for own in group["params"] if id(own) in self._names]
        loads = [0] * ending.size()
        for weight in sorted(tensors, key=lambda own: -own.numel()):
            self._owners[id(weight)] = rank = loads.index(min(loads))
            loads[rank] += weight.numel()

    def rules(self) -> list[Rule]:
        """One for each group, as it is now."""
        rules = []
        for item in self._optimizers:
            for group in item.param_groups:
                rule = rule_of(item, group) if self.is_fused else "sgd"
                if rule is None or (group.get("momentum") and not self._has_slots):
                    raise InputError("a callback has switched on an option of the optimizer")
                own = group if self.is_fused else {"lr": group.get("lr") or 0}
                first, second = cast(Any, own.get("betas", (0, 0)))
                numbers = [own.get(key, 0) for key in ("lr", "weight_decay", "eps", "momentum")]
                rules.append((rule, *map(float, (*numbers, first, second))))
        if len(rules) != self._group_count:
            raise InputError(f"the optimizer has got another group. {CURE_FOR_UNFREEZING}")
        return rules  # type: ignore[return-value]

    def step(self, key: int, clip: torch.Tensor | None) -> list[tuple[int, int, int]]:
        """Returns the rank that has updated each range of the flat weights, where only one has."""
        owned = []
        for weight, offset in zip(self._weights.list, self._weights.offsets, strict=True):
            owner = self._owners.get(id(weight))
            if weight.grad is None:
                continue
            if owner is not None:
                owned.append((owner, offset, offset + weight.nbytes // 4))
            if owner not in (None, ending.rank()):
                weight.grad = None
            elif clip is not None:
                weight.grad.mul_(clip)
        for item in self._optimizers:
            seeds.seed(key, self._weights.list[0].device)
            before = _numbers_of(item)
            item.step()
            if type(item).state_dict is optim.Optimizer.state_dict and before != _numbers_of(item):
                name = next(key for key, now in _numbers_of(item).items() if before.get(key) != now)
                raise InputError(
                    f"{type(item).__name__} changes its attribute `{name}`, which its state_dict "
                    "lacks. Keep it in `self.state` or in a parameter group"
                )
        return owned

    def _keys(self, optimizer: optim.Optimizer) -> dict[int, tuple[str, int | None]]:
        """For each number of its state_dict that is trained, the name and any owner."""
        tensors = [own for group in optimizer.param_groups for own in group["params"]]
        return {
            number: (f"optimizer/{self._names[id(own)]}", self._owners.get(id(own)))
            for number, own in enumerate(tensors)
            if id(own) in self._names
        }

    def parts(self) -> dict[str, object]:
        parts: dict[str, object] = {}
        for place, item in enumerate(() if self.is_fused else self._optimizers):
            rest = dict(item.state_dict())
            state, _ = dict(rest.pop("state")), rest.pop("param_groups")
            for number, (name, owner) in self._keys(item).items():
                if number in state and (owner or 0) == ending.rank():
                    parts[name] = state[number]
            if ending.rank() == 0:
                others = {key: own for key, own in state.items() if not isinstance(key, int)}
                parts[f"optimizers/{place}"] = {**rest, "state": others}
        return parts

    def restore(self, parts: Mapping[str, Any]) -> None:
        for place, item in enumerate(() if self.is_fused else self._optimizers):
            own = item.state_dict()
            saved = parts.get(f"optimizers/{place}", {"state": {}})
            state = own["state"] | saved["state"]
            for number, (name, owner) in self._keys(item).items():
                if name in parts and owner in (None, ending.rank()):
                    state[number] = parts[name]
            item.load_state_dict({**own, **saved, "state": state})
