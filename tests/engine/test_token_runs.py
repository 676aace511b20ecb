"""Files of tokens with no Python."""

import json
import re

import h5py
import numpy as np
import pytest
import torch
from checkpoint_edits import move_sampler
from following import weights_of
from inference import evaluate, predict
from jobs import Job
from one_step import check_promise, check_step
from pages import Page
from runs import Run
from shards import write_shard
from tokens import WORDS, Bigram, OwnLoss, cross_entropy, tokens, windows, write_npy, write_raw
from zoo import export

EXAMPLE = (torch.zeros(2, 8, dtype=torch.long),)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return (model := Bigram()), export(model, EXAMPLE, tmp_path_factory.mktemp("m") / "net.pt2")


@pytest.fixture
def run(tmp_path, exported):
    data = write_raw(tmp_path / "train.bin", tokens(401))
    own = {"data_path": data, "token_type": "uint16", "window": 8, "model": exported[1]}
    own |= {"batch_size": 4, "global_batch_size": 16, "optimizer": "sgd", "lr": 0.1}
    return Run(tmp_path / "run", **own, threads=1, log_interval=1)


@pytest.mark.parametrize("has_own_loss", [False, True])
def test_a_step_and_its_figures(run, exported, tmp_path, has_own_loss):
    model = exported[0]
    if has_own_loss:
        (own := OwnLoss()).load_state_dict(model.state_dict())
        run.settings |= {"model": export(own, EXAMPLE * 2, tmp_path / "own.pt2"), "loss": "model"}
    log = run.finish(max_steps=1, no_shuffle=True).output
    inputs, targets = map(torch.tensor, windows(tokens(401), 8))
    check_step(run, model, loss := cross_entropy(model(inputs[:16]), targets[:16]))
    assert run.records("step")[0]["perplexity"] == pytest.approx(loss.exp().item())
    assert re.search(r"step 1  128 tokens  0.4 epochs  loss \S+  perplexity .* tokens/s", log)
    (trained := Bigram()).load_state_dict(weights_of(run))
    held = cross_entropy(trained(inputs[40:]), targets[40:]).exp().item()
    assert evaluate(run_dir=run.path)["val_perplexity"] == pytest.approx(held)
    found = json.loads(Job(["stint", "status", "--json", run.path]).expect(0).output)[0]
    assert (found["tokens"], found["perplexity"]) == (128, pytest.approx(held))


def test_the_promise_and_predictions(run, untouched, tmp_path):
    check_promise(run, untouched, "step-000000004")
    found = predict(tmp_path / "out.h5", run_dir=run.path, data_path=run.settings["data_path"])
    (trained := Bigram()).load_state_dict(weights_of(run))
    expected = trained(torch.tensor(windows(tokens(401), 8)[0]))
    assert run.link("best") == run.link()
    torch.testing.assert_close(torch.tensor(found["outputs"]), expected)


def test_status_and_report_within_the_first_epoch(run, tmp_path):
    run.stop_after(2, epochs=1, val_every=1)
    lines = Job(["stint", "status", run.path]).expect(0).output.splitlines()
    cells = dict(zip(*(line.split() for line in lines), strict=False))
    perplexity = run.records("validation")[-1]["val_perplexity"]
    assert (cells["TOKENS"], cells["DONE"]) == ("256", "80%")
    assert float(cells["PERPLEXITY"]) == pytest.approx(perplexity, rel=1e-3)
    page = Page(run.path, output=tmp_path / "report.html")
    assert page.texts[page.texts.index("tokens") - 1] == "256"
    assert any("Where training time went" in text for text in page.texts)
    for title in ("Tokens per second", "Training perplexity", "Validation perplexity"):
        assert [step for step, _ in page.curves(title)["run"]] == [1, 2]


@pytest.mark.parametrize(("offset", "is_script"), [(200, False), (400, False), (3, True)])
def test_a_token_outside_the_vocabulary_is_named(run, tmp_path, offset, is_script):
    values = tokens(401)
    values[offset] = WORDS + 5
    write_raw(run.settings["data_path"], values)
    if is_script:
        torch.jit.save(torch.jit.trace(Bigram(), EXAMPLE), file := tmp_path / "net.pt")
        run.settings["model"] = file
    place = f"train.bin, the token at offset {offset} (byte {2 * offset})"
    run.start(2).expect_error(2, place, "is 35")


def test_both_sides_in_one_hdf5_file(run, tmp_path):
    file = write_shard(tmp_path / "both.h5", train=tokens(161), val=tokens(25))
    run.finish(data_path=file, token_type=None, input="train", val_input="val", epochs=1)
    last = run.records("epoch")[-1]
    assert (last["train_examples"], last["val_examples"]) == (20, 3)


def test_flags_that_do_not_fit(run, tmp_path):
    run.start(window=None, token_type=None).expect_error(2, "train.bin", "--window")
    npy = write_npy(tmp_path / "a.npy", tokens(99))
    run.start(window=None, token_type=None, data_path=npy).expect_error(2, "--window")
    run.start(window=None).expect_error(2, "--token-type needs --window")
    run.start(model=None).expect_error(2, "no built-in model is a language model")
    run.start(loss="mse").expect_error(2, "tokens are classes")
    run.start(transforms="flip:0.5").expect_error(2, "--transforms is not for tokens")
    run.start(num_classes=7).expect_error(2, "offset", "--num-classes allows 0 to 6")


def test_a_resume_far_into_a_terabyte_reads_only_its_step(run, tmp_path):
    data, far = run.settings["data_path"], 56_250_000_000
    with data.open("r+b") as file:
        file.truncate(10**12)
        # Any pass over the data would meet the first, and the step after the resume the second.
        for window in (far - 1, far + 16):
            file.seek(16 * window + 2)
            file.write(np.uint16(999).tobytes())
    run.settings |= {"no_shuffle": True, "epochs": 1}
    assert "the last 1250000 samples are held out" in run.stop_after(1).output
    move_sampler(run.path, far)
    run.start().expect_error(2, f"offset {8 * (far + 16) + 1} ", "is 999")
    assert run.records("step")[-1]["step"] == 2
    data.unlink()


@pytest.mark.parametrize("budget", ["4G", "600K"])
def test_any_data_can_hold_out_its_tail(tmp_path, budget):
    x = np.zeros((4000, 64), "f4")
    # Zero inputs and no learning leave the mean target as the only thing that is measured.
    y = np.random.default_rng(0).random(4000) + 1000
    with h5py.File(data := tmp_path / "rows.h5", "w") as file:
        file.create_dataset("x", data=x, chunks=(125, 64))
        file["y"] = y
    (model := torch.nn.Linear(64, 1)).bias.data.zero_()
    run = Run(tmp_path / "run", data_path=data, split_by="tail", memory_budget=budget, loss="l1")
    run.finish(model=export(model, (torch.tensor(x),), tmp_path / "m.pt2"), lr=0, epochs=1)
    last = run.records("epoch")[-1]
    held = last["val_examples"]
    assert held == 800 if budget == "4G" else abs(held - 800) < 250
    assert last["val_loss"] == pytest.approx(y[-held:].mean(), abs=2e-4)
    assert last["train_loss"] == pytest.approx(y[:-held].mean(), abs=2e-4)


def test_the_held_out_share_follows_a_file_that_grows(run):
    with run.settings["data_path"].open("r+b") as file:
        file.truncate(2 * 10**8)
        run.finish(max_steps=1, val_samples=8)
        file.truncate(3 * 10**8)
    run.finish(max_steps=2, val_samples=8, allow_change="data")
    assert run.records("step")[-1]["step"] == 2
