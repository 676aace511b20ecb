"""The metrics that a loss gives beside itself, for the last step and for both passes."""

from collections.abc import Mapping
from typing import Any

from .failures import together
from .totals import Summarize, Totals, entries_of, held
from .values import Mean, Value

LAST_STEP, TRAINING, VALIDATION = range(3)
"""As `Hooks::Pass` numbers them."""


class Meters:
    def __init__(self, summarize: Summarize | None) -> None:
        self._summarize = summarize
        self._passes: list[dict[str, Totals]] = [{}, {}, {}]
        """For each, the totals by the name of their set."""
        self._lanes: list[tuple[str, dict[str, Value]]] = []

    def add_lane(self, set_name: str, loss: Mean, others: Mapping[str, Value]) -> None:
        # The core has the loss of a whole pass already.
        values = {"loss": loss, **others} if set_name or self._summarize else others
        if values:
            self._lanes.append((set_name, held(values)))

    def end_round(self, training: bool, counts: bool) -> None:
        """Collective."""
        lanes, self._lanes = self._lanes, []
        ranks = together(
            lambda: [[name, entries_of(own, not training)] for name, own in lanes] or None
        )
        if training:
            self.forget(LAST_STEP)
        if counts and any(ranks):
            together(lambda: self._fold(ranks, [LAST_STEP, TRAINING] if training else [VALIDATION]))

    def _fold(self, ranks: list[Any], passes: list[int]) -> None:
        for name, entries in (lane for rank in ranks for lane in rank or ()):
            for number in passes:
                self._passes[number].setdefault(name, Totals()).add(entries)

    def metrics(self, number: int) -> dict[str, float]:
        summarize = None if number == LAST_STEP else self._summarize
        found = {
            f"{name}/{key}" if name else key: value
            for name, totals in self._passes[number].items()
            for key, value in totals.metrics(summarize, may_lack=number == TRAINING).items()
        }
        found.pop("loss", None)
        return found

    def forget(self, number: int) -> None:
        self._passes[number] = {}

    def state(self) -> list[object]:
        return [{name: own.entries for name, own in sets.items()} for sets in self._passes]

    def restore(self, state: list[Any]) -> None:
        self._passes = [{name: Totals(own) for name, own in sets.items()} for sets in state]
