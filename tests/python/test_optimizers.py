"""Optimizers and schedulers as objects, and the flags that meet them."""

import kinds
import pytest
import torch
from runs import Run
from scripts import check_same
from torch import nn, optim
from torch.optim import lr_scheduler as schedules

import stint


class Noisy(optim.Optimizer):
    """It needs the norm of all gradients, and random numbers."""

    def __init__(self, weights):
        super().__init__(weights, {"lr": 0.1, "seen": 0.0})

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        group["seen"] += float(nn.utils.get_total_norm([own.grad for own in group["params"]]))
        for own in group["params"]:
            trace = self.state[own].setdefault("trace", torch.zeros_like(own))
            own -= group["lr"] * trace.lerp_(own.grad + torch.randn_like(own), 0.5) / group["seen"]


def in_groups(model):
    first, last = model[0].parameters(), model[-1].parameters()
    return optim.AdamW(
        [{"params": first, "lr": 0.02, "weight_decay": 0}, {"params": last, "betas": (0.5, 0.9)}],
        lr=0.005,
    )


OPTIMIZERS = {
    "adam": lambda model: optim.Adam(model.parameters(), 0.01, weight_decay=0.1),
    "groups": in_groups,
    "sgd beside adamw": lambda model: [kinds.sgd(model[0]), kinds.adamw(model[-1])],
    "only the head": lambda model: kinds.sgd(model[-1]),
    "nesterov": lambda model: optim.SGD(model.parameters(), 0.05, 0.9, nesterov=True),
    "amsgrad": lambda model: optim.Adam(model.parameters(), 0.01, amsgrad=True),
    **{
        name: lambda model, name=name: getattr(optim, name)(model.parameters())
        for name in (
            "Adadelta",
            "Adafactor",
            "Adagrad",
            "Adamax",
            "ASGD",
            "NAdam",
            "RAdam",
            "RMSprop",
            "Rprop",
        )
    },
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizer(small, name):
    small.check_follows(optimizer=OPTIMIZERS[name])
    small.check_promise(optimizer=OPTIMIZERS[name])


def test_an_optimizer_of_ones_own(small):
    small.check_promise(optimizer=lambda model: Noisy(model.parameters()))


def warm_then_cosine(optimizer):
    parts = [
        schedules.LinearLR(optimizer, 0.1, total_iters=3),
        schedules.CosineAnnealingLR(optimizer, 6),
    ]
    return schedules.SequentialLR(optimizer, parts, [3])


SCHEDULERS = {
    "lambda": lambda optimizer: schedules.LambdaLR(optimizer, lambda step: step / 9),
    "milestones": lambda optimizer: schedules.MultiStepLR(optimizer, [1, 6]),
    "one cycle": lambda optimizer: schedules.OneCycleLR(optimizer, 0.05, total_steps=9),
    "sequence": warm_then_cosine,
}


@pytest.mark.parametrize("name", SCHEDULERS)
@pytest.mark.parametrize("optimizer", ["adam", "nesterov"])
def test_a_scheduler(small, name, optimizer):
    own = {"optimizer": OPTIMIZERS[optimizer], "schedule_with": SCHEDULERS[name]}
    small.check_follows(**own, scheduler_interval="step")
    small.check_promise(**own, scheduler_interval="step")


def rates(run):
    return [step["lr"] for step in run.records("step")]


def halving(optimizer):
    return schedules.ExponentialLR(optimizer, 0.5)


def test_a_scheduler_by_epoch(small):
    small.check_promise(optimizer=kinds.sgd, schedule_with=halving, scheduler_interval="epoch")
    assert rates(small.run) == [0.05] * 3 + [0.025] * 3 + [0.0125] * 3


@pytest.mark.parametrize("name", ["lambda", "milestones", "sequence"])
def test_a_flag_changes_the_rate_under_a_scheduler(small, name):
    own = {"schedule_with": SCHEDULERS[name], "scheduler_interval": "step"}
    theirs = own | {"optimizer": lambda model: optim.SGD(model.parameters(), 0.2)}
    small.check_follows(
        reference=theirs, **own, optimizer=lambda model: optim.SGD(model.parameters(), 0.01), lr=0.2
    )


def test_the_flags_schedule_scales_each_group(small):
    def shape(optimizer):
        return schedules.LambdaLR(optimizer, lambda step: min(1, (step + 1) / 4))

    theirs = {"optimizer": in_groups, "schedule_with": shape}
    small.check_follows(reference=theirs, optimizer=in_groups, warmup_steps=4)
    small.check_promise(optimizer=in_groups, warmup_steps=4)


def test_weight_decay_spares_a_group_that_has_none(small):
    def by_hand(model):
        optimizer = in_groups(model)
        optimizer.param_groups[1]["weight_decay"] = 0.3
        return optimizer

    small.check_follows(reference={"optimizer": by_hand}, optimizer=in_groups, weight_decay=0.3)


@pytest.mark.parametrize(
    "more", [{"warmup_steps": 5}, {"schedule_with": halving, "scheduler_interval": "step"}]
)
def test_the_same_objects_go_on_after_a_stop(small, more):
    small.stop_after(3, optimizer=OPTIMIZERS["nesterov"], **more)
    stint.train(**small.last | {"stop_after_steps": None})
    small.train(name="twin", optimizer=OPTIMIZERS["nesterov"], **more)
    check_same(small.run, Run(small.folder / "twin"))


BY_STEP = {"scheduler_interval": "step"}


@pytest.mark.parametrize(
    ("said", "changes"),
    [
        ("groups of AdamW differ", {"optimizer": in_groups, "lr": 0.1}),
        ("AdamW has no momentum", {"optimizer": kinds.adamw, "momentum": 0.5}),
        (
            "rates of its own",
            {"optimizer": kinds.sgd, "schedule_with": SCHEDULERS["one cycle"], "lr": 1, **BY_STEP},
        ),
        (
            "--warmup-steps cannot take",
            {"optimizer": kinds.sgd, "schedule_with": halving, "warmup_steps": 2, **BY_STEP},
        ),
        ("scheduler_interval must be", {"optimizer": kinds.sgd, "schedule_with": halving}),
        ("needs a torch.optim object", {"optimizer": "lamb", "scheduler": lambda *_: None}),
        ("the model lacks", {"optimizer": lambda _: kinds.sgd(nn.Linear(1, 1))}),
        ("compute the loss again", {"optimizer": lambda model: optim.LBFGS(model.parameters())}),
        ("not for a Python script", {"label_smoothing": 0.1}),
        ("the script gives a dataset", {"transforms": "flip:0.5"}),
        ("Did you mean 'max-steps'", {"max_step": 3}),
        ("stint train --ranks 2", {"ranks": 2}),
    ],
)
def test_what_cannot_take_effect_is_refused(small, said, changes):
    small.refuses(said, **changes)


def test_another_rate_needs_leave_and_keeps_the_schedules_place(small):
    def own(rate):
        return {
            "optimizer": lambda model: optim.Adam(model.parameters(), rate),
            "schedule_with": halving,
            **BY_STEP,
        }

    small.stop_after(3, **own(0.08))
    small.refuses("lr was 0.08 and is 0.16.*\n.*--allow-change lr$", **own(0.16))
    small.train(**own(0.16), allow_change="lr", max_steps=5)
    assert rates(small.run) == [0.08, 0.04, 0.02, 0.02, 0.01]


def test_a_changed_scheduler_is_not_overwritten_in_silence(small):
    own = {"optimizer": kinds.sgd, **BY_STEP}
    small.stop_after(2, **own, schedule_with=halving)
    own["schedule_with"] = lambda optimizer: schedules.ExponentialLR(optimizer, 0.1)
    small.refuses("gamma was 0.5 and is 0.1", **own)
    small.train(**own, allow_change="schedule", max_steps=3)
    assert rates(small.run) == pytest.approx([0.05, 0.025, 0.0005])


def test_a_run_is_not_extended_past_its_schedule(small):
    own = {
        "optimizer": kinds.sgd,
        "scheduler": lambda own, total: schedules.LinearLR(own, 1, 0, total),
    }
    small.train(**own, max_steps=4)
    small.refuses("made for 4 steps, not 8", **own, max_steps=8)
    small.train(**own, max_steps=8, allow_change="schedule")
    assert rates(small.run)[4] == pytest.approx(0.025)


def test_unfreezing_on_resume(small):
    small.stop_after(3, optimizer=kinds.adamw, freeze="0")
    before = small.arguments()["model"]
    assert torch.equal(small.last["model"][0].weight, before[0].weight)
    small.refuses("freeze was", optimizer=kinds.adamw)
    small.train(optimizer=kinds.adamw, allow_change="freeze")
    assert not torch.equal(small.last["model"][0].weight, before[0].weight)


def test_the_flags_rate_reaches_a_scheduler_function_or_is_refused(small):
    def cycle(peak):
        return lambda own, steps: torch.optim.lr_scheduler.OneCycleLR(own, peak(own), steps)

    def rates(name, peak, **flags):
        own = {"optimizer": lambda model: torch.optim.Adam(model.parameters(), 0.02)}
        result = small.train(name=name, scheduler=cycle(peak), **own, **flags)
        return [step["lr"] for step in Run(result.run_dir).records("step")]

    with pytest.raises(stint.Error, match=r"--lr cannot take effect: OneCycleLR.*param_groups"):
        rates("fixed", lambda _: 0.02, lr=0.005)
    followed = rates("read", lambda own: own.param_groups[0]["lr"], lr=0.005)
    assert followed == rates("plain", lambda _: 0.005)
