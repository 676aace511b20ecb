"""Hugging Face models: frozen weights, checkpoints of what trains, and `stint export`."""

import copy
import shutil

import kinds
import peft
import pytest
import torch
import transformers
from jobs import Job
from one_step import weights_file
from safetensors.torch import load_file
from torch import nn

import stint

TOKENS = torch.arange(24).view(2, 12)
SIZES = {"vocab_size": 30, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1}


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bases")
    kinds.gpt2(True).save_pretrained(folder / "gpt2")
    llama = transformers.LlamaConfig(**SIZES, num_attention_heads=2, tie_word_embeddings=False)
    transformers.LlamaForCausalLM(llama).bfloat16().save_pretrained(folder / "llama")
    return folder


def opened(folder, **options):
    model, found = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True, **options
    )
    assert not any(found.values())
    return model


def tuning(model, **more):
    data = [{"tokens": list(range(row % 7, row % 7 + 2 + row % 9))} for row in range(23)]
    own = {"model": model, "loss": stint.hf.loss, "data": data, "collate": kinds.pad}
    return own | {"lr": 0.02, "max_steps": 7} | more


def lora(model, **options):
    usual = {"r": 2, "task_type": "CAUSAL_LM", "fan_in_fan_out": model.config.model_type == "gpt2"}
    return peft.get_peft_model(model, peft.LoraConfig(**usual | options))


def export(small, *flags):
    return Job(["stint", "export", small.run.path, "-o", small.folder / "out", *flags])


def check_logits(model, other):
    assert torch.equal(model.eval()(TOKENS).logits, other.eval()(TOKENS).logits)


@pytest.mark.parametrize(
    ("name", "flags"), [("gpt2", []), ("llama", ["--precision=bf16"]), ("llama", ["--ema"])]
)
def test_a_whole_model_opens_in_transformers(small, bases, name, flags):
    small.train(lambda: tuning(opened(bases / name)), ema=0.5)
    export(small, *flags).expect(0)
    trained = small.last["model"]
    if "--ema" in flags:
        trained = stint.load(opened(bases / name, dtype=torch.float32), small.run.path, ema=True)
    check_logits(opened(small.folder / "out"), trained)
    if not flags:
        files = (folder / "model.safetensors" for folder in (small.folder / "out", bases / name))
        assert load_file(next(files)).keys() == load_file(next(files)).keys()


def test_a_student_is_exported_without_its_teacher(small, bases):
    def make():
        both = {"teacher": opened(bases / "llama").requires_grad_(False)}
        model = nn.ModuleDict(both | {"student": opened(bases / "gpt2")})
        return tuning(model, loss=lambda model, batch: stint.hf.loss(model.student, batch))

    small.train(make, save_weights="trainable")
    export(small).expect(0)
    check_logits(opened(small.folder / "out"), small.last["model"].student)


@pytest.mark.parametrize(
    ("name", "options", "flags"),
    [
        ("gpt2", {"lora_dropout": 0.1}, {}),
        ("llama", {"target_modules": "all-linear", "use_dora": True}, {"precision": "bf16"}),
        ("llama", {"modules_to_save": ["lm_head"], "task_type": None}, {"precision": "bf16"}),
    ],
)
def test_an_adapter_keeps_the_promise_and_opens_in_peft(small, bases, name, options, flags):
    def make():
        return tuning(lora(opened(bases / name), **options), save_weights="trainable", **flags)

    small.check_promise(make)
    trained = small.last["model"]
    saved = load_file(small.run.path / "latest" / "model.safetensors")
    assert {*saved} == {key for key, own in trained.named_parameters() if own.requires_grad}
    assert {own.dtype for own in trained.parameters() if not own.requires_grad} == {
        opened(bases / name).dtype
    }
    export(small).expect(0)
    check_logits(
        peft.PeftModel.from_pretrained(opened(bases / name), small.folder / "out"), trained
    )
    check_logits(stint.load(make()["model"], small.run.path), trained)
    wide = stint.load(lora(opened(bases / name, dtype=torch.float32), **options), small.run.path)
    assert all(torch.equal(wide.get_parameter(key), own) for key, own in saved.items())


def test_new_tokens_go_with_the_adapter(small, bases):
    def grown():
        model = opened(bases / "gpt2")
        model.resize_token_embeddings(32, mean_resizing=False)
        return model

    small.train(lambda: tuning(lora(grown())), save_weights="trainable")
    export(small).expect(0)
    check_logits(peft.PeftModel.from_pretrained(grown(), small.folder / "out"), small.last["model"])


def test_an_adapter_that_would_lose_a_weight_is_not_exported(small, bases):
    def make():
        model = lora(opened(bases / "gpt2"))
        model.get_base_model().transformer.ln_f.requires_grad_()
        return tuning(model)

    small.train(make)
    export(small).expect_error(2, "ln_f.weight trains", "stint.load")
    assert not (small.folder / "out").exists()


def test_another_base_is_refused(small, bases):
    def make(change):
        model = opened(bases / "llama")
        change(model)
        return lambda: tuning(lora(copy.deepcopy(model)), save_weights="trainable")

    small.stop_after(2, same := make(lambda model: None))
    other = make(lambda model: model.model.norm.weight.data.mul_(2))
    small.refuses(r"other values for \S+model.norm.weight\. ", other)
    small.refuses("same revision and dtype", make(nn.Module.float))
    with pytest.raises(stint.InputError, match=r"norm\.weight"):
        stint.load(other()["model"], small.run.path)
    assert small.train(same).step == 7


def test_frozen_weights_that_no_launch_could_build_are_saved(small):
    class Follow:
        def on_step(self, context):
            if context.step > 2:
                context.model.teacher.bias.data.lerp_(context.model.student.bias.data, 0.5)

    def make():
        model = nn.ModuleDict({"teacher": nn.Linear(4, 2), "student": nn.Linear(4, 2)})
        own = {"model": model, "callbacks": [Follow()], "freeze": "teacher"}
        return own | {"loss": lambda m, b: (m.student(b[0]) + m.teacher(b[0])).square().mean()}

    torch.manual_seed(1)
    start = small.folder / "start.safetensors"
    weights_file(make()["model"], start)
    small.check_promise(make, save_weights="trainable", init_weights=start)
    saved = load_file(small.run.path / "latest" / "model.safetensors")
    assert {*saved} == {"teacher.bias", "student.weight", "student.bias"}
    small.train(make, "whole", init_weights=start)
    whole = load_file(small.folder / "whole" / "latest" / "model.safetensors")
    torch.testing.assert_close(stint.load(make()["model"], small.run.path).state_dict(), whole)


class Scale:
    def on_step(self, context):
        context.model.get_base_model().transformer.ln_f.weight.data.mul_(1.5)


@pytest.mark.parametrize("cause", ["init_weights", "callback", "earlier launch"])
def test_an_adapter_on_a_base_that_has_moved_is_not_exported(small, bases, cause):
    model, more = lora(opened(bases / "gpt2")), {}
    norm = model.get_base_model().transformer.ln_f.weight
    if cause == "init_weights":
        norm.data.mul_(2)
        more = {"init_weights": weights_file(model, small.folder / "other.safetensors")}
    elif cause == "callback":
        more = {"callbacks": [Scale()]}
    else:
        norm.requires_grad_()
        small.train(lambda: tuning(model, max_steps=2))
        more = {"allow_change": "freeze"}
    small.train(lambda: tuning(lora(opened(bases / "gpt2")), **more))
    export(small, "--checkpoint=latest").expect_error(2, "ln_f.weight is not as the script builds")


def test_a_model_with_a_replaced_module_is_not_exported(small, bases):
    model = opened(bases / "llama", dtype=torch.float32)
    model.lm_head = nn.Sequential(model.lm_head)
    small.train(lambda: tuning(model))
    export(small).expect_error(2, "not as its config describes it, in lm_head")


@pytest.mark.parametrize("kind", ["bart", "prompt"])
def test_each_causal_model_learns_the_next_token(bases, kind):
    if kind == "bart":
        sizes = {"vocab_size": 30, "d_model": 16, "decoder_layers": 1, "decoder_ffn_dim": 8}
        model = transformers.BartForCausalLM(transformers.BartConfig(**sizes)).eval()
    else:
        prompt = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
        model = peft.get_peft_model(opened(bases / "gpt2"), prompt).eval()
    inputs, targets = TOKENS[:, :-1], TOKENS[:, 1:]
    logits = model(input_ids=inputs).logits[:, -11:]
    expected = nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten()).item()
    batches = [{"inputs": inputs, "targets": targets}]
    if kind == "bart":
        batches += [{"input_ids": TOKENS}, {"input_ids": TOKENS, "labels": TOKENS}]
        batches.append({"input_ids": inputs, "labels": targets.contiguous()})
    for batch in batches:
        found = stint.hf.loss(model, batch)
        assert (found.value.item(), found.count) == (pytest.approx(expected), 22)


def test_a_second_stage_outlives_the_checkpoint_that_it_began_from(small):
    def stage(trains, **more):
        model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 2))
        own = {"model": model, "loss": lambda model, batch: model(batch[0]).square().mean()}
        return lambda: own | {"train_only": trains, "save_weights": "trainable"} | more

    torch.manual_seed(1)
    start = weights_file(stage("1")()["model"], small.folder / "start.safetensors")
    small.train(stage("1", init_weights=start), "first")
    first = copy.deepcopy(small.last["model"])
    source = small.folder / "first" / "latest"
    small.train(stage("2", init_weights=source), max_steps=2)
    small.train(stage("2", init_weights=source), max_steps=3)
    shutil.rmtree(source.parent)
    small.train(stage("2", init_weights=source), max_steps=4)
    torch.testing.assert_close(small.last["model"][:2].state_dict(), first[:2].state_dict())
    assert "0.weight" not in load_file(small.run.path / "latest" / "model.safetensors")


def test_a_weight_in_bf16_can_be_unfrozen(small, bases):
    def make():
        return tuning(opened(bases / "llama"), save_weights="trainable", precision="bf16")

    small.train(make, train_only="lm_head", max_steps=2)
    small.train(make, train_only="lm_head,model.norm", allow_change="train-only")
    assert "model.norm.weight" in load_file(small.run.path / "latest" / "model.safetensors")
