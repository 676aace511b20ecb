"""The examples of language models. The slow tests take the real models, from the hub."""

import contextlib
import json
import runpy
import sys
from pathlib import Path

import chat
import peft
import pytest
import torch
import transformers
from hub_models import downloaded, write_tiny
from jobs import Job
from runs import Run
from scripts import check_same

import stint

EXAMPLES = Path(__file__).parents[2] / "examples"
TEXT = EXAMPLES.parent / "data" / "shakespeare.txt"


def run_example(name, *words, folder, monkeypatch):
    """In this process, which has the libraries loaded. Returns the script's globals."""
    monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
    with contextlib.chdir(folder):
        return runpy.run_path(str(EXAMPLES / name), run_name="__main__")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(params=["tiny", pytest.param("distilbert/distilgpt2", marks=pytest.mark.slow)])
def base(request, tiny):
    return tiny if request.param == "tiny" else downloaded(request.param)


def opened(folder, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **options)


def reopened(run, base, folder, **options):
    Job(["stint", "export", run.path, "-o", folder]).expect(0)
    if not (folder / "adapter_config.json").exists():
        return opened(folder)
    return peft.PeftModel.from_pretrained(opened(base, **options), folder)


def first_of_the_text(folder, size):
    (file := folder / "text.txt").write_text(TEXT.read_text()[:size])
    return file


@pytest.mark.parametrize("steps", [12, pytest.param(2000, marks=pytest.mark.slow)])
def test_the_gpt_learns_alike_on_both_back_ends(tmp_path, steps):
    script, file = EXAMPLES / "gpt.py", tmp_path / "gpt.pt2"
    own = {"config": EXAMPLES / "gpt.yaml", "max_steps": steps, "ranks": 1}
    shape = [] if steps == 2000 else ["--depth=1", "--width=32"]
    own |= {"val_samples": 24, "warmup_steps": 2} if shape else {}
    Job([sys.executable, script, *shape, "--export", file]).expect(0)
    runs = Run(tmp_path / "exported", **own, model=file), Run(tmp_path / "script", **own)
    for job in [runs[0].start(), Job([*runs[1].command(), script, *shape])]:
        job.process.wait(900)
        job.expect(0)
    losses = [run.records("validation")[-1]["val_loss"] for run in runs]
    print(losses)
    assert losses[0] == pytest.approx(losses[1], abs=1e-4 if shape else 0.02)
    assert max(losses) <= (5.3 if shape else 1.92)


@pytest.mark.parametrize("way", ["whole", "lora"])
def test_the_fine_tune_gives_the_same_logits_once_exported(tmp_path, monkeypatch, base, way):
    lines = (EXAMPLES / "finetune.py").read_text().splitlines()
    assert len([*filter(None, lines)]) <= 15
    text = first_of_the_text(tmp_path, 16_000)
    names = run_example("finetune.py", base, text, way, folder=tmp_path, monkeypatch=monkeypatch)
    run = Run(tmp_path / "runs" / "finetune")
    tokens = names["tokens"][None, :50]
    logits = reopened(run, base, tmp_path / "out")(tokens).logits
    assert torch.equal(logits, names["model"].eval()(tokens).logits)
    assert not torch.equal(logits, opened(base)(tokens).logits)
    if way == "lora" and not base.name.startswith("tiny"):
        names["model"].save_pretrained(tmp_path / "peft")
        adapter = (tmp_path / "peft" / "adapter_model.safetensors").stat().st_size
        saved = sum(file.stat().st_size for file in (run.path / "latest").iterdir())
        print(f"the checkpoint has {saved} bytes, and the adapter {adapter}")
        assert saved <= 4 * adapter


@pytest.mark.slow
@pytest.mark.parametrize("way", ["whole", "lora"])
def test_kills_and_resizes_change_no_byte_of_distilgpt2(tmp_path, way):
    words = [downloaded("distilbert/distilgpt2"), first_of_the_text(tmp_path, 16_000), way]
    own = {"batch_size": 1, "global_batch_size": 3, "max_steps": 6, "threads": 1, "log_interval": 1}
    run, twin = (Run(tmp_path / name, **own, save_steps=2, keep_last=1) for name in ("run", "twin"))

    def launch(run, ranks):
        return Job([*run.command(ranks=ranks), EXAMPLES / "finetune.py", *words])

    for ranks, sign in [(1, "saved step-000000002"), (3, "saved step-000000004")]:
        job = launch(run, ranks)
        job.wait_for(sign)
        job.kill()
    launch(run, 2).expect(0)
    launch(twin, 1).expect(0)
    assert [start["ranks"] for start in run.records("start")] == [1, 3, 2]
    check_same(run, twin)


@pytest.mark.parametrize("way", ["whole", "lora"])
def test_its_losses_follow_the_trainers(tmp_path, base, way):
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    tokenizer.pad_token = tokenizer.eos_token
    speeches = TEXT.read_text().split("\n\n")[:48]
    data = [tokenizer(speech, truncation=True, max_length=40) for speech in speeches]
    collate = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)

    def make():
        torch.manual_seed(0)
        model = opened(base, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0)
        # GPT-2 names none, and Trainer would then count each row's first token as a target too.
        model.loss_type = "ForCausalLM"
        options = peft.LoraConfig(task_type="CAUSAL_LM", fan_in_fan_out=True)
        return peft.get_peft_model(model, options) if way == "lora" else model

    rate = 2e-3 if way == "lora" else 1e-4
    own = {"optimizer": "adamw", "weight_decay": 0, "schedule": "linear", "clip_grad_norm": 1}
    own |= {"batch_size": 2, "global_batch_size": 6, "epochs": 1, "no_shuffle": True}
    run = Run(tmp_path / "run")
    own |= {"lr": rate, "log_interval": 1, "run_dir": run.path}
    stint.train(make(), stint.hf.loss, data, collate=collate, **own)

    theirs = {"per_device_train_batch_size": 6, "num_train_epochs": 1, "learning_rate": rate}
    theirs |= {"logging_steps": 1, "save_strategy": "no", "report_to": [], "use_cpu": True}
    theirs |= {"train_sampling_strategy": "sequential", "disable_tqdm": True}
    arguments = transformers.TrainingArguments(tmp_path / "trainer", **theirs)
    trainer = transformers.Trainer(make(), arguments, collate, data)
    trainer.train()
    expected = [record["loss"] for record in trainer.state.log_history if "loss" in record]
    found = [step["loss"] for step in run.records("step")]
    print(max(abs(a - b) for a, b in zip(found, expected, strict=True)))
    assert len(found) == 8
    assert found == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize(
    "name", ["tiny", pytest.param("HuggingFaceTB/SmolLM2-135M-Instruct", marks=pytest.mark.slow)]
)
def test_the_chat_example_learns_only_the_answers(tmp_path, monkeypatch, tiny, name):
    base, file = tiny if name == "tiny" else downloaded(name), EXAMPLES / "chat.jsonl"
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    messages = json.loads(file.read_text().splitlines()[-1])["messages"]
    labels = chat.sample_of(messages, tokenizer)["labels"]
    answers = tokenizer.decode([label for label in labels if label >= 0]).replace("\n", "")
    assert answers == "".join(said["content"] + tokenizer.eos_token for said in messages[1::2])

    run_example("chat.py", base, file, folder=tmp_path, monkeypatch=monkeypatch)
    run = Run(tmp_path / "runs" / "chat")
    epochs = run.records("epoch")
    assert epochs[-1]["val_perplexity"] < epochs[0]["val_perplexity"]
    assert epochs[0]["tokens"] < len(file.read_text()) / 5
    model = reopened(run, base, tmp_path / "out", dtype=torch.bfloat16)
    sample = {key: torch.tensor([own]) for key, own in chat.sample_of(messages, tokenizer).items()}
    assert model(**sample).loss < opened(base, dtype=torch.bfloat16)(**sample).loss
