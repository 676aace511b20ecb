"""Calls a script's callbacks, and keeps their state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import torch
from torch import nn

from .errors import InputError

EVENTS = ("start", "before_update", "step", "epoch_end", "log", "validation", "checkpoint", "stop")
_RESERVED = ("event", "step", "seq")


@dataclass
class Context:
    """What every method of a callback is given, on all ranks."""

    model: nn.Module
    optimizer: Any
    """As it was given to `stint.train`."""
    rank: int
    device: torch.device
    run_dir: Path
    settings: dict[str, Any]
    step: int = 0
    """The steps that are done."""
    epoch: int = 0
    total_steps: int | None = None
    metrics: Mapping[str, Any] = field(default_factory=dict)
    """The event's own values. In `on_log`, a record of metrics.jsonl."""
    images: Mapping[str, Path] = field(default_factory=dict)
    """In `on_log` on rank 0, the files of the images that were just logged."""
    _logged: dict[str, float] = field(default_factory=dict)
    _pictures: dict[str, Path] = field(default_factory=dict)
    _stops: bool = False

    def log(
        self, name: str | Mapping[str, Any] | None = None, value: Any = None, /, **more: Any
    ) -> None:
        """Takes a name and a value, a dict, or keywords. Rank 0's values count.

        A value is a number, or an image: a PIL image, or a tensor of HxW, CxHxW or NxCxHxW, in
        bytes or from 0 to 1.
        """
        named = {name: value} if isinstance(name, str) else dict(name or {})
        for key, item in (named | more).items():
            if key in _RESERVED:
                raise InputError(f"every record has '{key}' already: log it under another name")
            if not hasattr(item, "save") and getattr(item, "ndim", 0) < 2:
                self._logged[key] = float(item.detach() if torch.is_tensor(item) else item)
            elif self.rank == 0:
                file = self.run_dir / "images" / f"{quote(key, safe='')}-{self.step:08}.png"
                file.parent.mkdir(exist_ok=True)
                _picture_of(item).save(file)
                self._pictures[key] = file

    def stop(self) -> None:
        """Finishes the run after this step. One rank's call is enough."""
        self._stops = True


def _picture_of(item: Any) -> Any:
    from PIL import Image  # Only images need it.

    if hasattr(item, "save"):
        return item
    pixels = torch.as_tensor(item).detach().cpu()
    if pixels.dim() == 4:
        pixels = torch.cat(list(pixels), dim=-1)
    if pixels.dim() == 3 and len(pixels) not in (1, 3, 4):
        raise InputError(f"an image has 1, 3 or 4 channels first, not the shape {list(item.shape)}")
    if pixels.dtype != torch.uint8:
        pixels = (pixels.float().clamp(0, 1) * 255).round().byte()
    return Image.fromarray(
        (pixels.movedim(0, -1).squeeze(-1) if pixels.dim() == 3 else pixels).numpy()
    )


class Callbacks:
    def __init__(self, given: Sequence[object]) -> None:
        self._all = list(given) if isinstance(given, list | tuple) else [given]
        known = [f"on_{event}" for event in EVENTS]
        for item in self._all:
            own = [name for name in dir(item) if name.startswith("on_")]
            strange = [name for name in own if name not in known]
            if isinstance(item, type) or strange or not (own or hasattr(item, "state_dict")):
                found = f"{strange[0]} of {type(item).__name__}" if strange else repr(item)
                raise InputError(
                    f"{found} would never be called. A callback is an object with any of "
                    + ", ".join(known)
                )
        self.methods = {
            event: [getattr(item, name) for item in self._all if hasattr(item, name)]
            for event, name in zip(EVENTS, known, strict=True)
        }
        self.may_write = any(type(item).__module__ != "stint.loggers" for item in self._all)
        """To the model."""
        self._saved: dict[str, Any] = {}
        for item in (item for item in self._all if hasattr(item, "state_dict")):
            if not hasattr(item, "load_state_dict"):
                raise InputError(f"{type(item).__name__} has state_dict, but no load_state_dict")
            name = type(item).__name__
            while name in self._saved:
                name += "'"
            self._saved[name] = item

    def call(self, event: str, context: Context, metrics: Mapping[str, Any]) -> None:
        context.metrics, context.images = metrics, {}
        for method in self.methods[event]:
            method(context)

    def take_reply(self, context: Context) -> tuple[bool, dict[str, float]]:
        """Whether to finish, and what was logged, which `on_log` is shown."""
        logged, context._logged = context._logged, {}
        context.images, context._pictures = context._pictures, {}
        context.metrics = {"event": "log", "step": context.step, **logged}
        for method in self.methods["log"] if logged or context.images else ():
            method(context)
        stops, context._stops = context._stops, False
        logged, context._logged = logged | context._logged, {}
        return stops, logged

    def state(self) -> dict[str, object]:
        return {name: item.state_dict() for name, item in self._saved.items()}

    def restore(self, state: Mapping[str, Any]) -> None:
        for name in state.keys() & self._saved.keys():
            self._saved[name].load_state_dict(state[name])
