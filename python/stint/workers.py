"""Prepares batches ahead, in processes that end with their rank, or in threads."""

import collections
import ctypes
import os
import signal
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from torch.utils.data import DataLoader, Dataset
from torch.utils.data._utils import worker

from .host import STOP_SIGNALS
from .native import core

Order = tuple[int, int, int, list[int]]
"""A step, an epoch, a lane and its places in the data."""
_PR_SET_PDEATHSIG = 1


class Batch(NamedTuple):
    content: Any
    samples: int
    epoch: int = 0
    set_name: str = ""
    stream: tuple[int, Any] | None = None
    """A lane, and the state of its stream after this batch."""


Read = Callable[[Order], Batch]
Batches = Generator[Batch, None, None]


def on_one_thread(read: Read, threads: int) -> Read:
    """A worker has one thread, and more may round otherwise."""

    def alone(order: Order) -> Batch:
        scope = core.ComputeThreads(1)
        try:
            return read(order)
        finally:
            del scope

    return alone if threads > 1 else read


class _Reader(Dataset[Batch]):
    def __init__(self, read: Read) -> None:
        self._read = read
        self._parent = os.getpid()

    def __getitem__(self, order: Any) -> Batch:
        return self._read(order)

    def start(self, _: int) -> None:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != self._parent:
            os._exit(0)
        # Data must not depend on its worker, and Hugging Face's streams would split themselves.
        worker._worker_info = None


def _in_processes(read: Read, orders: Iterator[Order], count: int, pins: bool) -> Batches:
    reader = _Reader(read)
    loader = DataLoader(
        reader,
        batch_size=None,
        sampler=orders,
        num_workers=count,
        collate_fn=lambda batch: batch,
        pin_memory=pins,
        worker_init_fn=reader.start,
        multiprocessing_context="fork",
    )
    # A signal to the whole job must leave them running until the rank has saved.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        batches: Any = iter(loader)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        yield from batches
    finally:
        batches._shutdown_workers()
        for process in batches._workers:
            process.kill()


def _in_threads(read: Read, orders: Iterator[Order], count: int) -> Batches:
    ahead: collections.deque[Future[Batch]] = collections.deque()
    with ThreadPoolExecutor(count) as pool:
        for order in orders:
            ahead.append(pool.submit(read, order))
            if len(ahead) > 2 * count:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def batches_of(
    read: Read, orders: Iterator[Order], workers: int, in_processes: bool, pins: bool
) -> Batches:
    """Worker `k` of `n` processes gets the orders `k`, `k + n` and so on. Close it to end them."""
    if workers == 0:
        return (read(order) for order in orders)
    if in_processes:
        return _in_processes(read, orders, workers, pins)
    return _in_threads(read, orders, workers)
