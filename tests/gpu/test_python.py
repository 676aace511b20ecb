"""The Python back end from the wheel: a short form of tests/python/test_kinds.py.

It needs no libtorch of Stint's, so it also runs beside any other PyTorch.
"""

import kinds
import plain
import pytest
import torch
from gpu_target import TARGET, needs_gpu
from jobs import Job
from runs import Run
from scripts import Small, check_close, check_same

import stint

torch.backends.cudnn.allow_tf32 = False
NAMES = [name for name in kinds.KINDS if name not in ("timm_resnet", "padded_gpt2", "streaming")]


@pytest.mark.parametrize("name", NAMES)
def test_it_follows_plain_pytorch_on_a_cpu(tmp_path, name):
    own, theirs = (kinds.arguments_of(name, False, tmp_path) for _ in range(2))
    stint.train(**own, device=TARGET.device)
    plain.train(**theirs)
    check_close(own["model"], theirs["model"], 5e-3 if name == "muon" else 1e-4)


def test_crashes_and_other_ranks_change_no_byte(tmp_path):
    for ranks, more in [(1, ["--crash-at", 3]), (TARGET.ranks(2), [])]:
        flags = [
            "--device",
            TARGET.device,
            "--save-steps",
            2,
            "--bucket-size",
            "1K",
            "--ranks",
            ranks,
        ]
        Job(["stint", "train", *flags, kinds.__file__, tmp_path / "runs", *more, *NAMES]).expect(0)
    for name in NAMES:
        stint.train(**kinds.arguments_of(name, True, tmp_path), device=TARGET.device)
        check_same(Run(tmp_path / "runs" / name), Run(tmp_path / name))


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_with_workers_and_batch_norm(tmp_path, precision):
    def make():
        model = torch.nn.Sequential(kinds.mlp(4, 8, 0.2), torch.nn.Unflatten(1, (2, 4)))
        model.extend([torch.nn.BatchNorm1d(2), torch.nn.Flatten(), torch.nn.Linear(8, 2)])
        return {"model": model, "data": list(kinds.pairs()), "val_data": kinds.pairs(5)}

    own = {"optimizer": kinds.adamw, "precision": precision, "num_workers": 1}
    Small(tmp_path).check_promise(make, **own, device=TARGET.device)


def test_a_collective_is_refused(tmp_path):
    def loss(model, batch):
        torch.distributed.all_reduce(batch[1])

    Small(tmp_path).refuses("all_reduce is called inside a lane", loss=loss, device=TARGET.device)


@needs_gpu
def test_the_cores_memory_is_pytorchs(tmp_path):
    class Look:
        def on_step(self, context):
            seen.append((torch.cuda.memory_allocated(), torch.cuda.current_stream()))

    seen, model = [], torch.nn.Sequential(torch.nn.Linear(4, 10**6), torch.nn.Linear(10**6, 2))
    Small(tmp_path).train(model=model, callbacks=[Look()], device="cuda", max_steps=1)
    # The weights, a gradient and Adam's two moments.
    assert seen[0][0] >= 4 * sum(own.nbytes for own in model.parameters())
    assert seen[0][1] == torch.cuda.default_stream()
