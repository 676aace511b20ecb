"""A checkpoint's safetensors files. The core copies and writes their bytes."""

import errno
import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import torch
from safetensors import safe_open

from .errors import InputError
from .passing import with_retries
from .trees import flatten, raw_bytes, unflatten

File = tuple[str, bytes, list[tuple[str, int, int, bool]]]
"""A name, a header, and for each tensor its name, address, bytes, and whether it must be finite."""

_TYPES = {
    **{"bool": "BOOL", "complex64": "C64", "bfloat16": "BF16"},
    **{"float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2"},
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}


class Files:
    """Holds the memory that the files point to."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._memory: list[torch.Tensor] = []
        self.all: list[File] = []

    def add_tensors(
        self,
        file: str,
        tensors: Mapping[str, torch.Tensor],
        finite: Collection[str] = (),
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        header: dict[str, Any] = {"__metadata__": {"format": "pt", **(metadata or {})}}
        pieces, end = [], 0
        # The widest type first, so that every tensor is aligned.
        for name, tensor in sorted(tensors.items(), key=lambda item: -item[1].element_size()):
            dtype = _TYPES.get(str(tensor.dtype)[6:])
            if dtype is None or tensor.layout != torch.strided:
                raise InputError(
                    f"{name} is {tensor.dtype} and {tensor.layout}, which safetensors cannot hold"
                )
            self._memory.append(values := raw_bytes(tensor).to(self._device))
            start, end = end, end + len(values)
            header[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": [start, end]}
            pieces.append((name, values.data_ptr(), len(values), name in finite))
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        self.all.append((file, len(text).to_bytes(8, "little") + text, pieces))

    def add_text(self, file: str, text: str) -> None:
        self.all.append((file, text.encode(), []))

    def add_parts(self, rank: int, parts: Mapping[str, object], stay: str) -> None:
        """Tensors are copied at once, but for those of parts whose names start with `stay`."""
        tensors: dict[str, torch.Tensor] = {}
        trees = {name: flatten(part, name, tensors) for name, part in parts.items()}
        # A GPU's copy is only sure to end before the next update.
        kept = {
            name: item if name.startswith(stay) else item.clone() for name, item in tensors.items()
        }
        if trees:
            metadata = {"parts": json.dumps(trees)}
            self.add_tensors(f"script-{rank:05}.safetensors", kept, metadata=metadata)


def _open(path: Path) -> Any:
    """safetensors and PyTorch each open the file, and their errors do not tell the cause."""
    try:
        return safe_open(path, "pt")
    except (FileNotFoundError, RuntimeError) as failure:
        path.open("rb").close()
        if isinstance(failure, RuntimeError) and "unable to open" not in str(failure):
            raise
        raise OSError(errno.EIO, str(failure), str(path)) from failure


class Tensors(Mapping[str, torch.Tensor]):
    """A file's, each read when it is asked for."""

    def __init__(self, path: Path) -> None:
        self._file = file = cast(Any, with_retries(lambda: _open(path)))
        self._names = dict.fromkeys(file.keys())
        self.metadata: dict[str, str] = file.metadata() or {}

    def __getitem__(self, name: str) -> torch.Tensor:
        if name not in self._names:
            raise KeyError(name)
        # Or it would keep a map of a file that the run will delete.
        tensor: torch.Tensor = self._file.get_tensor(name).clone()
        return tensor

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class Parts(Mapping[str, Any]):
    """What the ranks of any earlier launch gave `add_parts`."""

    def __init__(self, checkpoint: Mapping[str, Path], device: torch.device) -> None:
        self._device = device
        files = [
            Tensors(checkpoint[name]) for name in sorted(checkpoint) if name.startswith("script-")
        ]
        self._trees = {
            name: (tree, file)
            for file in files
            for name, tree in json.loads(file.metadata["parts"]).items()
        }

    def __getitem__(self, name: str) -> Any:
        return unflatten(*self._trees[name], self._device)

    def __contains__(self, name: object) -> bool:
        return name in self._trees

    def __iter__(self) -> Iterator[str]:
        return iter(self._trees)

    def __len__(self) -> int:
        return len(self._trees)
