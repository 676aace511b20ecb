"""`stint.train`."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from . import ending, job
from .errors import InputError
from .failures import raising_originals, stop, together
from .host import launch_age
from .lanes import Loss
from .native import core
from .passing import with_retries
from .recipe import Recipe
from .samples import Collate
from .session import Session
from .settings import Settings
from .totals import Summarize

_run_dirs: dict[str, str] = {}
"""Those that this process has trained in, each with the one that the script had asked for."""


@dataclass(frozen=True)
class Result:
    rank: int
    step: int
    history: list[dict[str, Any]]
    """The `epoch` and `validation` records of all launches."""
    best: Path
    """The best checkpoint, or with no validation the last."""
    run_dir: Path


def _check_launch(settings: Settings) -> None:
    if settings["ranks"] not in (None, ending.size()):
        raise InputError(
            f"ranks is {settings['ranks']}, and {ending.size()} were started. Run `stint train "
            f"--ranks {settings['ranks']} {sys.argv[0]}`"
        )
    asked = settings.of_script["run-dir"]
    if _run_dirs.setdefault(settings["run-dir"], asked) != asked:
        raise InputError("--run-dir would put two of the script's runs into one directory")


def _read_result(run_dir: Path) -> list[Any]:
    lines = (run_dir / "metrics.jsonl").read_text(errors="replace").splitlines()
    starts = tuple(f'{{"event":"{event}"' for event in ("epoch", "validation"))
    best = run_dir / ("best" if (run_dir / "best").exists() else "latest")
    return [[json.loads(line) for line in lines if line.startswith(starts)], str(best.resolve())]


def train(
    model: nn.Module,
    loss: Loss,
    data: object = None,
    *,
    val_data: object = None,
    val_loss: Loss | None = None,
    collate: Collate | None = None,
    sample_weights: object = None,
    indices: Callable[[int, int], Iterable[int]] | None = None,
    optimizer: object = None,
    scheduler: object = None,
    scheduler_interval: str | None = None,
    compile: bool | Mapping[str, Any] = False,
    summarize: Summarize | None = None,
    callbacks: Sequence[object] = (),
    run_dir: str | os.PathLike[str] | None = None,
    **flags: Any,
) -> Result:
    """Trains the model on all ranks, or goes on from the run directory's last checkpoint.

    `loss(model, batch)` returns a mean over the batch's samples, a `stint.Mean`, or a dict of such
    values with 'loss' among them. `flags` are those of `stint train`, with `_` for `-`.

    It returns once the run is finished, with the last weights in `model`. If the run is stopped
    before that, it saves, and raises SystemExit(75). docs/python.md describes every argument.
    """
    ending.start()
    recipes: list[Recipe] = []

    def prepare() -> None:
        recipe = Recipe(
            model,
            loss,
            data,
            val_data=val_data,
            val_loss=val_loss,
            collate=collate,
            sample_weights=sample_weights,
            indices=indices,
            optimizer=optimizer,
            scheduler=scheduler,
            scheduler_interval=scheduler_interval,
            compile=compile,
            summarize=summarize,
            callbacks=callbacks,
            keywords={"run_dir": run_dir, **flags},
            end=end,
        )
        _check_launch(recipe.settings)
        recipes.append(recipe)

    with raising_originals(), ExitStack() as end:
        together(prepare)
        settings, session = recipes[0].settings, Session(recipes[0])
        job.check_resuming(settings["run-dir"])
        ending.flush()
        try:
            code = core.train(session, settings.layers, launch_age())
        finally:
            session.release()
        if code != 0:
            stop()
        if settings["dry-run"]:
            raise ending.note_agreed(SystemExit(0))
        folder = Path(settings["run-dir"])
        history, best = together(
            lambda: with_retries(lambda: _read_result(folder)) if ending.rank() == 0 else None
        )[0]
    return Result(ending.rank(), session.step, history, Path(best), folder)
