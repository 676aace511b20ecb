"""`stint.predict`."""

import inspect
import os
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from . import ending, host
from .digests import digest, rough
from .errors import RUN_AGAIN, Error, InputError
from .failures import together
from .lanes import Loss
from .native import core
from .passes import pass_of
from .samples import Collate, FileSamples, Samples
from .workers import Batch


def _columns(done: tuple[Batch, Any] | None) -> dict[str, torch.Tensor] | None:
    if done is None:
        return None
    batch, result = done
    columns = {}
    for name, item in (result if isinstance(result, Mapping) else {"outputs": result}).items():
        if not torch.is_tensor(item) or item.shape[:1] != (batch.samples,) or item.is_complex():
            raise InputError(
                f"'{name}' must be a tensor with a row for each sample, and not complex"
            )
        columns[name] = item.detach().to(
            "cpu", torch.float32 if item.is_floating_point() else torch.int64
        )
    return columns


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    seen: list[int] = []
    outer = {
        own: signal.signal(own, lambda number, _: seen.append(number)) for own in host.STOP_SIGNALS
    }
    try:
        yield seen
    finally:
        for number, handler in outer.items():
            signal.signal(number, handler or signal.SIG_DFL)


class _Output:
    """On rank 0."""

    def __init__(
        self, path: Path, identity: str, rows: Samples, first: dict[str, torch.Tensor]
    ) -> None:
        self._forms = self._forms_of(first)
        files = rows.rows if isinstance(rows, FileSamples) else None
        self.draft = core.PredictionDraft(str(path), identity, len(rows), self._forms, files)
        self.done = self.draft.rows_done()

    @staticmethod
    def _forms_of(columns: dict[str, torch.Tensor]) -> list[tuple[str, bool, list[int]]]:
        return [
            (name, own.is_floating_point(), list(own.shape[1:])) for name, own in columns.items()
        ]

    def add(self, batches: list[dict[str, torch.Tensor]], saves: bool) -> None:
        for columns in batches:
            if self._forms_of(columns) != self._forms:
                raise InputError(
                    "the outputs' names, types or shapes differ between batches: pad them to one"
                )
            start, self.done = self.done, self.done + len(next(iter(columns.values())))
            self.draft.write(
                start, self.done, b"".join(own.numpy().tobytes() for own in columns.values())
            )
        (self.draft.save if saves else self.draft.save_if_due)(self.done)


def predict(
    model: nn.Module,
    function: Loss,
    data: object,
    output: str | os.PathLike[str],
    *,
    collate: Collate | None = None,
    **flags: Any,
) -> Path:
    """Writes `function(model, batch)`, a tensor or a dict of them, to an HDF5 or a CSV file.

    The rows are in the data's order. If it is stopped, the same call goes on where it was.
    """
    path, files = Path(output).absolute(), list[_Output]()

    def open_output(first: dict[str, torch.Tensor]) -> int:
        if path.suffix not in (".h5", ".hdf5", ".nc", ".csv"):
            raise InputError(f"{path} must end in .h5, .hdf5, .nc or .csv")
        code = getattr(inspect.unwrap(function), "__code__", None)
        settings = [one.settings[name] for name in ("batch-size", "precision", "seed")]
        identity = digest([one.identity, settings, code and code.co_names, digest(first, rough)])
        files.append(_Output(path, identity, one.data.sets[""], first))
        return files[0].done

    def on_root(work: Callable[[], object]) -> Any:
        return together(lambda: work() if ending.rank() == 0 else None)[0]

    with pass_of(model, function, flags) as one, _noting_signals() as signals:
        one.open(data, collate, needs_targets=False)
        one.end.callback(files.clear)
        done = on_root(lambda: open_output(_columns(one.first()) or {}))
        for run in one.rounds(done) if done < len(one.data.sets[""]) else ():
            ranks = together(lambda run=run: [_columns(run()), bool(signals)])  # type: ignore[misc]
            stops = any(is_signalled for _, is_signalled in ranks)
            on_root(lambda: files[0].add([own for own, _ in ranks if own], stops))  # noqa: B023
            if stops:
                raise Error("stopped. Run the same command again to go on", RUN_AGAIN, True)
        on_root(lambda: files[0].draft.publish())
    return path
