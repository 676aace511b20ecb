"""The process's own settings that a run changes, and puts back."""

import os
import signal
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from . import seeds
from .errors import InputError

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2)


def set_until(end: ExitStack, holder: object, name: str, value: object) -> None:
    end.callback(setattr, holder, name, getattr(holder, name))
    setattr(holder, name, value)


def script_file() -> Path | None:
    """The text that runs. None in a notebook or a shell."""
    names = vars(sys.modules["__main__"])
    file = names.get("__stint_source__", names.get("__file__"))
    is_script = file and "ipykernel" not in sys.modules and Path(file).is_file()
    return Path(str(file)).absolute() if is_script else None


def launch_age() -> float:
    """A script's time limit counts from the start of its process."""
    if script_file() is None:
        return 0
    ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    return max(0, time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK"))


def _choose_kernels(end: ExitStack, settings: Mapping[str, Any], device: torch.device) -> None:
    is_free = settings["allow-nondeterministic"]
    # The public function imports the compiler, which takes seconds.
    choose = torch._C._set_deterministic_algorithms
    end.callback(
        choose,
        torch.are_deterministic_algorithms_enabled(),
        warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    choose(not is_free, warn_only=False)
    set_until(end, torch.utils.deterministic, "fill_uninitialized_memory", False)
    if device.type != "cuda":
        return
    end.enter_context(torch.cuda.device(device))
    end.enter_context(torch.cuda.stream(torch.cuda.default_stream(device)))
    set_until(end, torch.backends.cudnn, "benchmark", is_free)
    set_until(end, torch.backends.cudnn, "deterministic", not is_free)
    # Without the flag, the script's own choice stands, or PyTorch's.
    for library in (torch.backends.cudnn, torch.backends.cuda.matmul) if settings["tf32"] else ():
        set_until(end, library, "allow_tf32", True)


@contextmanager
def computing(settings: Mapping[str, Any], device: torch.device) -> Iterator[None]:
    """Repeatable kernels on the run's threads."""
    if torch.is_autocast_enabled(device.type):
        raise InputError("autocast around the whole run would keep stale weights: use `precision`")
    with ExitStack() as end:
        end.enter_context(seeds.kept(device))
        _choose_kernels(end, settings, device)
        # The core's calls, which a backward pass makes, must come from the main thread.
        end.enter_context(torch.autograd.set_multithreading_enabled(False))
        yield


@contextmanager
def threads(count: int) -> Iterator[None]:
    outer = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(outer)
