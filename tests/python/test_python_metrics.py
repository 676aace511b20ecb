"""Exact means, sums, gathered rows, callbacks and trackers."""

import collections
import json

import kinds
import pytest
import torch
from PIL import Image
from runs import Run
from scripts import check_close, python
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn import functional as fn
from torch.utils.data import TensorDataset

import stint


def labelled(count=23):
    """Most labels are left out, so some lanes have none."""
    labels = torch.randint(0, 2, [count]).masked_fill(torch.rand(count) < 0.6, -100)
    return TensorDataset(torch.randn(count, 4), labels)


def scored(model, batch):
    scores, labels = model(batch[0]), batch[1]
    counts = labels >= 0
    return {
        "loss": stint.Mean(fn.cross_entropy(scores, labels), counts.sum()),
        "accuracy": stint.Mean((scores.argmax(1) == labels)[counts].float().mean(), counts.sum()),
        "size": scores.abs().mean(),
        "classes": stint.Sum(labels[counts].bincount(minlength=2)),
        "rows": stint.Gather(torch.stack([scores[:, 1] - scores[:, 0], labels], 1)),
    }


def summarize(totals):
    margins, labels = totals["rows"][totals["rows"][:, 1] >= 0].T
    return {"auroc": roc_auc_score(labels, margins), "ones": totals["classes"][1]}


def whole_set(model, data):
    with torch.no_grad():
        parts = {
            name: item if torch.is_tensor(item) else item.value
            for name, item in scored(model, data.tensors).items()
        }
    return {
        name: float(value)
        for name, value in (parts | summarize(parts)).items()
        if name not in ("classes", "rows")
    }


def test_a_counted_mean_is_the_whole_batchs(small):
    small.check_follows(lambda: {"data": labelled()}, loss=scored, optimizer=kinds.sgd)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision(small, precision):
    def loss(model, batch):
        assert (
            str(model(batch[0]).dtype)
            == f"torch.{precision.replace('fp', 'f').replace('f', 'float')}"
        )
        return scored(model, batch)

    own = {"optimizer": kinds.sgd, "loss": loss, "precision": precision}
    theirs = {"optimizer": kinds.sgd, "loss": scored}
    small.check_follows(lambda: {"data": labelled()}, theirs, 0.01, **own)
    small.check_promise(lambda: {"data": labelled()}, **own)


def test_metrics_are_the_whole_sets(small):
    def make():
        return {"data": labelled(), "val_data": {"near": labelled(41), "far": labelled(30)}}

    own = {
        "loss": scored,
        "summarize": summarize,
        "val_batch_size": 3,
        "best_metric": "val_far/auroc",
    }
    small.check_promise(make, **own)
    last, model, sets = small.run.records("epoch")[-1], small.last["model"], small.last["val_data"]
    evaluated = stint.evaluate(model, scored, sets, summarize=summarize, batch_size=7)
    for name, data in sets.items():
        for metric, value in whole_set(model, data).items():
            assert last[f"val_{name}/{metric}"] == pytest.approx(value, rel=1e-5)
            assert evaluated[f"val_{name}/{metric}"] == pytest.approx(value, rel=1e-5)
    assert last["val_examples"] == evaluated["val_examples"] == 71
    assert last["val_loss"] == pytest.approx(evaluated["val_loss"])
    assert "train_accuracy" in last
    assert "train_size" in small.run.records("step")[0]


@pytest.mark.parametrize(
    ("said", "changes"),
    [
        (
            "stint.Mean",
            {
                "data": labelled(200),
                "loss": lambda model, batch: fn.cross_entropy(model(batch[0]), batch[1]),
            },
        ),
        ("one real number", {"loss": lambda model, batch: model(batch[0])}),
        ("but no 'loss'", {"loss": lambda model, batch: {"mse": kinds.mse(model, batch)}}),
        ("NoneType", {"loss": lambda model, batch: None}),
        ("goes inside one", {"loss": nn.MSELoss()}),
        (
            "does not depend on any weight",
            {"loss": lambda model, batch: kinds.mse(model, batch).detach()},
        ),
        ("torch.autograd.grad", {"loss": lambda model, batch: kinds.mse(model, batch).backward()}),
        ("validation gives val_loss", {"val_data": kinds.pairs(), "best_metric": "val_accuracy"}),
        ("on_step_end of Odd", {"callbacks": [type("Odd", (), {"on_step_end": print})()]}),
        (
            "nothing is pickled",
            {
                "callbacks": [
                    type(
                        "Odd", (), {"state_dict": lambda _: {"f": print}, "load_state_dict": print}
                    )()
                ]
            },
        ),
        ("trains in float32", {"model": kinds.mlp(4, 2).double()}),
    ],
)
def test_what_is_refused(small, said, changes):
    small.refuses(said, **changes)


class Diary:
    def __init__(self):
        self.events = []

    def state_dict(self):
        return {
            "events": self.events,
            "keys": collections.defaultdict(list, {1: (2, b"3")}),
            "tensor": torch.ones(2, dtype=torch.bfloat16),
        }

    def load_state_dict(self, state):
        assert state["keys"] == {1: (2, b"3")}
        assert state["keys"][7] == []
        assert state["tensor"].dtype == torch.bfloat16
        self.events = state["events"]

    def on_before_update(self, context):
        context.log(norm=nn.utils.get_total_norm([own.grad for own in context.model.parameters()]))

    def on_validation(self, context):
        self.events.append(("validation", context.step, context.metrics["val_loss"]))
        context.log("a/sample", torch.eye(3))

    def on_epoch_end(self, context):
        self.events.append(("epoch", context.step))
        if context.step == 6:
            context.stop()


def test_callbacks_log_keep_state_and_finish_the_run(small):
    def make():
        return {"callbacks": [Diary()], "val_data": kinds.pairs(5), "clip_grad_norm": 0.1}

    small.check_promise(make)
    result = small.train(make)
    first, second = (record["val_loss"] for record in result.history)
    assert small.last["callbacks"][0].events == [
        ("validation", 3, first),
        ("epoch", 3),
        ("validation", 6, second),
        ("epoch", 6),
    ]
    assert result.step == 6
    norms = [step["grad_norm"] for step in small.run.records("step")]
    assert [record["norm"] for record in small.run.records("log")] == pytest.approx(norms)
    assert Image.open(small.run.path / "images" / "a%2Fsample-00000003.png").getpixel((1, 1)) == 255


def test_a_callback_drops_a_gradient(small):
    class Spare:
        def on_before_update(self, context):
            for weight in context.model[-1].parameters():
                weight.grad = None

    theirs = {"optimizer": lambda model: kinds.adamw(model[0])}
    small.check_follows(reference=theirs, optimizer=kinds.adamw, callbacks=[Spare()])


def calling(event, work):
    return [type("Own", (), {event: lambda _, context: work(context)})()]


def test_what_a_callback_may_not_do(small):
    thaw = calling("on_step", lambda context: context.model.requires_grad_())
    small.refuses("0.weight was unfrozen.*on_before_update", freeze="0", callbacks=thaw)
    freeze = calling("on_step", lambda context: context.model[0].requires_grad_(False))
    small.refuses("0.weight was frozen", name="frozen", callbacks=freeze)

    (model := kinds.mlp(4, 2)).register_buffer("seen", torch.zeros(1))
    count = calling("on_before_update", lambda _: model.seen.add_(1))
    small.refuses("only on_step", name="buffer", model=model, callbacks=count)

    teacher = kinds.mlp(4, 2).requires_grad_(False)
    own = {"loss": lambda model, batch: kinds.mse(model, (batch[0], teacher(batch[0])))}
    follow = calling("on_step", lambda _: teacher[0].weight.data.mul_(0.9))
    small.refuses("changes `teacher.0`.*ModuleDict", name="teacher", callbacks=follow, **own)

    data = type("Sized", (list,), {})(kinds.pairs())
    grow = calling("on_epoch_end", lambda context: setattr(data, "size", context.step))
    small.refuses("changes `data.size`", name="data", data=data, num_workers=1, callbacks=grow)


def test_an_extended_run_forgets_the_validation_at_its_first_end(small):
    def halve(context):
        context.optimizer.param_groups[0]["lr"] /= 2
        context.log(halved=1)

    def make():
        own = {"optimizer": kinds.sgd, "val_data": kinds.pairs(5), "val_every": 2}
        return own | {"callbacks": calling("on_validation", halve)}

    small.train(make, max_steps=3)
    assert [record["step"] for record in small.run.records("log")] == [2, 3]
    small.train(make)
    small.train(make, "twin")
    twin = Run(small.folder / "twin")
    assert small.run.weights() == twin.weights()
    assert small.run.records("log") == twin.records("log")


def test_frozen_modules_keep_their_mode_and_their_type(small):
    modes = set()

    def loss(model, batch):
        modes.add((model["head"].training, model["base"][2].training))
        return fn.mse_loss(model["head"](model["base"](batch[0].bfloat16()).float()), batch[1])

    base = kinds.mlp(4, 3, 0.5).bfloat16().eval().requires_grad_(False)
    model = nn.ModuleDict({"base": base, "head": nn.Linear(3, 2).eval()})
    small.train(model=model, loss=loss, val_data=kinds.pairs(3))
    assert modes == {(True, False), (False, False)}
    assert base[0].weight.dtype == torch.bfloat16


def test_the_result_and_loading(small):
    result = small.train(val_data=kinds.pairs(9), val_every=2, lr=0.3, ema=0.5)
    best = min(small.run.records("validation"), key=lambda record: record["val_loss"])
    assert best["step"] < result.step == 9
    model = stint.load(kinds.mlp(4, 2), result.best)
    found = stint.evaluate(model, kinds.mse, small.last["val_data"])
    assert found["val_loss"] == pytest.approx(best["val_loss"])
    check_close(stint.load(kinds.mlp(4, 2), result.run_dir), model, 0)
    check_close(stint.load(model, result.run_dir / "latest"), small.last["model"], 0)
    assert not torch.equal(
        stint.load(model, result.best, ema=True)[0].weight, small.last["model"][0].weight
    )
    with pytest.raises(stint.InputError, match=r"another shape for 3\.weight"):
        stint.load(kinds.mlp(4, 3), result.best)
    small.train(
        name="tuned",
        model=kinds.mlp(4, 2),
        init_weights=result.run_dir / "latest/model.safetensors",
        skip_weights="3",
        lr=0,
    )
    assert torch.equal(
        small.last["model"][0].weight, stint.load(model, result.run_dir / "latest")[0].weight
    )


def test_trackers_keep_one_run(small):
    script = small.script("""
        import contextlib, json, mlflow, wandb
        store = "file:" + os.path.abspath("mlruns")
        for steps in (4, None):
            both = [stint.loggers.WandB(project="p"), stint.loggers.MLflow(tracking_uri=store)]
            with contextlib.suppress(SystemExit):
                usual.update(max_steps=9, stop_after_steps=steps, callbacks=both)
                stint.train(model, mse, data, **usual)
        client = mlflow.MlflowClient(store)
        (run,) = client.search_runs(client.get_experiment_by_name("stint").experiment_id)
        history = client.get_metric_history(run.info.run_id, "step/loss")
        losses = [[own.step, own.value] for own in history]
        json.dump([run.info.status, sorted(losses)], open("found.json", "w"))
    """)
    env = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": str(small.folder)}
    env |= {"MLFLOW_ALLOW_FILE_STORE": "true", "MLFLOW_DISABLE_TELEMETRY": "true"}
    python(script, env=env, cwd=small.folder).expect(0)
    losses = [[step["step"], step["loss"]] for step in small.run.records("step")]
    assert json.loads((small.folder / "found.json").read_text()) == ["FINISHED", losses]
    files = list(small.run.path.glob("wandb/offline-*/*.wandb"))
    assert {file.name for file in files} == {
        f"run-{(small.run.path / 'wandb-id').read_text()}.wandb"
    }
    sent = b"".join(file.read_bytes() for file in files)
    assert all(repr(loss).encode() in sent for _, loss in losses)


def test_an_rmse_and_a_perplexity_are_the_whole_sets(small):
    def loss(model, batch):
        error = kinds.mse(model, batch)
        return {"loss": error, "rmse": error.sqrt(), "ppl": error.exp()}

    record = small.train(loss=loss, val_data=kinds.pairs(9)).history[-1]
    for side in ("train", "val"):
        whole = torch.tensor(record[f"{side}_loss"])
        assert record[f"{side}_rmse"] == pytest.approx(whole.sqrt().item(), rel=1e-5)
        assert record[f"{side}_ppl"] == pytest.approx(whole.exp().item(), rel=1e-5)


def test_metrics_that_cannot_be_merged_name_their_cures(small):
    def giving(**more):
        return lambda model, batch: {"loss": kinds.mse(model, batch), **more}

    def ragged(model, batch):
        return giving(rows=stint.Gather(batch[0].T))(model, batch)

    own = {"val_data": kinds.pairs(5), "val_first": True}
    small.refuses("'f1' over batches.*summarize", loss=giving(f1=0.5))
    small.refuses(r"\[4, 2\] in one batch and \[4, 1\].*flatten", loss=ragged, **own)
    small.refuses("asks for 'pred'.*only loss", summarize=lambda t: t["pred"], name="b", **own)
    result = small.train(loss=giving(f1=stint.Mean(0.5, 2)), name="c", **own)
    assert result.history[-1]["val_f1"] == 0.5
