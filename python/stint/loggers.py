"""Callbacks that send a run's metrics to a tracker, as one run over all its launches."""

import functools
import os
import time
from collections.abc import Callable
from typing import Any

from .callbacks import Context
from .passing import exists, with_retries

_NOT_METRICS = ("step", "seq", "time")


def _numbers(context: Context) -> dict[str, float]:
    """A step's values and a whole pass's go under different names."""
    prefix = "step/" if context.metrics.get("event") == "step" else ""
    return {
        prefix + name: value
        for name, value in context.metrics.items()
        if type(value) in (int, float) and name not in _NOT_METRICS
    }


def _kept_id(context: Context, name: str, make: Callable[[], str]) -> str:
    """In the run directory, since a launch may be killed before its first checkpoint."""
    file = context.run_dir / name

    def write(text: str) -> None:
        draft = file.with_suffix(".new")
        with draft.open("w") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)

    if not exists(file):
        with_retries(functools.partial(write, make()))
    return with_retries(file.read_text).strip()


def _settings(context: Context) -> dict[str, Any]:
    return {name: value for name, value in context.settings.items() if value not in (None, "")}


class WandB:
    """Weights & Biases. The keywords are those of `wandb.init`."""

    def __init__(self, **keywords: Any) -> None:
        self._keywords = keywords
        self.run: Any = None
        """On rank 0, while the run trains."""

    def on_start(self, context: Context) -> None:
        if context.rank > 0:
            return
        import wandb

        own = dict(self._keywords)
        run_id = _kept_id(context, "wandb-id", lambda: own.get("id") or os.urandom(8).hex())
        config = _settings(context) | dict(own.pop("config", None) or {})
        defaults = {"name": context.run_dir.name, "dir": context.run_dir, "resume": "allow"}
        self.run = wandb.init(**defaults | own | {"id": run_id, "config": config})
        # Its own step may only grow, and after a kill some steps come again.
        self.run.define_metric("*", step_metric="train_step")

    def on_log(self, context: Context) -> None:
        if self.run:
            import wandb

            images = {name: wandb.Image(str(file)) for name, file in context.images.items()}
            self.run.log({**_numbers(context), **images, "train_step": context.step})

    def on_stop(self, context: Context) -> None:
        if self.run:
            if not context.metrics["finished"]:
                self.run.mark_preempting()
            self.run.finish()
            self.run = None


class MLflow:
    """`tracking_uri` is MLflow's own unless it is given."""

    def __init__(
        self,
        experiment: str = "stint",
        run_name: str | None = None,
        tracking_uri: str | None = None,
    ) -> None:
        self._experiment, self._name, self._uri = experiment, run_name, tracking_uri
        self._client: Any = None
        self.run_id: str | None = None

    def _create(self, context: Context) -> str:
        from mlflow.entities import Param

        known = self._client.get_experiment_by_name(self._experiment)
        number = known.experiment_id if known else self._client.create_experiment(self._experiment)
        run = self._client.create_run(number, run_name=self._name or context.run_dir.name)
        values = [Param(name, str(value)) for name, value in _settings(context).items()]
        self._client.log_batch(run.info.run_id, params=values)
        return str(run.info.run_id)

    def on_start(self, context: Context) -> None:
        if context.rank > 0:
            return
        from mlflow import MlflowClient

        self._client = MlflowClient(self._uri)
        self.run_id = _kept_id(context, "mlflow-id", lambda: self._create(context))
        self._client.update_run(self.run_id, status="RUNNING")

    def on_log(self, context: Context) -> None:
        if self._client:
            from mlflow.entities import Metric

            now = int(1000 * time.time())
            metrics = [Metric(*pair, now, context.step) for pair in _numbers(context).items()]
            self._client.log_batch(self.run_id, metrics=metrics)
            for file in context.images.values():
                self._client.log_artifact(self.run_id, str(file), "images")

    def on_stop(self, context: Context) -> None:
        if self._client:
            status = "FINISHED" if context.metrics["finished"] else "SCHEDULED"
            self._client.set_terminated(self.run_id, status)
