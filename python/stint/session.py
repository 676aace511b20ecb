"""The Python side of one call of `stint.train`. The core owns the loop, and calls these methods.

`src/train/hooks.hpp` says when. `begin`, `end_round`, `metrics` and `notify` are collective.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from . import ending, failures, host, seeds
from .callbacks import Context
from .compiling import compile_model
from .events import Events
from .failures import together
from .frozen import Frozen
from .gradients import Ready
from .loading import AVERAGE_FILE, MODEL_FILE
from .meters import VALIDATION, Meters
from .native import core
from .publishing import Export
from .recipe import Recipe
from .runner import Runner
from .seeds import Purpose, key_of
from .storage import File, Files, Parts
from .updates import Rule, Updates
from .vetting import check_best, check_same_data, vet
from .weights import Weights

_BUCKET_BYTES = 25 << 20


class Session:
    explain = staticmethod(failures.explain)

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._data, self._callbacks = recipe.data, recipe.callbacks
        self._schedules = recipe.schedules
        self._meters = Meters(recipe.summarize)
        self._end = ExitStack()
        self._gradients: list[tuple[torch.Tensor, list[torch.Tensor]]] = []
        self.describe = recipe.describe

    @property
    def step(self) -> int:
        return self._context.step

    def load_data(self, train: Any, held: Any) -> dict[str, Any]:
        facts: dict[str, Any] = {}

        def identity() -> object:
            facts.update(self._data.open(train, held))
            return facts["identity"]

        with seeds.kept(torch.device("cpu")):
            identities = together(identity)
        together(lambda: check_same_data(identities))
        return facts

    def open(self, settings: dict[str, Any], gpu: int) -> list[tuple[str, str, list[int]]]:
        recipe, end = self._recipe, self._end
        self._settings = settings
        self._device = device = torch.device("cuda", gpu) if gpu >= 0 else torch.device("cpu")
        end.enter_context(host.threads(settings["threads"]))
        end.enter_context(host.computing(settings, device))
        recipe.move_to(device)
        self._weights = Weights(recipe.model, recipe.trained(), end)
        compile_model(recipe.model, recipe.compile, end)
        self._runner = Runner(self._weights, recipe.losses, settings, device, end)
        self._updates = Updates(recipe.optimizers, self._weights, end)
        self.group_of = self._updates.group_of
        self.takes_gradient = not self._updates.is_fused or bool(
            self._callbacks.methods["before_update"]
        )
        self._data.take_plan(settings, pins=gpu >= 0)
        for training in (True, False):
            end.callback(self._data.stop, training)
        keywords = {name.replace("-", "_"): value for name, value in settings.items()}
        run_dir = Path(settings["run-dir"])
        self._context = Context(
            recipe.model, recipe.optimizer, ending.rank(), device, run_dir, keywords
        )
        self._events = Events(recipe, self._weights, self._runner.modes, self._context)
        self.notify = self._events.notify
        self._score = torch.zeros(2, dtype=torch.float64, device=device)
        self._score_on_host = self._score.numpy() if gpu < 0 else None
        return self._weights.describe()

    def bind(
        self, views: Sequence[torch.Tensor], offsets: list[int], flat: torch.Tensor, size: int
    ) -> None:
        self._weights.size = size
        self._weights.bind(views, offsets, flat)
        self._overlaps = 4 * size > _BUCKET_BYTES or bool(self._settings["bucket-size"])

    def add_gradient_buffer(self, flat: torch.Tensor) -> None:
        self._gradients.append((flat, self._weights.views_of(flat)))

    def begin(self, facts: dict[str, Any], average: torch.Tensor | None) -> float | None:
        self._average = average
        self._context.step, self._context.epoch = facts["step"], facts["epoch"]
        self._context.total_steps = self._runner.total_steps = facts["scheduled_steps"] or None
        checkpoint = {name: Path(path) for name, path in facts["checkpoint"].items()}
        self._frozen = Frozen(self._recipe.model, self._weights.list, self._settings)
        together(self._plan_export)
        together(lambda: self._restore(checkpoint, facts))
        if not checkpoint:
            # What the ranks build differently, a later launch would too.
            self._frozen.keep(together(self._weights.take_from_root)[0])
        if self._export:
            self._frozen.keep(self._export.adapter_names())
        self._weights.buffers.store()
        count, self._vetted = vet(self._recipe, self._runner, self._saved, facts["is_finished"])
        self.language = self._vetted["language"]
        return None if checkpoint else count

    def _plan_export(self) -> None:
        is_root = ending.rank() == 0
        self._export = Export(self._recipe.model, self._weights.trained) if is_root else None

    def _restore(self, checkpoint: dict[str, Path], facts: dict[str, Any]) -> None:
        """`checkpoint` has its files by name, and none for a new run."""
        self._data.saved = parts = Parts(checkpoint, self._device)
        self._saved = saved = parts.get("run", {})
        self._schedules.begin(facts, saved.get("schedules"))
        self._schedules.check_run(
            self._data.training.size is not None,
            self._data.validation.size > 0,
            self._recipe.lower_is_better(),
        )
        if not checkpoint:
            self._frozen.begin_new(self._recipe.settings.names("skip-weights"))
            return
        self._frozen.load_checkpoint(checkpoint[MODEL_FILE])
        if self._average is not None and AVERAGE_FILE in checkpoint:
            self._weights.load_average(checkpoint[AVERAGE_FILE], self._average)
        if not facts["new_optimizer"]:
            self._updates.restore(parts)
        self._callbacks.restore(saved.get("callbacks", {}))
        self._meters.restore(saved.get("meters", [{}, {}, {}]))
        if facts["new_validation"]:
            self._meters.forget(VALIDATION)

    def files(self) -> list[File]:
        self._files = files = Files(self._device)
        parts = self._updates.parts() | self._data.parts()
        if ending.rank() == 0:
            self._weights.buffers.load()
            if self._callbacks.may_write:
                self._frozen.keep_changed()
            self._weights.add_files(files, self._average, self._frozen)
            if self._export:
                self._export.add_file(files, self._callbacks.may_write)
            parts["run"] = {**self._vetted, **self._events.state(), "meters": self._meters.state()}
        files.add_parts(ending.rank(), parts, stay="optimizer/")
        return files.all

    def start_loading(self, training: bool, plan: "core.LanePlan") -> None:
        self._data.start(training, plan)
        self._data.saved = {}

    def fetch(self, training: bool) -> None:
        self._batch = self._data.next(training)

    def forward(self, key: int, training: bool) -> tuple[int, int]:
        batch, context = self._batch, self._context
        epoch = batch.epoch if training else context.epoch
        loss, others = self._runner.forward(batch, key, training, context.step, epoch)
        if training and batch.samples:
            self._weights.buffers.store()
        self._meters.add_lane(batch.set_name, loss, others)
        for place, number in enumerate((loss.value, loss.count)):
            if self._score_on_host is not None:
                self._score_on_host[place] = (
                    number.item() if isinstance(number, torch.Tensor) else number
                )
            elif isinstance(number, torch.Tensor):
                self._score[place].copy_(number.detach().reshape(()), non_blocking=True)
            else:
                self._score[place].fill_(number)
        return self._score.data_ptr(), batch.samples

    def backward(self, factor: float, buffer: int, ready: Ready | None) -> list[int]:
        views = self._gradients[buffer][1]
        return self._runner.backward(factor, views, ready if self._overlaps else None)

    def groups(self, rate: float) -> list[Rule] | None:
        if not self._recipe.optimizers:
            return None
        self._schedules.follow_core(rate)
        return self._updates.rules()

    def before_update(self, buffer: int, factor: float, used: list[bool]) -> list[bool]:
        flat, views = self._gradients[buffer]
        if factor != 1:
            flat[: self._weights.size].mul_(factor)
        return self._events.before_update(views, used)

    def after_update(self, norm: torch.Tensor | None) -> list[tuple[int, int, int]]:
        owned = []
        if not self._updates.is_fused:
            most = self._settings["clip-grad-norm"]
            clip = None if norm is None else (most / (norm[0] + 1e-6)).clamp(max=1).float()
            key = key_of(Purpose.OPTIMIZER, self._settings["seed"], self._context.step)
            owned = self._updates.step(key, clip)
        for weight in self._weights.list:
            weight.grad = None
        return owned

    def end_round(self, training: bool, counts: bool) -> None:
        self._meters.end_round(training, counts)

    def metrics(self, number: int) -> dict[str, float]:
        def compute() -> object:
            if ending.rank() > 0:
                return None
            seeds.seed(key_of(Purpose.CALLBACK, self._settings["seed"]))
            found = self._meters.metrics(number)
            if number == VALIDATION:
                check_best(self._settings["best-metric"], list(found), self.language)
            return found

        found: dict[str, float] = together(compute)[0]
        return found

    def forget(self, number: int) -> None:
        self._meters.forget(number)
        if number == VALIDATION:
            self._data.stop(training=False)

    def release(self) -> None:
        """The core's memory is about to go. A second call does nothing."""
        self._gradients.clear()
        self._end.close()
