"""A script's schedulers, and the values of the optimizers' groups from launch to launch."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from torch import optim
from torch.optim import lr_scheduler

from .digests import digest
from .errors import InputError
from .optimizers import Group, first_rate, groups_of
from .settings import Settings

_FLAGS = ["schedule", "warmup-steps", "min-lr", "scale-lr"]
_FOLLOW_THE_RATE = ("base_lrs", "_last_lr", "max_lrs")
_READ_THE_RATE = 'which takes its rate from optimizer.param_groups[0]["lr"]'
_ASK = "Undo that, choose another --run-dir, or go on with --allow-change schedule"


def _nested(scheduler: Any) -> Iterator[Any]:
    yield scheduler
    for part in getattr(scheduler, "_schedulers", ()):
        yield from _nested(part)


def _values(group: Group) -> Group:
    return {
        key: copy.deepcopy(value)
        for key, value in group.items()
        if key not in ("params", "param_names", "foreach", "fused", "capturable")
        if not callable(value)
    }


def _copy(group: Group) -> Group:
    """With the same weights."""
    return {**group, **_values(group)}


def _differences(old: Any, new: Any, name: str = "scheduler") -> Iterator[str]:
    """Only in what both have, since another PyTorch may keep more."""
    if isinstance(old, dict) and isinstance(new, dict) and all(isinstance(key, str) for key in old):
        for key in old.keys() & new.keys() - {*_FOLLOW_THE_RATE}:
            yield from _differences(old[key], new[key], key)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from _differences(*pair, name)
    elif repr(old) != repr(new):
        yield f"the scheduler's {name} was {old} and is {new}"


class Schedules:
    def __init__(
        self,
        optimizers: Sequence[optim.Optimizer],
        given: Any,
        interval: str | None,
        settings: Settings,
    ) -> None:
        self._optimizers = optimizers
        self._make = given if callable(given) and not hasattr(given, "step") else None
        self._all: list[Any] = []
        if given is not None and self._make is None:
            self._all = list(given) if isinstance(given, list | tuple) else [given]
        self.interval = interval or ("step" if self._make else None)
        self._follows_flags = any(map(settings.differs, _FLAGS))
        self._rate = settings["lr"]
        self._has_flags_rate = False
        self._metric = settings["best-metric"]
        if given is None:
            if interval:
                raise InputError("scheduler_interval is for a `scheduler`")
            return
        settings.refuse(_FLAGS, "the script gives a scheduler")
        if not optimizers:
            raise InputError("a scheduler needs a torch.optim object: give one, or use `schedule`")
        if self.interval not in ("step", "epoch", "validation"):
            raise InputError(
                "say when the scheduler steps: scheduler_interval must be 'step', 'epoch' or "
                "'validation'"
            )
        self._check()

    def put_back_at(self, end: ExitStack) -> None:
        """So that another call with the same objects starts as this one did."""
        for item in self._all:
            end.callback(item.load_state_dict, copy.deepcopy(item.state_dict()))
        for optimizer in self._optimizers:
            groups = [_copy(group) for group in optimizer.param_groups]
            end.callback(setattr, optimizer, "param_groups", groups)

    def _check(self) -> None:
        for item in self._all:
            if not hasattr(item, "state_dict") or all(
                getattr(item, "optimizer", None) is not own for own in self._optimizers
            ):
                raise InputError(f"{type(item).__name__} is no scheduler of the given optimizer")
            if isinstance(item, lr_scheduler.ReduceLROnPlateau) and self.interval != "validation":
                raise InputError("ReduceLROnPlateau needs scheduler_interval='validation'")

    def check_run(self, has_epochs: bool, validates: bool, lower_is_better: bool) -> None:
        if self.interval == "epoch" and not has_epochs:
            raise InputError("the data has no epochs: step the scheduler by 'step'")
        if self.interval == "validation" and not validates:
            raise InputError("scheduler_interval='validation' needs validation data")
        for item in self._all:
            if (
                isinstance(item, lr_scheduler.ReduceLROnPlateau)
                and (item.mode == "min") != lower_is_better
            ):
                raise InputError(
                    f"ReduceLROnPlateau has mode='{item.mode}', and it is given {self._metric}: "
                    "name its metric in best_metric"
                )

    def follow_flag(self) -> None:
        """`--lr` has changed the groups, and a scheduler has its own copy of their rates."""
        self._has_flags_rate = True
        for item in (part for whole in self._all for part in _nested(whole)):
            has_own = isinstance(item, lr_scheduler.OneCycleLR | lr_scheduler.CyclicLR)
            if has_own or type(item).__module__ != lr_scheduler.__name__:
                raise InputError(
                    f"--lr cannot take effect: {type(item).__name__} has rates of its own. Give "
                    f"`scheduler` as a function of the optimizer and total_steps, {_READ_THE_RATE}"
                )
            if hasattr(item, "base_lrs"):
                item.base_lrs = [first_rate(group) for group in item.optimizer.param_groups]

    def describe(self) -> dict[str, str]:
        names = " and ".join(type(item).__name__ for item in self._all) or "a function"
        return {"schedule": f"{names} by {self.interval}"} if self.interval else {}

    def begin(self, facts: Mapping[str, Any], saved: Any) -> None:
        if self._make:
            total, last = facts["scheduled_steps"], facts["last_step"]
            if not total:
                raise InputError("the scheduler needs total_steps: give max_steps or epochs")
            if last > total and not facts["is_finished"]:
                raise InputError(f"the schedule was made for {total} steps, not {last}. {_ASK}")
            probe = self._groups_at_half_rate(self._make, total) if self._has_flags_rate else None
            self._all = [self._make(item, total) for item in self._optimizers]
            self._check()
            if probe and probe == digest(self._group_values()):
                raise InputError(
                    f"--lr cannot take effect: {type(self._all[0]).__name__} has rates of its own. "
                    f"Give `scheduler` a function {_READ_THE_RATE}"
                )
        self._first = copy.deepcopy([item.state_dict() for item in self._all])
        self._initial = self._group_values()
        if saved:
            self._restore(facts, saved)

    def _group_values(self) -> list[Group]:
        return [_values(group) for group in groups_of(self._optimizers)]

    def _groups_at_half_rate(self, make: Callable[..., object], total: int) -> str:
        """A digest of what the script's function would make of them. They are put back."""
        groups = list(groups_of(self._optimizers))
        before = [_copy(group) for group in groups]
        for group in groups:
            group["lr"] = group["lr"] / 2 or 1.0
        for optimizer in self._optimizers:
            make(optimizer, total)
        found = digest(self._group_values())
        for group, was in zip(groups, before, strict=True):
            group.clear()
            group.update(was)
        return found

    def _restore(self, facts: Mapping[str, Any], saved: Any) -> None:
        changes = list(_differences(saved["first"], self._first))
        is_new = bool(changes) or facts["new_optimizer"]
        if changes and not facts["new_schedule"]:
            raise InputError(f"{changes[0]}. {_ASK}")
        groups = groups_of(self._optimizers)
        is_new |= len(groups) != len(saved["groups"])
        has_changed = digest(saved["initial"]) != digest(self._initial)
        replays = self.interval in ("step", "epoch") and (
            is_new or has_changed or facts["new_schedule"]
        )
        for _ in range(facts[self.interval or "step"] if replays else 0):
            self.step()
        if is_new:
            return
        for group, initial, was_initial, was in zip(
            groups, self._initial, saved["initial"], saved["groups"], strict=True
        ):
            for key, value in was.items():
                if replays and key in ("lr", "momentum", "betas"):
                    continue
                if digest(initial.get(key)) == digest(was_initial.get(key)):
                    group[key] = value
                elif key == "lr" and was_initial[key]:
                    group[key] = initial[key] * (value / was_initial[key])
        for item, state in () if replays else zip(self._all, saved["states"], strict=True):
            item.load_state_dict(state)

    def state(self) -> dict[str, object]:
        return {
            "initial": self._initial,
            "groups": self._group_values(),
            "first": self._first,
            "states": [item.state_dict() for item in self._all],
        }

    def follow_core(self, rate: float) -> None:
        """Under the flags' own schedule, each group's rate keeps its ratio to the first's."""
        if not self._follows_flags:
            return
        for group, initial in zip(groups_of(self._optimizers), self._initial, strict=True):
            own = first_rate(initial)
            group["lr"] = rate if own == self._rate else own * rate / (self._rate or 1)

    def step(self, record: Mapping[str, Any] | None = None) -> None:
        for item in self._all:
            # The core may have made the update, and the scheduler would warn that there was none.
            item.optimizer._opt_called = True
            if isinstance(item, lr_scheduler.ReduceLROnPlateau) and record:
                item.step(record[self._metric])
            else:
                item.step()
