"""A run's data: it opens and checks both sides, and keeps their batches coming."""

from collections.abc import Mapping
from typing import Any

from . import seeds
from .attributes import Snapshot
from .errors import InputError
from .feeding import Indices, Training, Validation, check_flags_fit, open_sides
from .native import core
from .samples import Collate, FileSamples, Samples
from .settings import Settings
from .streams import Streams
from .workers import Batch, Batches, batches_of, on_one_thread


class Data:
    def __init__(
        self,
        sides: tuple[object, object],
        collate: Collate | None,
        choice: tuple[object, Indices | None],
        settings: Settings,
    ) -> None:
        """`choice` has `sample_weights` and `indices`."""
        check_flags_fit(sides[0], settings)
        if choice[1]:
            settings.refuse(["val-fraction"], "`indices` name rows of all of the data")
        self._sides, self._collate, self._choice = sides, collate, choice
        self._settings = settings
        self._batches: dict[bool, Batches] = {}
        self._lanes = range(0)
        self._copied: dict[str, object] = {}
        self.saved: Mapping[str, Any] = {}

    def open(self, train: "core.FileRows | None", held: "core.FileRows | None") -> dict[str, Any]:
        """Returns what the core must know."""
        scope = core.ComputeThreads(1)
        try:
            source, sets = open_sides(*self._sides, self._collate, (train, held), self._settings)
            self.training = Training(source, *self._choice, self._settings)
            self.validation = Validation(sets, self._settings)
            # The core knows its own files better.
            identity = {} if train is not None else {"training": self.training.identity()}
            if sets and held is None:
                identity["validation"] = self.validation.identity()
        finally:
            del scope
        self.streams = source if isinstance(source, Streams) else None
        size = f"{len(source)} training" if isinstance(source, Samples) else "a stream,"
        held_out = sum(map(len, self.validation.sets.values()))
        note = f"data: {size} and {held_out} validation samples"
        if isinstance(source, FileSamples):
            note += "; a batch has " + " and ".join(f"'{field[0]}'" for field in source.fields)
        return {
            "samples": self.training.size,
            "val_samples": self.validation.size,
            "identity": identity,
            "note": note,
        }

    def take_plan(self, settings: Mapping[str, Any], pins: bool) -> None:
        """The core has now decided the lanes and the threads."""
        self._threads, self._pins = settings["threads"], pins
        if self.streams:
            self.streams.batch_size = settings["batch-size"]
            self.streams.lanes = settings["global-batch-size"] // settings["batch-size"]

    def trial_batch(self, which: int) -> Batch:
        """0 and 1 are of training, and 2 is of validation."""
        size = self._settings["batch-size"]

        def read(_: object) -> Batch:
            seeds.seed(seeds.key_of(seeds.Purpose.TRIAL, which))
            if which == 2:
                return self.validation.read((0, 0, 0, [0]))
            return self.training.trial_batch(which, size)

        return on_one_thread(read, self._threads)((0, 0, 0, []))

    def start(self, training: bool, plan: "core.LanePlan") -> None:
        self.stop(training)
        lanes = range(*plan.lanes)
        workers = self._settings["num-workers"] if lanes else 0
        sources = [self.training.source] if training else list(self.validation.sets.values())
        own = [source for source in sources if isinstance(source, Samples)]
        if training and self.streams:
            self._lanes = lanes
            self.streams.restore(self.saved, lanes, "data" in self._settings.names("allow-change"))
            # So that each lane always goes to the same one.
            while workers and len(lanes) % workers:
                workers -= 1
        elif all(source.is_instant for source in own):
            workers = 0
        in_processes = all(source.uses_processes for source in own)
        if training and self._choice[1] and not in_processes:
            workers = 0  # Threads would share the generator that `indices` may draw from.
        if training and workers and in_processes and own:
            self._copied = own[0].objects("data")
        side = self.training if training else self.validation
        read = on_one_thread(side.read, 1 if workers else self._threads)
        self._batches[training] = batches_of(read, plan, workers, in_processes, self._pins)

    def copied_to_workers(self) -> Snapshot | None:
        """Of the attributes of the objects that training's workers have their own copies of."""
        objects = {name: own for name, own in self._copied.items() if hasattr(own, "__dict__")}
        return Snapshot(is_shallow=True, **objects) if objects else None

    def next(self, training: bool) -> Batch:
        batch = next(self._batches[training], None)
        if batch is None:
            raise InputError("the data has ended before the run")
        if self.streams:
            self.streams.note(batch)
        return batch

    def stop(self, training: bool) -> None:
        if batches := self._batches.pop(training, None):
            batches.close()

    def parts(self) -> dict[str, object]:
        return self.streams.parts(self._lanes) if self.streams else {}
