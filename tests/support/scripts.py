"""A small training run, in the test's own process or as a script."""

import sys
import textwrap
from pathlib import Path

import kinds
import plain
import pytest
import torch
from jobs import Job, mpirun
from runs import Run

import stint

HERE = Path(__file__).parent
OPENING = f"""\
import os, signal, sys, time
sys.path.insert(0, {str(HERE)!r})
import torch, stint
from torch import nn
from kinds import mlp, mse, pairs
torch.manual_seed(0)
model, data = mlp(4, 2, 0.2), pairs()
usual = dict(batch_size=2, global_batch_size=10, threads=1, log_interval=1, run_dir="run")
"""


def python(script, *words, ranks=None, **options):
    return Job([*(mpirun(ranks) if ranks else []), sys.executable, script, *words], **options)


def check_same(run, twin):
    """The promise, and that each resume was audited."""
    assert run.weights() == twin.weights()
    assert run.progress() == twin.progress()
    for event in ("validation", "log"):
        assert run.records(event) == twin.records(event)
    assert run.link("best") == twin.link("best")
    assert all(audit["equal"] for audit in run.records("audit"))


def check_close(model, other, tolerance=1e-5):
    own, theirs = dict(model.named_parameters()), dict(other.named_parameters())
    torch.testing.assert_close(own, theirs, rtol=0, atol=tolerance, check_device=False)


class Small:
    """Each method takes `make`, a function of nothing that gives arguments of `stint.train`.

    It is called anew for each launch, as a script would run anew.
    """

    def __init__(self, folder):
        self.folder = folder
        self.run = Run(folder / "run")

    def arguments(self, make=dict, name="run", **changes):
        torch.manual_seed(0)
        own = {"model": kinds.mlp(4, 2), "loss": kinds.mse, "data": kinds.pairs()}
        own |= {"batch_size": 2, "global_batch_size": 10, "threads": 1, "log_interval": 1}
        own |= {"max_steps": 9, "run_dir": self.folder / name} | make() | changes
        if callable(own.get("optimizer")):
            own["optimizer"] = own["optimizer"](own["model"])
        if "schedule_with" in own:
            own["scheduler"] = own.pop("schedule_with")(own["optimizer"])
        return own

    def train(self, make=dict, name="run", **changes):
        self.last = self.arguments(make, name, **changes)
        return stint.train(**self.last)

    def stop_after(self, steps, make=dict, **changes):
        with pytest.raises(SystemExit) as stop:
            self.train(make, stop_after_steps=steps, **changes)
        assert stop.value.code == 75

    def refuses(self, said, make=dict, **changes):
        with pytest.raises(stint.Error, match=said) as caught:
            self.train(make, **changes)
        assert caught.value.code == 2
        return str(caught.value)

    def check_promise(self, make=dict, **changes):
        for steps in (2, 3):
            self.stop_after(steps, make, **changes)
        self.train(make, **changes)
        self.train(make, "twin", **changes)
        check_same(self.run, Run(self.folder / "twin"))
        assert len(self.run.records("audit")) == 2

    def check_follows(self, make=dict, reference=None, tolerance=1e-5, **changes):
        """`reference` has what plain PyTorch gets in place of `changes`."""
        self.train(make, "follows", no_shuffle=True, **changes)
        theirs = self.arguments(make, **(changes if reference is None else reference))
        plain.train(**theirs)
        check_close(self.last["model"], theirs["model"], tolerance)

    def script(self, text, name="train.py"):
        (file := self.folder / name).write_text(OPENING + textwrap.dedent(text))
        return file
