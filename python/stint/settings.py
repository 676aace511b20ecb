"""A call's settings: what its objects imply, then its keywords, and then the command line."""

import json
import os
import sys
from collections.abc import Mapping
from typing import Any

from . import host
from .errors import InputError
from .native import core

COMMAND_LINE: dict[str, Any] = json.loads(os.environ.pop("STINT_SETTINGS", "{}"))
"""What `stint train` was given. Programs that the script starts do not inherit it."""

FOR_FILES = [
    *("data-path", "val-path", "target-path", "val-target-path", "labels", "val-labels"),
    *("input", "target", "val-input", "val-target", "sample-axis", "fill", "window", "token-type"),
    *("raw-values", "label-order", "class-names", "num-classes", "memory-budget"),
    *("transforms", "val-transforms", "channels"),
]
_IN_THE_SCRIPT = {
    "return them from the loss, or compute them in `summarize`": ["metrics"],
    "do that in the loss": [
        *("loss", "label-smoothing", "ignore-label", "class-weights", "class-axis"),
        *("huber-delta", "target-transform"),
    ],
    "do that to the model": ["model", "eval-model", "model-config", "bn-momentum"],
    "name that layer in skip_weights": ["new-head"],
    "a lane cannot see another": ["sync-bn"],
    "leave them out of the data": ["max-bad-images"],
}


def dashed(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that are None."""

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else value

    return {
        name.replace("_", "-"): plain(value)
        for name, value in keywords.items()
        if value is not None
    }


class Settings(dict[str, Any]):
    """Every flag's value, by its name."""

    def __init__(
        self,
        implied: Mapping[str, Any],
        *keywords: Mapping[str, Any],
        takes_command_line: bool = True,
    ) -> None:
        flags = COMMAND_LINE if takes_command_line else {}
        base = {"model": "python", "loss": "model", **implied}
        if host.script_file() and not COMMAND_LINE:
            base |= {"script-path": host.script_file(), "script-args": sys.argv[1:]}
        self.layers: list[tuple[str, object]] = [("stint.train", base)]
        self._defaults = core.resolve(self.layers)
        self._named: set[str] = set()
        for given in map(dashed, keywords):
            if "config" in given:
                self.layers.append(("config", str(given.pop("config"))))
            self._refuse_for_programs(given)
            self._named.update(given)
            self.layers.append(("stint.train", given))
        self.of_script = core.resolve(self.layers)
        # A run's own config.yaml has every setting, whether or not anybody chose it.
        if "model" not in flags:
            self._named.update(flags)
        self._refuse_for_programs(flags)
        self.layers.append(("the command line", flags))
        super().__init__(core.resolve(self.layers))
        self._refuse_for_programs(self)

    def _refuse_for_programs(self, given: Mapping[str, Any]) -> None:
        for cure, names in _IN_THE_SCRIPT.items():
            for name in names:
                if given.get(name, self._defaults[name]) != self._defaults[name]:
                    raise InputError(f"--{name} is not for a Python script: {cure}")

    def differs(self, name: str) -> bool:
        """From its default, or from what the objects imply."""
        return bool(self[name] != self._defaults[name])

    def is_chosen(self, name: str) -> bool:
        return name in self._named or self.differs(name)

    def refuse(self, names: list[str], reason: str) -> None:
        for name in filter(self.differs, names):
            raise InputError(f"--{name} cannot take effect: {reason}")

    def names(self, name: str) -> list[str]:
        """Of a flag that takes a list."""
        value = self[name] or []
        return value.split(",") if isinstance(value, str) else list(value)

    def as_keywords(self) -> dict[str, Any]:
        return {name.replace("-", "_"): value for name, value in self.items()}
