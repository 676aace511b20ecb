"""Kinds of training that researchers write in Python. Each gives the arguments of `stint.train`.

With `draws` off there is no dropout, augmentation or shuffle, so that plain PyTorch can follow.

python kinds.py FOLDER [--crash-at STEP] [KIND ...] trains each in a run directory of its own.
"""

import argparse
import contextlib
import copy
import json
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional as fn
from torch.utils.data import TensorDataset

import stint

SAMPLES, BATCH, LANES, STEPS = 23, 2, 5, 9
KINDS = {}


def kind(function):
    KINDS[function.__name__] = function
    return function


def mlp(inputs, outputs, dropout=0.0):
    return nn.Sequential(
        nn.Linear(inputs, 16), nn.Tanh(), nn.Dropout(dropout), nn.Linear(16, outputs)
    )


def pairs(count=SAMPLES):
    x = torch.randn(count, 4)
    return TensorDataset(x, x[:, :2] * x[:, 2:])


def mse(model, batch):
    return fn.mse_loss(model(batch[0]), batch[1])


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=0.01)


def adamw(model):
    """A large eps, or the rounding of a gradient that should be 0 would become a whole step."""
    return torch.optim.AdamW(model.parameters(), lr=0.01, eps=1e-4)


class Pictures:
    def __init__(self, transform):
        from PIL import Image

        pixels = np.random.randint(0, 256, (SAMPLES, 40, 40, 3), np.uint8)
        self.images, self.transform = [Image.fromarray(own) for own in pixels], transform

    def __len__(self):
        return SAMPLES

    def __getitem__(self, index):
        return self.transform(self.images[index]), index % 3


@kind
def timm_resnet(draws, folder):
    import timm
    from torchvision import transforms as tf

    random = [tf.RandomResizedCrop(40), tf.RandomHorizontalFlip(), tf.ColorJitter(0.3, 0.3)]
    model = timm.create_model(
        "resnet10t", num_classes=3, channels=(8, 8, 16, 16), stem_width=8, drop_rate=0.1 * draws
    )
    return {
        "model": model.to(memory_format=torch.channels_last),
        "loss": lambda model, batch: fn.cross_entropy(model(batch[0]), batch[1]),
        "data": Pictures(tf.Compose([*(random if draws else []), tf.ToTensor()])),
        "optimizer": torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9),
    }


def gpt2(draws):
    from transformers import GPT2Config, GPT2LMHeadModel

    rates = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.1 * draws)
    sizes = {"vocab_size": 30, "n_positions": 16, "n_embd": 16, "n_layer": 2, "n_head": 2}
    return GPT2LMHeadModel(GPT2Config(**sizes, **rates, bos_token_id=0, eos_token_id=0)).eval()


def pad(samples):
    rows = [torch.tensor(sample["tokens"]) for sample in samples]
    labels = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
    return {"input_ids": labels.clamp(min=0), "attention_mask": labels >= 0, "labels": labels}


def texts(count):
    return [
        {"tokens": np.random.randint(0, 30, np.random.randint(1, 16)).tolist()}
        for _ in range(count)
    ]


@kind
def padded_gpt2(draws, folder):
    from transformers import get_cosine_schedule_with_warmup

    model = gpt2(draws)
    return {
        "model": model,
        "loss": stint.hf.loss,
        "data": texts(SAMPLES),
        "val_data": texts(7),
        "collate": pad,
        "optimizer": adamw(model),
        "scheduler": lambda optimizer, total: get_cosine_schedule_with_warmup(optimizer, 2, total),
        "clip_grad_norm": 0.5,
    }


class Experts(nn.Module):
    """Only those that get a sample run, so some have no gradient in a lane or in a whole step."""

    def __init__(self, dropout):
        super().__init__()
        self.router = nn.Linear(4, 8)
        self.experts = nn.ModuleList(mlp(4, 2, dropout) for _ in range(8))

    def forward(self, x):
        weights, chosen = self.router(x).softmax(-1).max(-1)
        outputs = x.new_zeros(len(x), 2)
        for number in chosen.unique().tolist():
            rows = chosen == number
            outputs[rows] = self.experts[number](x[rows]) * weights[rows, None]
        return outputs


@kind
def experts(draws, folder):
    model = Experts(0.2 * draws)
    return {"model": model, "loss": mse, "data": pairs(), "optimizer": adamw(model)}


class Sign(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x.sign()

    @staticmethod
    def backward(context, gradient):
        return gradient * (context.saved_tensors[0].abs() < 1)


class Binary(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 16), nn.Linear(16, 2)

    def forward(self, x):
        return self.second(Sign.apply(self.first(x)))


@kind
def own_function(draws, folder):
    model = Binary()
    return {"model": model, "loss": mse, "data": pairs(), "optimizer": sgd(model)}


class Fourier(nn.Module):
    def __init__(self):
        super().__init__()
        self.lift, self.project = nn.Conv1d(1, 4, 1), nn.Conv1d(4, 1, 1)
        self.modes = nn.Parameter(torch.randn(4, 4, 5, dtype=torch.cfloat) / 4)

    def forward(self, x):
        mixed = torch.einsum("bim,iom->bom", torch.fft.rfft(self.lift(x))[..., :5], self.modes)
        return self.project(fn.gelu(torch.fft.irfft(mixed, x.shape[-1])))


@kind
def fourier(draws, folder):
    model, x = Fourier(), torch.randn(SAMPLES, 1, 16)
    data = TensorDataset(x, x.cumsum(-1) / 4)
    return {
        "model": model,
        "loss": mse,
        "data": data,
        "optimizer": adamw(model),
        "clip_grad_norm": 0.3,
    }


@torch.enable_grad()
def residual(model, batch):
    x = batch[0].requires_grad_()
    (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
    (bend,) = torch.autograd.grad(slope.sum(), x, create_graph=True)
    return (bend + x.sin()).square().mean() + model(x.new_zeros(1, 1)).square().mean()


@kind
def physics(draws, folder):
    model = mlp(1, 1)
    data, held = (TensorDataset(3 * torch.rand(count, 1)) for count in (SAMPLES, 5))
    return {
        "model": model,
        "loss": residual,
        "data": data,
        "val_data": held,
        "optimizer": adamw(model),
    }


@kind
def diffusion(draws, folder):
    def loss(model, batch):
        x, noise, time = batch
        if draws:
            noise, time = torch.randn_like(noise), torch.rand_like(time)
        noisy = (1 - time).sqrt() * x + time.sqrt() * noise
        return fn.mse_loss(model(torch.cat([noisy, time], 1)), noise)

    model = mlp(5, 4)
    data = TensorDataset(torch.randn(SAMPLES, 4), torch.randn(SAMPLES, 4), torch.rand(SAMPLES, 1))
    return {"model": model, "loss": loss, "data": data, "optimizer": adamw(model), "ema": 0.8}


class Follow:
    def on_step(self, context):
        pair = (context.model[name].parameters() for name in ("teacher", "student"))
        with torch.no_grad():
            for teacher, student in zip(*pair, strict=True):
                teacher.lerp_(student, 0.1)


@kind
def student_and_teacher(draws, folder):
    def loss(model, batch):
        guess = model["student"](batch[0])
        return fn.mse_loss(guess, batch[1]) + fn.mse_loss(guess, model["teacher"](batch[0]))

    student = mlp(4, 2, 0.2 * draws)
    teacher = copy.deepcopy(student).requires_grad_(False).eval()
    model = nn.ModuleDict({"student": student, "teacher": teacher})
    return {
        "model": model,
        "loss": loss,
        "data": pairs(),
        "optimizer": sgd(student),
        "callbacks": [Follow()],
    }


@kind
def muon(draws, folder):
    model = mlp(4, 2, 0.2 * draws)
    matrices, rest = ([own for own in model.parameters() if own.dim() == dim] for dim in (2, 1))
    both = [torch.optim.Muon(matrices, lr=0.02), torch.optim.AdamW(rest, lr=0.01)]
    return {"model": model, "loss": mse, "data": pairs(), "optimizer": both, "clip_grad_norm": 0.5}


@kind
def plateau(draws, folder):
    model = mlp(4, 2, 0.2 * draws)
    optimizer = sgd(model)
    return {
        "model": model,
        "loss": mse,
        "data": pairs(),
        "val_data": pairs(11),
        "optimizer": optimizer,
        "scheduler": torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "min", 0.7, 1, 0.3),
        "scheduler_interval": "validation",
        "val_every": 2,
    }


@kind
def streaming(draws, folder):
    import datasets

    files = [folder / "texts" / f"{number}.jsonl" for number in range(LANES)]
    contents = ["\n".join(map(json.dumps, texts(5 + number))) for number in range(LANES)]
    with stint.init().main_first() if draws else contextlib.nullcontext():
        files[0].parent.mkdir(parents=True, exist_ok=True)
        for file, text in zip(files, contents, strict=True):
            if not file.exists():
                file.with_suffix(".new").write_text(text)
                file.with_suffix(".new").replace(file)
    whole = datasets.load_dataset(
        "json",
        data_files=list(map(str, files)),
        split="train",
        streaming=True,
        cache_dir=str(folder / "cache"),
    )
    model = gpt2(draws)
    return {
        "model": model,
        "loss": stint.hf.loss,
        "data": lambda lane, lanes: whole.shard(lanes, lane),
        "collate": pad,
        "optimizer": adamw(model),
    }


def arguments_of(name, draws, folder):
    torch.manual_seed(0)
    np.random.seed(0)
    own = KINDS[name](draws, folder)
    shared = {"batch_size": BATCH, "global_batch_size": BATCH * LANES, "max_steps": STEPS}
    shared |= {"threads": 1, "log_interval": 1, "run_dir": folder / name}
    if not draws and not callable(own["data"]):
        shared["no_shuffle"] = True
    return shared | own


class CrashError(Exception):
    pass


class Crash:
    """Like a kill, it loses the steps since the last checkpoint, but the process lives on."""

    def __init__(self, step):
        self.step = step

    def on_step(self, context):
        if context.step == self.step:
            raise CrashError


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--crash-at", type=int)
    parser.add_argument("kinds", nargs="*")
    given = parser.parse_intermixed_args()
    for name in given.kinds or KINDS:
        own = arguments_of(name, True, given.folder)
        if given.crash_at is None:
            stint.train(**own)
            continue
        own["callbacks"] = [*own.get("callbacks", []), Crash(given.crash_at)]
        try:
            stint.train(**own)
        except (CrashError, stint.Error) as error:
            if "CrashError" not in repr(error):
                raise


if __name__ == "__main__":
    main()
