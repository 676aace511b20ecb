"""Under `save_weights="trainable"`: the frozen weights that a later launch can have again."""

import json
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from torch import nn

from . import ending
from .loading import frozen_digest, left_out_of, read_into, split_state, weights_file
from .native import core
from .passing import exists
from .storage import Tensors


class Frozen:
    def __init__(
        self, model: nn.Module, trained: Iterable[nn.Parameter], settings: Mapping[str, Any]
    ) -> None:
        self._model = model
        self._base: str = settings["init-weights"] or ""
        ids = {*map(id, trained)}
        is_on = settings["save-weights"] == "trainable" and ending.rank() == 0
        self._all = {
            name: item
            for name, item in split_state(model.state_dict(keep_vars=True))[0].items()
            if is_on and isinstance(item, nn.Parameter) and id(item) not in ids
        }
        self.left_out: dict[str, str] = {}

    def _digests(self, names: Iterable[str]) -> dict[str, str]:
        digests = {}
        for name in names:
            digests[name] = frozen_digest(self._all[name])
            core.note_progress()
        return digests

    def begin_new(self, skipped: Iterable[str]) -> None:
        if self._base:
            path = weights_file(Path(self._base))
            # Another run will delete its checkpoint, so nothing may depend on it.
            if exists(path.parent / "manifest.json") or left_out_of(Tensors(path)):
                self.load_checkpoint(path, skipped, may_cast=True)
                return
            read_into(self._model, path, skipped)
        self.left_out = self._digests(self._all)

    def load_checkpoint(
        self, path: Path, skipped: Iterable[str] = (), may_cast: bool = False
    ) -> None:
        file = Tensors(path)
        earlier = {name: own for name, own in left_out_of(file).items() if name in self._all}
        built = self._digests(self._all.keys() - earlier.keys())
        self._base = read_into(self._model, path, skipped, self._base, may_cast)
        # One that has trained or that a callback has written to is nowhere but in the checkpoints.
        self.left_out = self._digests(earlier) if may_cast else earlier
        self.left_out |= dict(built.items() & self._digests(built).items())

    def keep(self, names: Collection[str]) -> None:
        """These are saved from now on, under all their names."""
        ids = {id(self._all[name]) for name in names if name in self._all}
        self.left_out = {
            name: own for name, own in self.left_out.items() if id(self._all[name]) not in ids
        }

    def keep_changed(self) -> None:
        now = self._digests(self.left_out)
        self.keep([name for name, digest in self.left_out.items() if digest != now[name]])

    def metadata(self) -> dict[str, str]:
        if not self.left_out:
            return {}
        return {"frozen": json.dumps(self.left_out, sort_keys=True), "base": self._base}
