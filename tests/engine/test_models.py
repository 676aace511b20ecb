"""The built-in models, batch norm and fine-tuning, against PyTorch and torchvision."""

import json

import numpy as np
import pytest
import torch
import torchvision
from following import check_follows, weights_of
from huggingface_hub import hf_hub_download
from reference import steps_of
from runs import Run
from safetensors.torch import load_file, save_file
from shards import write_shard
from torch.nn import functional as fn
from torch_models import BoardConvnet, BoardTransformer

generator = torch.Generator().manual_seed(0)
BOARDS = torch.randint(0, 13, (45, 8, 8), generator=generator)
SCORES = torch.randn(45, generator=generator)
IMAGES = torch.randn(45, 3, 40, 40, generator=generator)
LABELS = torch.arange(45) % 5

CONVNET = {"ntoken": 13, "embed_dim": 6, "inner_dim": 10, "nlayers": 2}
TRANSFORMER = {"ntoken": 13, "embed_dim": 12, "nhead": 3, "ff_dim": 20, "nlayers": 2}
MODELS = {
    "board_convnet": (CONVNET, lambda: BoardConvnet(**CONVNET)),
    "board_transformer": (TRANSFORMER, lambda: BoardTransformer(**TRANSFORMER)),
    "resnet18": ({}, lambda: torchvision.models.resnet18(num_classes=5)),
    "resnet50": ({}, lambda: torchvision.models.resnet50(num_classes=5)),
}


def make_run(tmp_path, model, x, y, **settings):
    (tmp_path / "model.yaml").write_text(json.dumps(MODELS[model][0]))
    data = write_shard(tmp_path / "data.h5", x=np.asarray(x), y=np.asarray(y))
    defaults = {
        "loss": "mse" if model.startswith("board") else "cross-entropy",
        "batch_size": 6,
        "global_batch_size": 18,
        "optimizer": "sgd",
        "lr": 0.02,
        "epochs": 1,
        "threads": 1,
        "log_interval": 1,
        "no_shuffle": True,
        "val_path": data,
    }
    config = {"data_path": data, "model": model, "model_config": tmp_path / "model.yaml"}
    return Run(tmp_path / "run", **config, **{**defaults, **settings})


@pytest.mark.parametrize("name", MODELS)
def test_initial_weights_and_steps_are_pytorchs(tmp_path, name):
    """The last of the three steps has lanes of 6 and 3."""
    boards = name.startswith("board")
    x, y, loss_of = (BOARDS, SCORES, fn.mse_loss) if boards else (IMAGES, LABELS, fn.cross_entropy)
    run = make_run(tmp_path, name, x, y, seed=3, lr=0, max_steps=1)
    run.finish(val_path=None, val_fraction=0)
    torch.manual_seed(3)
    model = MODELS[name][1]()
    fresh = weights_of(run)
    assert all(torch.equal(fresh[key], value) for key, value in model.named_parameters())

    # On so few pixels, a fresh ResNet magnifies rounding unless its blocks start quietly.
    for key, value in model.named_parameters():
        value.data *= 0.05 if key.endswith("bn3.weight") else 1
    save_file(model.state_dict(), tmp_path / "init.safetensors")
    lr, tolerance = (0.02, 1e-3) if boards else (1e-4, 0.02)
    run.path = tmp_path / "steps"
    for module in model.modules():
        module.momentum = run.settings["bn_momentum"] = 0.4 if boards else 0.1
    run.settings.update(lr=lr, max_steps=None, init_weights=tmp_path / "init.safetensors")
    run.finish(2)
    check_follows(run, model, steps_of(x, y, 6, 3), loss_of, tolerance)
    model.load_state_dict(weights_of(run))
    expected = loss_of(model.eval()(x), y).item()
    assert run.records("epoch")[0]["val_loss"] == pytest.approx(expected, rel=1e-4)


def test_synced_norms_equal_one_batch_over_the_ranks(tmp_path, untouched):
    """Of 4 lanes, the first and third go together. The last step has no fourth."""
    x, y = BOARDS[:39], SCORES[:39]
    run = make_run(tmp_path, "board_convnet", x, y, sync_bn=True, global_batch_size=24, epochs=2)
    assert "same number of ranks" in run.stop_after(1, 2).output
    run.start(3).expect_error(2, "4 lanes do not divide among 3")
    assert "was 2 and is 4" in run.finish(4, dry_run=True).output
    run.finish(2)
    steps = [
        [[torch.cat(parts) for parts in zip(*lanes[slot::2], strict=True)] for slot in (0, 1)]
        for lanes in steps_of(x, y, 6, 4)
    ]
    torch.manual_seed(0)
    check_follows(run, BoardConvnet(**CONVNET), steps * 2, fn.mse_loss, 1e-3)
    twin = Run(tmp_path / "twin", **run.settings)
    twin.finish(2)
    assert twin.weights() == run.weights()


def test_bad_data_on_one_rank_does_not_hang_synced_norms(tmp_path):
    boards = BOARDS.clone()
    boards[14, 2, 2] = 13
    run = make_run(tmp_path, "board_convnet", boards, SCORES, sync_bn=True, global_batch_size=24)
    run.start(2).expect_error(2, "row 14 has the input 13", "from 0 to 12", "ntoken")


def test_a_lane_with_one_value_per_channel_leaves_the_statistics_finite(tmp_path):
    run = make_run(tmp_path, "resnet18", IMAGES[:7, :, :16, :16], LABELS[:7])
    assert "one value per channel" not in run.finish().output
    alone = run.start(run_dir=tmp_path / "alone", batch_size=1, global_batch_size=1)
    alone.expect_error(2, "one value per channel", "--batch-size")
    assert "skipped" not in run.records("step")[0]
    assert 0.5 < weights_of(run)["layer4.1.bn2.running_var"].min() < 1


def test_a_step_that_is_not_finite_changes_no_buffer(tmp_path):
    scores = SCORES.clone()
    scores[20] = 1e30
    run = make_run(tmp_path, "board_convnet", BOARDS.to(torch.uint8), scores)
    run.stop_after(1)
    before = run.weights()
    run.stop_after(1, 2)
    assert run.weights() == before


@pytest.mark.parametrize(
    ("model", "x", "y", "shapes"),
    [
        ("resnet18", np.zeros((9, 784)), np.arange(9), ["(784)", "(9)"]),
        ("resnet18", np.zeros((9, 3, 8, 8)), np.ones((9, 8, 8)), ["(3, 8, 8)", "(2, 8, 8)"]),
        ("board_convnet", np.zeros((9, 64)), np.zeros(9), ["(8, 8)", "(64)"]),
    ],
)
def test_data_that_does_not_fit_is_refused_with_both_shapes(tmp_path, model, x, y, shapes):
    make_run(tmp_path, model, x, y).start(dry_run=True).expect_error(2, model, *shapes)


def test_published_weights_give_torchvisions_logits(tmp_path):
    """With the logits as targets, the mean absolute error is the difference."""
    path = hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")
    model = torchvision.models.resnet50().eval()
    model.load_state_dict(load_file(path))
    x = fn.interpolate(IMAGES[:4], 224, mode="bilinear")
    logits = model(x).detach()
    run = make_run(tmp_path, "resnet50", x, logits, loss="l1", lr=0, train_only="fc")
    run.finish(init_weights=path)
    assert run.records("epoch")[0]["val_mae"] < 1e-4 < logits.std(0).mean()
    model.load_state_dict(weights_of(run))
    assert torch.equal(model(x), logits)


def test_fine_tuning_with_a_new_head_and_frozen_layers(tmp_path, untouched):
    torch.manual_seed(1)
    published = BoardConvnet(**CONVNET).state_dict()
    del published["blocks.1.bn1.num_batches_tracked"]
    save_file({**published, "extra.weight": torch.ones(1)}, tmp_path / "init.safetensors")
    settings = {"init_weights": tmp_path / "init.safetensors", "freeze": "embedding,blocks.0"}
    run = make_run(tmp_path, "board_convnet", BOARDS, LABELS, loss="cross-entropy", **settings)
    run.start().expect_error(
        2, "score.weight is (1, 6) but should be (5, 6)", "unexpected: extra.weight", "--new-head"
    )
    run.settings.update(new_head=True, skip_weights="extra", optimizer="adamw", epochs=2)
    run.start(freeze="block.0").expect_error(2, "Did you mean 'blocks.0'")
    run.stop_after(2, 2)
    run.finish(3)
    untouched.check(run)

    def unchanged():
        trained = weights_of(run)
        return {name for name, value in published.items() if torch.equal(trained[name], value)}

    assert unchanged() == {n for n in published if n.startswith(("embedding", "blocks.0"))}
    run.finish(epochs=3, freeze="embedding", allow_change="freeze")
    assert unchanged() == {"embedding.weight"}
    run.finish(config=run.path / "config.yaml", epochs=4, freeze="none", allow_change="freeze")
    assert not unchanged()
