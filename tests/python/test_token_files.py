"""What a script gets from files of tokens, and what its run reports."""

import functools
import gzip
import math
import re

import h5py
import kinds
import numpy as np
import pytest
import torch
from tokens import (
    WORDS,
    Bigram,
    cross_entropy,
    next_token,
    tokens,
    windows,
    write_hdf5,
    write_llmc,
    write_npy,
    write_raw,
)

import stint


def batches_of(path, **flags):
    seen = []

    def keep(model, batch):
        seen.append(batch)
        return torch.zeros(())

    stint.evaluate(torch.nn.Identity(), keep, path, **flags)
    return [torch.cat([batch[name] for batch in seen]).numpy() for name in ("inputs", "targets")]


@pytest.mark.parametrize(
    ("write", "kind", "words", "given"),
    [
        (write_raw, "u1", 256, "uint8"),
        (write_raw, "u2", 1 << 16, "uint16"),
        (write_raw, "u4", 200_000, "uint32"),
        (write_raw, "i8", 200_000, "int64"),
        (write_llmc, "u2", 1 << 16, None),
        (write_llmc, "u4", 200_000, "uint32"),
        (write_npy, "u2", 1 << 16, None),
        (write_npy, ">i4", 200_000, None),
        (write_hdf5, "u2", 1 << 16, None),
        (write_hdf5, ">i8", 200_000, None),
    ],
)
def test_each_format_gives_windows_and_the_tokens_that_follow(tmp_path, write, kind, words, given):
    parts = [tokens(size, size, words) for size in (400, 3, 57, 401)]
    for number, part in zip((1, 2, 9, 10), parts, strict=True):
        write(tmp_path / f"shard{number}.bin", part, kind)
    (tmp_path / "meta.pkl").write_text("x")
    (tmp_path / "input.txt").write_text("not these tokens")
    expected = [np.concatenate(side) for side in zip(*(windows(p, 8) for p in parts), strict=True)]
    np.testing.assert_equal(batches_of(tmp_path, window=8, token_type=given), expected)


def test_text_is_read_by_its_bytes(tmp_path):
    text = "Über den Wolken\n" * 3
    (file := tmp_path / "poem.txt").write_text(text, "utf-8-sig")
    np.testing.assert_equal(batches_of(file, window=5), windows(np.array([*text.encode()]), 5))
    with pytest.raises(stint.Error, match="is text"):
        batches_of(file, window=5, token_type="uint16")
    file.write_text(text, "utf-16")
    with pytest.raises(stint.Error, match="UTF-16"):
        batches_of(file, window=5)


def cut_short(path, values):
    path.write_bytes(write_llmc(path, values).read_bytes()[:-2])


def two_datasets(path, values):
    with h5py.File(path, "w") as file:
        file["a"] = file["b"] = values


def half_written(path, values):
    with h5py.File(path, "w") as file:
        file.create_dataset("ids", (2000,), "u2", chunks=(100,))[:1000] = values


@pytest.mark.parametrize(
    ("write", "given", "said"),
    [
        (write_raw, None, "give --token-type"),
        (write_raw, "uint8", "try --token-type uint16"),
        (functools.partial(write_raw, kind="u4"), "uint16", "try --token-type uint32"),
        (lambda path, own: write_raw(path, own * 4321 + 257, "u4"), "uint16", "try --token-type"),
        (lambda path, own: write_raw(path, own * 1000), "uint32", r"offset \d+ .*--token-type"),
        (lambda path, own: write_raw(path, own[:-1], "u1"), "uint16", "999 bytes"),
        (lambda path, own: write_raw(path, own - 1, "i4"), "int32", r"offset \d+ .* is -1"),
        (lambda path, own: path.write_bytes(gzip.compress(own.data)), "uint16", "gzip"),
        (write_llmc, "uint32", "holds uint16"),
        (cut_short, None, "promises 1000 tokens"),
        (lambda path, own: write_npy(path, own.reshape(10, -1)), None, r"reshape\(-1\)"),
        (functools.partial(write_npy, kind="f4"), None, "no integers"),
        (two_datasets, None, "--input one of a, b"),
        (half_written, None, "never written from token 1000"),
        (lambda path, own: write_npy(path, own[:8]), None, "takes 9 tokens"),
    ],
)
def test_a_file_that_would_be_misread(tmp_path, write, given, said):
    write(file := tmp_path / "train.bin", tokens(1000))
    with pytest.raises(stint.Error, match=said) as caught:
        batches_of(file, window=8, token_type=given)
    assert caught.value.code == 2
    assert str(file) in str(caught.value)


def on_tokens(path, **more):
    return lambda: {"model": Bigram(), "loss": next_token, "data": path, "window": 8} | more


def test_a_folder_with_both_sides(small):
    (folder := small.folder / "data").mkdir()
    for name, size in {"web_train_000001": 801, "web_val_000000": 41}.items():
        write_llmc(folder / f"{name}.bin", tokens(size))
    small.refuses("both web_train_000001.bin and web_val_000000.bin", on_tokens(folder))
    last = small.train(on_tokens(folder, val_data=folder / "*val*"), max_steps=10).history[-1]
    assert (last["train_examples"], last["val_examples"]) == (100, 5)


def test_titles_are_not_taken_for_sides(tmp_path):
    for title in ("The Girl on the Train", "The Turing Test", "Train Dreams", "Test Pilot"):
        (tmp_path / f"{title}.txt").write_text("nine byte")
    assert len(batches_of(tmp_path, window=8)[0]) == 4


@pytest.mark.parametrize("split", [None, "sample", "shard"])
def test_epochs_move_their_windows_but_never_onto_validation(small, split):
    for number, part in enumerate(np.array_split(np.arange(1000), 4)):
        write_npy(small.folder / f"{number}.npy", part)
    seen = {}

    def loss(model, batch, progress):
        assert (batch["targets"] == batch["inputs"] + 1).all()
        seen.setdefault(progress.epoch if model.training else "held", []).append(batch["targets"])
        return model.weight.sum()

    class Forget:
        def on_start(self, context):
            seen.clear()

    own = {"model": torch.nn.Linear(1, 1), "loss": loss, "callbacks": [Forget()], "max_steps": None}
    small.train(on_tokens(small.folder / "*.npy", **own), split_by=split, epochs=5, keep_last=1)
    held = {*torch.cat(seen.pop("held")).flatten().tolist()}
    epochs = [torch.cat(seen[epoch]) for epoch in range(5)]
    assert all(held.isdisjoint(own.flatten().tolist()) for own in epochs)
    assert len(epochs[0].unique()) == epochs[0].numel() == 4 * 31 * 8 - len(held)
    assert len({frozenset(own[:, 0].tolist()) for own in epochs}) == 5
    assert split or (min(held) > epochs[0].max() and len(held) == 25 * 8)


def test_the_promise_and_the_figures(small):
    file = write_npy(small.folder / "a.npy", tokens(400))
    small.check_promise(on_tokens(file), val_every=4, num_workers=1, best_metric="val_perplexity")
    steps, last = small.run.records("step"), small.run.records("validation")[-1]
    # An epoch has 39 windows.
    assert [step["tokens"] // 8 for step in steps] == [10, 20, 30, 39, 49, 59, 69, 78, 88]
    assert steps[-1]["tokens_per_sec"] == pytest.approx(8 * steps[-1]["samples_per_sec"])
    assert steps[-1]["perplexity"] == pytest.approx(math.exp(steps[-1]["loss"]))
    inputs, targets = (torch.tensor(side[39:]) for side in windows(tokens(400), 8))
    expected = cross_entropy(small.last["model"](inputs), targets).exp().item()
    assert last["val_perplexity"] == pytest.approx(expected)
    write_npy(file, tokens(400, seed=1))
    small.refuses("a.npy was rewritten", on_tokens(file), val_every=4, max_steps=20)


def warming_penalty(model, batch, progress):
    return next_token(model, batch) + progress.step * sum(own.norm() for own in model.parameters())


@pytest.mark.parametrize(
    "loss", [functools.partial(next_token, label_smoothing=0.1), warming_penalty]
)
def test_only_a_plain_cross_entropy_has_a_perplexity(small, loss):
    file = write_npy(small.folder / "a.npy", tokens(400))
    own = {"loss": loss, "val_loss": next_token}
    last = small.train(on_tokens(file, **own)).history[-1]
    assert {"tokens", "val_perplexity"} <= last.keys()
    assert "train_perplexity" not in last
    assert "perplexity" not in small.run.records("step")[0]


@pytest.mark.parametrize("offset", [3, 200, 392])
def test_a_token_outside_the_vocabulary_is_named(small, offset):
    values = tokens(400)
    values[offset] = WORDS
    file = write_llmc(small.folder / "a.bin", values)
    said = re.escape(f"{file}, the token at offset {offset} (byte {1024 + 2 * offset}) is 30")
    small.refuses(said + ".* 0 to 29", on_tokens(file))
    with pytest.raises(stint.Error, match=said):
        stint.evaluate(Bigram(), next_token, file, window=8)


def test_a_hugging_face_model_takes_windows(small):
    file = write_npy(small.folder / "a.npy", tokens(81))
    own = {"model": kinds.gpt2(False), "loss": stint.hf.loss, "val_fraction": 0}
    inputs, targets = map(torch.tensor, windows(tokens(81), 8))
    expected = cross_entropy(own["model"](inputs).logits, targets).item()
    small.train(on_tokens(file, **own), max_steps=1)
    step = small.run.records("step")[0]
    assert (step["loss"], step["perplexity"]) == pytest.approx((expected, math.exp(expected)))


def test_a_window_longer_than_the_models_positions(small):
    model = kinds.gpt2(False)
    size = model.config.n_positions
    file = write_npy(small.folder / "a.npy", tokens(40 * size))
    make = on_tokens(file, model=model, loss=stint.hf.loss, window=size + 1)
    small.refuses(f"embedding of positions has {size} rows", make)


def test_padded_batches_count_their_labels(small, capfd):
    texts = kinds.texts(23)

    def make():
        own = {"model": kinds.gpt2(False), "loss": stint.hf.loss, "collate": kinds.pad}
        return own | {"data": texts, "indices": lambda step, lane: [lane, step + 5]}

    small.check_promise(make, max_steps=7)
    rows = [row for step in range(7) for lane in range(5) for row in (lane, step + 5)]
    labels = sum(len(texts[row]["tokens"]) - 1 for row in rows)
    assert small.run.records("step")[-1]["tokens"] == labels
    log = "".join(capfd.readouterr())
    assert re.search(rf"step 7  {labels} tokens  loss \S+  perplexity .* tokens/s", log)
    assert "epoch 1" not in log


def test_a_classifier_of_text_counts_samples(small):
    def make():
        data = [(row, 0) for row in windows(tokens(81), 8)[0]]
        return {"model": Bigram(), "loss": classify, "data": data}

    def classify(model, batch):
        return torch.nn.functional.cross_entropy(model(batch[0]).mean(1), batch[1])

    assert not {"tokens", "train_perplexity"} & small.train(make).history[-1].keys()
