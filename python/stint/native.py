"""Loads the extension after the libraries that it must share with PyTorch and with the site."""

import ctypes
import sys
from pathlib import Path

import torch  # noqa: F401 (Its OpenMP runtime must be the only one.)

from . import wrapper

if wrapper.NATIVE.is_dir():
    # The wheel's own copy then adds only the symbols that the system's lacks.
    ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)
    _folder = wrapper.mpi_libraries(Path(sys.executable)) or Path()
    ctypes.CDLL(str(_folder / wrapper.LIBMPI), ctypes.RTLD_GLOBAL)

from . import _core as core

__all__ = ["core", "info"]


def info(text: str) -> None:
    """Logs on rank 0 only."""
    if core.launcher()[0] == 0:
        core.log(0, text)
