"""Trains PyTorch models on preemptible clusters, to the same bits after any restart.

See docs/python.md. Each name is imported when it is first used, so that the `stint` command need
not wait for PyTorch.
"""

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import hf, loggers
    from .callbacks import Context
    from .errors import Error, InputError
    from .evaluation import evaluate
    from .exporting import export_model
    from .job import Job, init
    from .lanes import Progress
    from .loading import load
    from .prediction import predict
    from .training import Result, train
    from .values import Gather, Mean, Sum

__all__ = [
    "Context",
    "Error",
    "Gather",
    "InputError",
    "Job",
    "Mean",
    "Progress",
    "Result",
    "Sum",
    "evaluate",
    "export_model",
    "hf",
    "init",
    "load",
    "loggers",
    "predict",
    "train",
]

_HOMES = {
    "callbacks": ["Context"],
    "errors": ["Error", "InputError"],
    "evaluation": ["evaluate"],
    "exporting": ["export_model"],
    "job": ["Job", "init"],
    "lanes": ["Progress"],
    "loading": ["load"],
    "prediction": ["predict"],
    "training": ["Result", "train"],
    "values": ["Gather", "Mean", "Sum"],
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'stint' has no attribute {name!r}")
    home = next((module for module, names in _HOMES.items() if name in names), name)
    module = importlib.import_module(f".{home}", __name__)
    globals()[name] = value = module if home == name else getattr(module, name)
    return value


def __dir__() -> list[str]:
    return __all__
