"""Data with no length. Each lane has a stream of its own, whose state the checkpoint holds."""

import copy
import os
from collections.abc import Callable, Mapping
from typing import Any

from torch.utils.data import default_collate

from . import seeds
from .digests import digest, rough
from .errors import InputError
from .samples import Collate
from .seeds import Purpose, key_of
from .workers import Batch, Order

MakeStream = Callable[[int, int], Any]


def _drops_a_buffer(source: object) -> bool:
    """Hugging Face's shuffle resumes exactly at some places, so no short trial would tell."""
    if (
        type(source).__name__ == "BufferShuffledExamplesIterable"
        and vars(source)["buffer_size"] > 1
    ):
        return True
    own = getattr(source, "__dict__", {})
    inner = [own.get("_ex_iterable"), own.get("ex_iterable"), *own.get("ex_iterables", ())]
    return any(_drops_a_buffer(item) for item in inner if item is not None)


class _Lane:
    """A stream that ends starts again, after `set_epoch` if it has that."""

    def __init__(self, make: Callable[[], Any], key: int, state: Any) -> None:
        self._make = make
        self._key = key
        self._passes = state["passes"] if state else 0
        self._open(state)
        self._unread = state
        """Until it is read, a stream may not tell of the state that it has loaded."""

    def _open(self, state: Any = None) -> None:
        seeds.seed(seeds.mix(self._key, self._passes))
        self.source = self._make()
        if not all(hasattr(self.source, name) for name in ("state_dict", "load_state_dict")):
            raise InputError(
                f"the stream gives a {type(self.source).__name__}, which needs state_dict and "
                "load_state_dict, so that a resumed run repeats no sample"
            )
        if self._passes and hasattr(self.source, "set_epoch"):
            self.source.set_epoch(self._passes)
        if state:
            self.source.load_state_dict(copy.deepcopy(state["own"]))
        self._samples = iter(self.source)
        self._may_end = bool(state)

    def take(self, count: int, key: int) -> list[Any]:
        self._unread = None
        seeds.seed(key)
        samples: list[Any] = []
        while len(samples) < count:
            try:
                samples.append(next(self._samples))
                self._may_end = True
            except StopIteration:
                if not self._may_end:
                    raise InputError("the stream has no sample for one of the lanes") from None
                self._passes += 1
                self._open()
        return samples

    def state(self) -> Any:
        return self._unread or {
            "passes": self._passes,
            "own": copy.deepcopy(self.source.state_dict()),
        }


class Streams:
    def __init__(self, make: MakeStream, collate: Collate | None, seed: int) -> None:
        self._make = make
        self._collate = collate or default_collate
        self._seed = seed
        self._live: dict[int, _Lane] = {}
        self._states: dict[int, Any] = {}
        self._digest = ""
        self._home = os.getpid()
        self.lanes, self.batch_size = 1, 1

    def _lane(self, lane: int, state: Any = None) -> _Lane:
        key = key_of(Purpose.STREAM, self._seed, lane)
        return _Lane(lambda: self._make(lane, self.lanes), key, state)

    def _take(self, reader: _Lane, step: int, lane: int) -> Any:
        key = key_of(Purpose.SAMPLE, self._seed, step, lane)
        return self._collate(reader.take(self.batch_size, key))

    def identity(self) -> str:
        """Call it before the lanes are known."""
        self._digest = digest(self._lane(0).take(2, 1), rough)
        return self._digest

    def first_batch(self, lane: int) -> Batch:
        return Batch(self._take(self._lane(lane % self.lanes), lane, 0), self.batch_size)

    def check(self) -> None:
        """Raises unless the lanes differ, and a stream goes on from its state as it would have."""
        reader, other = self._lane(0), self._lane(min(1, self.lanes - 1))
        if reader.source is other.source:
            raise InputError("the stream's function must make a new iterable in each call")
        if _drops_a_buffer(reader.source):
            raise InputError(
                "Hugging Face's `shuffle` saves no buffer, so a resumed run would lose samples. "
                "Shuffle the rows beforehand, or give buffer_size=1 to shuffle only the files"
            )
        firsts = [
            digest([self._take(lane, step, at) for step in range(3)])
            for at, lane in enumerate([reader, other])
        ]
        if self.lanes > 1 and firsts[0] == firsts[1]:
            raise InputError(
                "lanes 0 and 1 get the same samples: give each its own part of the data, as with "
                "`dataset.shard(lanes, lane)`"
            )
        resumed = self._lane(0, reader.state())
        for step in (3, 4):
            if digest(self._take(reader, step, 0)) != digest(self._take(resumed, step, 0)):
                raise InputError(
                    "after load_state_dict, the stream does not go on as it would have. Its "
                    "state_dict must hold its position, its generator and any buffer"
                )

    def read(self, order: Order) -> Batch:
        step, _, lane, _ = order
        if lane not in self._live:
            self._live[lane] = self._lane(lane, self._states.get(lane))
        reader = self._live[lane]
        content = self._take(reader, step, lane)
        state = (lane, reader.state()) if os.getpid() != self._home else None
        return Batch(content, self.batch_size, stream=state)

    def note(self, batch: Batch) -> None:
        """A worker reads ahead, so the state that counts is that of the batch in use."""
        if batch.stream:
            self._states[batch.stream[0]] = batch.stream[1]

    def restore(self, parts: Mapping[str, Any], lanes: range, may_restart: bool) -> None:
        saved = parts.get("stream/0", {"lanes": self.lanes, "digest": None})
        if saved["lanes"] != self.lanes and not may_restart:
            raise InputError(
                f"the stream was split into {saved['lanes']} lanes, and now into {self.lanes}. "
                "With `data` in --allow-change it starts again"
            )
        if (saved["lanes"], saved["digest"]) == (self.lanes, self._digest):
            self._states = {lane: parts[f"stream/{lane}"]["state"] for lane in lanes}

    def parts(self, lanes: range) -> dict[str, object]:
        states = self._states | {lane: reader.state() for lane, reader in self._live.items()}
        return {
            f"stream/{lane}": {
                "lanes": self.lanes,
                "digest": self._digest,
                "state": states.get(lane),
            }
            for lane in lanes
        }
