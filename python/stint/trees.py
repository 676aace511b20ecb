"""Nested Python values as JSON and tensors, with their types kept. Nothing is pickled."""

import collections
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from .errors import InputError

_SEQUENCES = {"tuple": tuple, "set": set, "frozenset": frozenset}
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, dict, set)}
_MAPPINGS: dict[str, type] = {
    "Counter": collections.Counter,
    "OrderedDict": collections.OrderedDict,
}


def raw_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """In row-major order, on the tensor's own device."""
    dense = tensor.detach().resolve_conj().contiguous().reshape(-1)
    # A tensor of one element or none counts as contiguous at any stride.
    return dense.as_strided(dense.shape, (1,)).view(torch.uint8)


def flatten(value: object, path: str, tensors: dict[str, torch.Tensor]) -> Any:
    """Returns what JSON can hold, and puts the tensors into `tensors` under their paths."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, torch.Tensor):
        while path in tensors:
            path += "'"
        tensors[path] = value.detach()
        return {"gpu tensor" if value.is_cuda else "tensor": path}
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return {"number": [value.dtype.name, value.item()]}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        return {"array": flatten(torch.tensor(value.copy()), path, tensors)}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, collections.defaultdict):
        if (factory := value.default_factory) in _FACTORIES.values() and factory:
            return {"defaultdict": [factory.__name__, flatten(dict(value), path, tensors)]}
    elif isinstance(value, Mapping):
        pairs = [
            [flatten(key, path, tensors), flatten(item, f"{path}/{key}", tensors)]
            for key, item in value.items()
        ]
        return {type(value).__name__ if type(value) in _MAPPINGS.values() else "dict": pairs}
    if isinstance(value, list | tuple | set | frozenset | collections.deque):
        items = [flatten(item, f"{path}/{place}", tensors) for place, item in enumerate(value)]
        if isinstance(value, collections.deque):
            return {"deque": [items, value.maxlen]}
        kinds = [name for name, kind in _SEQUENCES.items() if isinstance(value, kind)]
        return {kinds[0]: items} if kinds else items
    raise InputError(
        f"{path} is a {type(value).__name__}, which cannot be saved, since nothing is pickled. "
        "State may hold tensors, arrays, numbers, strings, and lists and dicts of those"
    )


def unflatten(
    tree: Any, tensors: Mapping[str, torch.Tensor], device: torch.device | None = None
) -> Any:
    """Tensors that were on a GPU go to `device`."""
    if isinstance(tree, list):
        return [unflatten(item, tensors, device) for item in tree]
    if not isinstance(tree, dict):
        return tree
    ((kind, content),) = tree.items()
    if kind == "tensor":
        return tensors[content]
    if kind == "gpu tensor":
        return tensors[content].to(device)
    content = unflatten(content, tensors, device)
    if kind == "defaultdict":
        return collections.defaultdict(_FACTORIES[content[0]], content[1])
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](content)
    if kind == "number":
        return np.dtype(content[0]).type(content[1])
    if kind == "array":
        return content.numpy()
    if kind == "bytes":
        return bytes.fromhex(content)
    if kind == "deque":
        return collections.deque(*content)
    return _MAPPINGS.get(kind, dict)(dict(content))


def pack(value: object) -> bytes:
    """For another rank. None takes no bytes."""
    if value is None:
        return b""
    tensors: dict[str, torch.Tensor] = {}
    tree = flatten(value, "value", tensors)
    forms = [[name, str(item.dtype)[6:], item.shape] for name, item in tensors.items()]
    values = [raw_bytes(item).cpu().numpy().tobytes() for item in tensors.values()]
    return b"".join([json.dumps([tree, forms]).encode(), b"\0", *values])


def unpack(packed: bytes) -> Any:
    if not packed:
        return None
    start = packed.index(b"\0") + 1
    tree, forms = json.loads(packed[: start - 1])
    tensors = {}
    for name, dtype, shape in forms:
        tensors[name] = torch.empty(shape, dtype=getattr(torch, dtype), device="cpu")
        room = raw_bytes(tensors[name]).numpy()
        room[:] = np.frombuffer(packed, np.uint8, room.size, start)
        start += room.size
    return unflatten(tree, tensors)
