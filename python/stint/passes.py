"""One pass of a model over data, with the batches dealt to the ranks."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from . import ending, host, job
from .digests import digest, exact
from .errors import BAD_INPUT, Error, InputError
from .failures import raising_originals, together
from .feeding import Validation, is_path, whole_set
from .lanes import Lanes, Loss, Progress, takes_progress
from .language import limit_tokens
from .native import core
from .samples import Collate, FileSamples
from .seeds import Purpose, key_of
from .settings import FOR_FILES, Settings
from .weights import check_model
from .workers import Batch, batches_of, on_one_thread

_OF_A_RUN = (
    "seed",
    "device",
    "precision",
    "tf32",
    "allow-nondeterministic",
    "threads",
    "num-workers",
)
"""The settings of `init` and of the command line that hold here too."""
_OWN = (*_OF_A_RUN, *FOR_FILES, "batch-size", "num-samples", "val-samples")


class Pass:
    """Collective. Every batch is run on the model as it came, in `eval()`."""

    def __init__(
        self, model: nn.Module, function: Loss, flags: Mapping[str, Any], end: ExitStack
    ) -> None:
        self._model, self._function, self.end = model, function, end
        together(lambda: self._read_settings(flags))
        settings = self.settings
        self._device = job.device_for(settings["device"])
        self._threads = settings["threads"] or core.share_of_cores()
        end.enter_context(host.threads(self._threads))
        end.enter_context(host.computing(settings, self._device))
        scope = [core.ComputeThreads(self._threads)]
        end.callback(scope.clear)
        for module in model.to(self._device).modules():
            end.callback(setattr, module, "training", module.training)
        model.eval()
        self._lanes = Lanes(model, settings, self._device, end)

    def _read_settings(self, flags: Mapping[str, Any]) -> None:
        check_model(self._model)
        self._takes_progress = takes_progress(self._function)
        for name in flags:
            if name.replace("_", "-") not in _OWN:
                raise InputError(f"{name} is no setting of stint.evaluate or stint.predict")
        shared = Settings({}, job.init_keywords())
        self.settings = Settings(
            {name: shared[name] for name in _OF_A_RUN}, flags, takes_command_line=False
        )

    def open(self, data: Any, collate: Collate | None, needs_targets: bool) -> None:
        settings = self.settings
        layers = [*settings.layers, ("data", {"data-path": data})]
        files = core.open_files(layers, needs_targets) if is_path(data) else None

        def open_sets() -> object:
            if files is not None:
                self.data = Validation({"": FileSamples(files, collate)}, settings)
            else:
                settings.refuse(FOR_FILES, "it is for files that Stint reads")
                named = data if isinstance(data, Mapping) and needs_targets else {"": data}
                most = settings["num-samples"]
                sets = {key: whole_set(own, collate, "data", most) for key, own in named.items()}
                firsts = {
                    key: own.part(range(min(len(own), most or len(own))))
                    for key, own in sets.items()
                }
                self.data = Validation(firsts, settings)
            limit_tokens(self._model, self.data.sets.values(), lambda batch: self._run(batch, 0))
            weights = [
                exact(item) for item in self._model.state_dict().values() if torch.is_tensor(item)
            ]
            return [digest(weights), self.data.identity()]

        found = together(open_sets)
        self.identity = digest(found[0])
        for place, what in enumerate(("weights", "data")):
            if any(own[place] != found[0][place] for own in found):
                message = f"the ranks have different {what}: load or make the same on each"
                raise Error(message, BAD_INPUT, is_agreed=True)

    def rounds(self, first_row: int = 0) -> Iterator[Callable[[], tuple[Batch, Any] | None]]:
        """For each round, a function that runs this rank's batch, if it has one."""
        size = self.settings["batch-size"]
        starts = range(first_row, self.data.size, size)
        own = starts[ending.rank() :: ending.size()]
        sets = self.data.sets.values()
        workers = 0 if all(item.is_instant for item in sets) else self.settings["num-workers"]
        read = on_one_thread(self.data.read, 1 if workers else self._threads)
        orders = ((0, 0, 0, [start]) for start in own)
        in_processes = all(item.uses_processes for item in sets)
        batches = batches_of(read, orders, workers, in_processes, self._device.type == "cuda")
        self.end.callback(batches.close)
        for at in range(len(starts[:: ending.size()])):
            yield lambda at=at: self._run(next(batches), own[at]) if at < len(own) else None  # type: ignore[misc]

    def first(self) -> tuple[Batch, Any]:
        """Not collective."""
        return self._run(on_one_thread(self.data.read, self._threads)((0, 0, 0, [0])), 0)

    def _run(self, batch: Batch, start: int) -> tuple[Batch, Any]:
        core.note_progress()
        more = (Progress(0, 0, None, self._device),) if self._takes_progress else ()
        key = key_of(Purpose.VALIDATION, self.settings["seed"], start)
        versions = {
            name: item._version
            for name, item in self._model.state_dict(keep_vars=True).items()
            if torch.is_tensor(item)
        }
        result = self._lanes.run(self._function, batch.content, more, key, training=False)
        for name, item in self._model.state_dict(keep_vars=True).items():
            if name in versions and item._version != versions[name]:
                raise InputError(
                    f"the model changes {name} in eval(), so each batch would depend on the last"
                )
        return batch, result


@contextmanager
def pass_of(model: nn.Module, function: Loss, flags: Mapping[str, Any]) -> Iterator[Pass]:
    ending.start()
    with raising_originals(), ExitStack() as end:
        yield Pass(model, function, flags, end)
