"""`predict`, `export_model`, and the loss for Hugging Face models."""

import random

import kinds
import pytest
import torch
from following import weights_of
from inference import datasets
from one_step import run_on
from PIL import Image
from samples import encode, write_files
from scripts import python
from torch import nn

import stint


def test_predictions_on_ranks_go_on_after_a_stop(small):
    script = small.script("""
        calls = 0
        def guess(model, batch):
            global calls
            calls += 1
            if calls == 3 and len(sys.argv) > 1:
                os.kill(os.getpid(), signal.SIGTERM)
            return {"outputs": model(batch[0]), "sign": batch[0][:, 0] > 0}
        stint.predict(model, guess, data, "out.h5", batch_size=2)
        print("calls", calls)
        torch.save([model.eval()(data.tensors[0]), data.tensors[0][:, 0] > 0], "expected.pt")
    """)
    python(script, "stop", ranks=2, cwd=small.folder).expect(75)
    assert not (small.folder / "out.h5").exists()
    assert "calls 9\n" in python(script, cwd=small.folder).expect(0).output
    found, expected = datasets(small.folder / "out.h5"), torch.load(small.folder / "expected.pt")
    torch.testing.assert_close(torch.tensor(found["outputs"]), expected[0])
    assert found["sign"].tolist() == expected[1].tolist()


def test_other_predictions_are_not_overwritten(tmp_path):
    model, data = kinds.mlp(4, 2), kinds.pairs()
    for name in ("out.h5", "out.csv"):
        stint.predict(model, lambda model, batch: model(batch[0]), data, tmp_path / name)
        before = (tmp_path / name).read_bytes()
        with pytest.raises(stint.Error, match=name):
            stint.predict(model, lambda model, batch: 2 * model(batch[0]), data, tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 24


def test_folders_that_lack_a_class_are_not_numbered_by_guess(tmp_path):
    picture = encode(Image.new("L", (2, 2)))
    folder = write_files(tmp_path, {"bee/0.png": picture, "cat/0.png": picture})

    def mean_label(model, batch):
        return [*batch.values()][-1].float().mean()

    with pytest.raises(stint.Error, match="class_names"):
        stint.evaluate(nn.Identity(), mean_label, folder)
    found = stint.evaluate(nn.Identity(), mean_label, folder, class_names=["ant", "bee", "cat"])
    assert found["val_loss"] == 1.5


class Centred(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 2)
        self.register_buffer("centre", torch.zeros(4))

    def forward(self, x):
        if self.training:
            self.centre.lerp_(x.mean(0), 0.5)
        return self.layer(x - self.centre.clone())


def test_an_export_has_both_graphs(tmp_path):
    x, y = (own + 1 for own in kinds.pairs(40).tensors)
    model = Centred()
    file = stint.export_model(model, x[:2], tmp_path / "model.pt2")
    assert not model.centre.any()
    run = run_on(tmp_path, file, {"x": x, "y": y}, loss="mse")
    run.finish()
    model.load_state_dict(weights_of(run))
    assert model.centre.all()
    expected = kinds.mse(model.eval(), (x, y)).item()
    assert run.records("epoch")[-1]["val_loss"] == pytest.approx(expected, rel=1e-5)


class Skipping(nn.Linear):
    def forward(self, x):
        return super().forward(x.tanh() if random.random() < 0.5 else x)


@pytest.mark.parametrize(
    ("model", "said"),
    [
        (kinds.Binary(), "the gradient of first.weight is not the model's"),
        (Skipping(4, 2), "two captures of the model differ"),
        (kinds.Experts(0), "does not export"),
    ],
)
def test_an_export_that_would_lose_something(tmp_path, model, said):
    with pytest.raises(stint.InputError, match=f"(?s){said}.*stint.train"):
        stint.export_model(model, torch.randn(3, 4), tmp_path / "model.pt2")
    assert not list(tmp_path.iterdir())


def bert(head, **more):
    import transformers

    sizes = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    rates = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    return getattr(transformers, head)(
        transformers.BertConfig(vocab_size=30, **sizes, **rates, **more)
    )


def with_lora():
    import peft

    options = peft.LoraConfig(
        r=2, task_type="CAUSAL_LM", fan_in_fan_out=True, init_lora_weights=False
    )
    model = peft.get_peft_model(kinds.gpt2(False), options)
    model.gradient_checkpointing_enable()
    return model.train()


def unlabelled(samples):
    return {name: own for name, own in kinds.pad(samples).items() if name != "labels"}


def by_first_token(samples):
    return unlabelled(samples) | {"labels": torch.tensor([own["tokens"][0] % 2 for own in samples])}


@pytest.mark.parametrize(
    ("make", "collate"),
    [
        (lambda: bert("BertForMaskedLM"), kinds.pad),
        (lambda: bert("BertForTokenClassification", num_labels=30), kinds.pad),
        (lambda: bert("BertForSequenceClassification"), by_first_token),
        (with_lora, unlabelled),
    ],
)
def test_hugging_faces_losses_are_counted(small, make, collate):
    own = {"loss": stint.hf.loss, "collate": collate, "optimizer": kinds.sgd}
    texts = kinds.texts(23)
    small.check_follows(lambda: {"model": make(), "data": texts}, tolerance=1e-4, **own)


def test_predictions_for_a_folder_of_images_have_their_names(tmp_path):
    pictures = {f"{n}.png": encode(Image.new("L", (2, 2), 20 * n)) for n in range(12)}
    folder, output = write_files(tmp_path / "new", pictures), tmp_path / "out.csv"
    stint.predict(nn.Linear(1, 1), lambda _, b: b["image"].mean((1, 2, 3)), folder, output)
    rows = [line.split(",") for line in output.read_text().splitlines()[1:]]
    found = {row[0].rsplit("/")[-1]: round(255 * float(row[1])) for row in rows}
    assert found == {f"{n}.png": 20 * n for n in range(12)}
