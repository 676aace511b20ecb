"""Short texts that stand for samples, batches and tensors."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from .native import core
from .trees import raw_bytes

_DEEPEST = 8


def exact(tensor: torch.Tensor) -> str:
    dense = tensor if tensor.layout == torch.strided else tensor.to_dense()
    return core.checksum(raw_bytes(dense).cpu().numpy())


def rough(tensor: torch.Tensor) -> str:
    """Another processor may round a computed sample otherwise, which is no change of the data."""
    is_measured = tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.uint8
    if not is_measured or tensor.layout != torch.strided:
        return exact(tensor)
    real = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    values = real.detach().flatten()[: 1 << 20].cpu().double().nan_to_num(1, 2, 3).numpy()
    weighted = values * np.linspace(1, 2, len(values))
    return f"{weighted.clip(min=0).sum():.3e} {weighted.clip(max=0).sum():.3e}"


def _parts(value: Any, of_tensor: Callable[[torch.Tensor], str], depth: int) -> Iterator[str]:
    if isinstance(value, float | np.floating):
        value = torch.tensor(float(value), dtype=torch.float64)
    elif hasattr(value, "__array_interface__"):
        array = np.array(value)
        is_numbers = array.dtype.kind in "biufc"
        value = (
            torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))
            if is_numbers
            else array.tolist()
        )
    if isinstance(value, torch.Tensor):
        yield f"{value.dtype} {list(value.shape)} {of_tensor(value)}"
    elif isinstance(value, str | bytes | int | None):
        yield repr(value)
    elif depth < _DEEPEST:
        if isinstance(value, Mapping):
            value = sorted(value.items(), key=lambda item: str(item[0]))
        elif not isinstance(value, list | tuple):
            value = [getattr(value, "__dict__", None)]
        for item in value:
            yield from _parts(item, of_tensor, depth + 1)


def digest(value: object, of_tensor: Callable[[torch.Tensor], str] = exact) -> str:
    text = "\n".join(_parts(value, of_tensor, 0))
    return core.checksum(np.frombuffer(text.encode(errors="backslashreplace"), np.uint8))
