"""Finds what has changed in the objects that a model, a loss or a dataset holds, and undoes it."""

import collections
import functools
import logging
import random
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from .digests import exact

_DEEPEST = 4
_MOST_ITEMS = 1000
"""Of one container. A longer one is only known by its length."""
_MOST_ELEMENTS = 1 << 22
_MOST_OBJECTS = 200_000
_ABSENT = object()
_MODULE_TABLES = frozenset(vars(nn.Module())) - {"training"}
_GENERATORS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)
_OPAQUE = (types.ModuleType, type, logging.Logger, nn.Parameter, str, bytes, int, float)


@dataclass
class Change:
    name: str
    before: Any
    now: Any
    write: Callable[[Any], object]

    def undo(self) -> None:
        self.write(self.before)


def _is_same(a: Any, b: Any) -> bool:
    is_plain = type(a) is type(b) and isinstance(a, int | float | str | bytes)
    return a is b or (is_plain and a == b)


def _put(holder: dict[Any, Any], key: object, value: object) -> None:
    if value is _ABSENT:
        holder.pop(key, None)
    else:
        holder[key] = value


def _refill(container: Any, items: list[Any]) -> None:
    container.clear()
    (container.update if isinstance(container, set) else container.extend)(items)


def _access(value: Any) -> tuple[Callable[[], Any], Callable[[Any], object]] | None:
    """How to copy the contents of what changes in place, and to write them back."""
    if isinstance(value, torch.Tensor):
        is_plain = value.layout == torch.strided and not value.is_meta
        if is_plain and value.numel() <= _MOST_ELEMENTS:
            return lambda: value.detach().clone(), lambda old: value.data.resize_as_(old).copy_(old)
    elif isinstance(value, np.ndarray):
        if value.size <= _MOST_ELEMENTS and value.flags.writeable and value.dtype.kind in "biufc":
            return value.copy, lambda old: np.copyto(value, old)
    elif isinstance(value, torch.Generator):
        return value.get_state, value.set_state
    elif isinstance(value, np.random.RandomState):
        return lambda: value.get_state(legacy=False), value.set_state
    elif isinstance(value, np.random.Generator):
        bits = value.bit_generator
        return lambda: bits.state, functools.partial(setattr, bits, "state")
    elif type(value) is random.Random:
        return value.getstate, value.setstate
    elif isinstance(value, list | set | collections.deque) and len(value) <= _MOST_ITEMS:
        return lambda: list(value), functools.partial(_refill, value)
    elif isinstance(value, types.CellType):
        return lambda: value.cell_contents, functools.partial(setattr, value, "cell_contents")
    return None


def _has_same_contents(value: Any, old: Any, new: Any) -> bool:
    if isinstance(value, types.CellType):
        return _is_same(old, new)
    if isinstance(old, torch.Tensor):
        return exact(old) == exact(new)
    if isinstance(old, np.ndarray):
        return bool(old.tobytes() == new.tobytes())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(_is_same, old, new))
    if isinstance(old, dict):
        return all(_has_same_contents(None, old[key], new[key]) for key in old)
    return bool(old == new)


class Snapshot:
    """Of all that can be reached from `roots`, but for weights and the `model`'s saved buffers."""

    def __init__(self, *, is_shallow: bool = False, **roots: Any) -> None:
        """One that `is_shallow` is quick: it has only the nearest attributes, and no contents."""
        self._is_shallow = is_shallow
        self._seen: dict[int, object] = {}
        self._tables: list[tuple[str, dict[Any, Any], dict[Any, Any], bool]] = []
        self._contents: list[tuple[str, Any, Any]] = []
        self.modules: dict[str, nn.Module] = {}
        self._saved = set(roots["model"].modules()) if "model" in roots else set()
        for module in self._saved:
            for key, buffer in module._buffers.items():
                if key not in module._non_persistent_buffers_set:
                    self._seen[id(buffer)] = buffer
        for name, root in roots.items():
            self._visit(name, root, 0)

    def _watch(self, form: str, holder: dict[Any, Any], depth: int, keys: Any = None) -> None:
        """With `keys`, only those are watched, and else new ones too."""
        kept = dict(holder) if keys is None else {key: holder.get(key, _ABSENT) for key in keys}
        self._tables.append((form, holder, kept, keys is None))
        for key, item in kept.items() if len(kept) <= _MOST_ITEMS else ():
            if key not in _MODULE_TABLES:
                self._visit(form.replace("\0", str(key)), item, depth + 1)

    def _visit(self, name: str, value: Any, depth: int) -> None:
        is_too_far = depth > _DEEPEST or len(self._seen) > _MOST_OBJECTS
        if is_too_far or isinstance(value, _OPAQUE) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if self._is_shallow:
            if depth < 2 and isinstance(getattr(value, "__dict__", None), dict):
                self._watch(f"{name}.\0", vars(value), depth)
            return
        if access := _access(value):
            try:
                self._contents.append((name, value, access[0]()))
            except ValueError:  # A cell that has no value yet.
                return
        if isinstance(value, types.CellType):
            self._visit(name, value.cell_contents, depth)
        elif isinstance(value, dict):
            if len(value) <= _MOST_ITEMS:
                self._watch(f"{name}[\0]", value, depth)
        elif isinstance(value, list | tuple | collections.deque):
            for place, item in enumerate(value if len(value) <= _MOST_ITEMS else ()):
                self._visit(f"{name}[{place}]", item, depth + 1)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value, depth)
        elif not access:
            self._visit_object(name, value, depth)

    def _visit_function(self, function: Any, depth: int) -> None:
        if not isinstance(function, types.FunctionType):
            return
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._visit(name, cell, depth + 1)
        # An installed package's globals are its caches and its warnings.
        if "-packages" not in code.co_filename:
            names = [name for name in code.co_names if name in function.__globals__]
            self._watch("\0", function.__globals__, depth, names)

    def _visit_object(self, name: str, value: Any, depth: int) -> None:
        if isinstance(value, types.MethodType):
            self._visit(name, value.__self__, depth)
        elif isinstance(value, functools.partial):
            self._visit(name, (value.func, *value.args, value.keywords), depth - 1)
        elif isinstance(getattr(value, "__dict__", None), dict):
            self._watch(f"{name}.\0", vars(value), depth)
            for method in ("forward", "__call__", "__getitem__"):
                self._visit(name, getattr(type(value), method, None), depth + 1)
        if isinstance(value, nn.Module):
            self.modules[name] = value
            unsaved = value._non_persistent_buffers_set if value in self._saved else None
            self._watch(f"{name}.\0", value._buffers, depth, unsaved)
            for key, child in value._modules.items():
                self._visit(f"{name}.{key}", child, depth)

    def _changes(self) -> Iterator[Change]:
        for form, holder, kept, takes_new in self._tables:
            for key in {**kept, **holder} if takes_new else kept:
                before, now = kept.get(key, _ABSENT), holder.get(key, _ABSENT)
                if not _is_same(before, now):
                    write = functools.partial(_put, holder, key)
                    yield Change(form.replace("\0", str(key)), before, now, write)
        for name, value, before in self._contents:
            if isinstance(value, list | set | collections.deque):
                now, write = list(value), functools.partial(_refill, value)
            elif access := _access(value):
                now, write = access[0](), access[1]  # type: ignore[assignment]
            else:
                continue
            if not _has_same_contents(value, before, now):
                yield Change(name, before, now, write)

    def changes(self) -> list[Change]:
        return list(self._changes())

    def advanced_generators(self) -> list[Change]:
        """What one draws may matter only now and then, so no trial of the results would tell."""
        names = {name for name, value, _ in self._contents if isinstance(value, _GENERATORS)}
        return [change for change in self._changes() if change.name in names] if names else []

    def restore(self) -> None:
        for change in self.changes():
            change.undo()


def names_of(changes: list[Change]) -> str:
    names = list(dict.fromkeys(f"`{change.name}`" for change in changes))
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
