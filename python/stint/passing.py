"""Failures of storage that say nothing of what is stored, as in `src/io/passing_errors.hpp`."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from .native import core

Result = TypeVar("Result")
_PAUSES = (0.01, 0.03, 0.09, 0.27, 0.81, 2.43)


def is_passing(failure: BaseException) -> bool:
    """By its text, which is all that a worker's or a Rust library's error keeps of its number."""
    found = re.search(r"(?:\[Errno|\(os error) (\d+)", str(failure))
    return isinstance(failure, OSError) and bool(found and core.is_passing(int(found[1])))


def with_retries(work: Callable[[], Result], only_opening: bool = False) -> Result:
    """`only_opening` is for the user's code: after a failed read, h5py gives zeros for the data."""
    for pause in _PAUSES:
        try:
            return work()
        except OSError as failure:
            if not is_passing(failure) or (only_opening and failure.filename is None):
                raise
        time.sleep(pause)
    return work()


def exists(path: Path) -> bool:
    return with_retries(path.exists)
