"""Each script of the porting page learns as much as the one that it replaces."""

import contextlib
import runpy

import pytest
import torch
from following import weights_of
from hub_models import downloaded, write_tiny
from jobs import ROOT
from manual import Page, shell
from runs import Run
from sklearn.metrics import f1_score
from transformers import AutoModelForCausalLM

PAGE = Page("docs/porting.md")
LOCAL = {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}


@pytest.fixture(params=["as written", pytest.param("in order", marks=pytest.mark.slow)])
def in_order(request):
    """With no shuffling, both sides see the same batches, and must end with the same weights."""
    return request.param == "in order"


@pytest.fixture
def folder(tmp_path, in_order):
    (tmp_path / "data").symlink_to(ROOT / "data")
    Page("docs/tutorial.md").save_scripts(tmp_path)
    PAGE.save_scripts(tmp_path)
    for script in tmp_path.glob("*.py") if in_order else []:
        text = script.read_text().replace("shuffle=True", "shuffle=False")
        text = text.replace("run_dir=", "no_shuffle=True, run_dir=")
        text = text.replace(
            "eval_strategy=", "train_sampling_strategy='sequential', eval_strategy="
        )
        script.write_text(text)
    return tmp_path


def run_section(heading, folder):
    (commands,) = PAGE.commands(f"From {heading}")
    shell(commands, folder, LOCAL)


def names_of(script, folder):
    with contextlib.chdir(folder):
        return runpy.run_path(script)


def check_classifiers(before, after, in_order, folder):
    fashion = names_of("fashion.py", folder)
    with contextlib.chdir(folder):
        images, labels = fashion["dataset"]("test").tensors
    accuracies = []
    for weights in (before, after):
        model = fashion["network"]()
        model.load_state_dict({name.removeprefix("net."): own for name, own in weights.items()})
        accuracies.append((model(images).argmax(1) == labels).float().mean().item())
    assert min(accuracies) > 0.77
    assert accuracies[1] == pytest.approx(accuracies[0], abs=0.003 if in_order else 0.03)
    for name in before if in_order else []:
        assert (before[name] - after[name]).norm() < 0.02 * before[name].norm()


def test_ddp(folder, in_order):
    run_section("DDP", folder)
    run = Run(folder / "runs/ddp")
    assert [epoch["lr"] for epoch in run.records("epoch")] == pytest.approx([3e-3, 1.5e-3])
    check_classifiers(torch.load(folder / "ddp.pt"), weights_of(run), in_order, folder)


def test_lightning(folder, in_order):
    run_section("Lightning", folder)
    before = torch.load(folder / "lit.ckpt")["state_dict"]
    check_classifiers(before, weights_of(Run(folder / "runs/lit")), in_order, folder)


@pytest.mark.parametrize("is_real", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_trainer(folder, in_order, is_real):
    # `from_pretrained` prefers a folder of that name.
    (base := folder / "distilbert" / "distilgpt2").parent.mkdir()
    torch.manual_seed(0)
    if is_real:
        base.symlink_to(downloaded("distilbert/distilgpt2"))
    else:
        write_tiny(base, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0)
    run_section("Hugging Face's Trainer", folder)
    shared = names_of("speeches.py", folder)
    batch = shared["collator"](shared["rows"][64:])
    start, before, after = (
        AutoModelForCausalLM.from_pretrained(folder / name)(**batch).loss.item()
        for name in (base, "tuned", "tuned-by-stint")
    )
    assert start > before
    tolerance = 0.01 if in_order and not is_real else 0.25
    assert start - after == pytest.approx(start - before, rel=tolerance)
    (epoch,) = Run(folder / "runs/trainer").records("epoch")
    assert epoch["val_loss"] == pytest.approx(after, rel=1e-5)
    logits = AutoModelForCausalLM.from_pretrained(folder / "tuned-by-stint")(**batch).logits
    labels, guesses = batch["labels"][:, 1:], logits[:, :-1].argmax(-1)
    expected = f1_score(labels[labels >= 0], guesses[labels >= 0], average="macro")
    assert epoch["val_f1"] == pytest.approx(expected)
    assert expected > 0


def test_no_command_of_the_page_is_left_out():
    assert len(PAGE.commands()) == 3
