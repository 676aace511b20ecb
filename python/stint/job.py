"""This process's place among the ranks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from . import ending, seeds
from .errors import InputError
from .failures import raising_originals, together
from .native import core
from .passing import exists
from .settings import Settings


def device_for(wanted: str) -> torch.device:
    """Collective."""
    index = core.choose_gpu(wanted)
    return torch.device("cuda", index) if index >= 0 else torch.device("cpu")


def has_checkpoint(run_dir: str) -> bool:
    """Collective. It goes by what rank 0 sees."""
    return bool(core.broadcast(b"!" if exists(Path(run_dir) / "latest") else b""))


class Job:
    """What `stint.init` returns."""

    def __init__(self, keywords: dict[str, Any], settings: Settings) -> None:
        self.rank = ending.rank()
        self.size = ending.size()
        self.settings = settings.as_keywords()
        """From `init`'s keywords and the command line."""
        self.device = device_for(settings["device"])
        self._keywords = keywords
        self._resuming = has_checkpoint(settings["run-dir"])
        self._has_told = False

    @property
    def resuming(self) -> bool:
        """Whether the run directory had a checkpoint when `init` was called."""
        self._has_told = True
        return self._resuming

    def barrier(self) -> None:
        together(lambda: None)

    @contextmanager
    def main_first(self) -> Iterator[None]:
        """Rank 0 runs the block before the others do, as for a download."""
        if self.rank > 0:
            self.barrier()
        # Only rank 0 does the work, which must not shift its random numbers.
        with seeds.kept(torch.device("cpu")):
            yield
        if self.rank == 0:
            self.barrier()


_current: Job | None = None


def init(**keywords: Any) -> Job:
    """Starts MPI, and seeds `torch`, `random` and `numpy` alike on all ranks.

    The keywords are flags of `stint train`, and hold for later calls of `train`.
    """
    global _current
    ending.start()
    with raising_originals():
        found: list[Settings] = []
        together(lambda: found.append(Settings({}, keywords)))
        _current = Job(keywords, found[0])
    seeds.seed_all(_current.settings["seed"])
    if _current.device.type == "cuda":
        torch.cuda.set_device(_current.device)
    return _current


def init_keywords() -> dict[str, Any]:
    return _current._keywords if _current else {}


def check_resuming(run_dir: str) -> None:
    """Collective. Raises if `Job.resuming` has answered for another directory, and wrongly."""
    job = _current
    has_told = bool(job and job._has_told and job.settings["run_dir"] != run_dir)
    is_resuming = has_checkpoint(run_dir)

    def check() -> None:
        if job and has_told and "run_dir" not in job._keywords and is_resuming != job._resuming:
            raise InputError(
                f"`resuming` was {job._resuming}, since stint.init did not know the run "
                "directory: give run_dir to stint.init"
            )

    together(check)
