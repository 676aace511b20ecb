"""Each kind of training follows plain PyTorch, and keeps the promise."""

import kinds
import plain
import pytest
import torch
from jobs import Job
from runs import Run
from safetensors.torch import load_file
from scripts import check_close, check_same

import stint


@pytest.mark.parametrize("name", kinds.KINDS)
def test_it_follows_plain_pytorch(tmp_path, name):
    own, theirs = (kinds.arguments_of(name, False, tmp_path) for _ in range(2))
    stint.train(**own)
    losses, average = plain.train(**theirs)
    steps = Run(tmp_path / name).records("step")
    # Muon computes in bf16, which turns a last bit into 0.4%.
    tolerance = 2e-3 if name == "muon" else 2e-5
    assert [step["loss"] for step in steps] == pytest.approx(losses, rel=tolerance)
    check_close(own["model"], theirs["model"], tolerance)
    if "ema" in own:
        torch.testing.assert_close(load_file(tmp_path / name / "latest/ema.safetensors"), average)
    if name == "plateau":
        assert steps[-1]["lr"] < steps[0]["lr"]


def test_crashes_and_other_ranks_change_no_byte(tmp_path):
    flags = ["stint", "train", "--save-steps", "2", "--num-workers"]
    for ranks, workers, crash in [(1, 2, 3), (3, 1, 7), (2, 0, None)]:
        more = ["--crash-at", crash] if crash else []
        words = [*flags, workers, "--ranks", ranks, kinds.__file__, tmp_path / "runs", *more]
        lines = Job(words).expect(0).output.splitlines()
        assert not [
            line for line in lines if " WARN " in line and "lanes do not divide" not in line
        ]
    for name in kinds.KINDS:
        stint.train(**kinds.arguments_of(name, True, tmp_path / "twins"))
        run, twin = Run(tmp_path / "runs" / name), Run(tmp_path / "twins" / name)
        check_same(run, twin)
        assert [start["ranks"] for start in run.records("start")] == [1, 3, 2]
        assert len(run.records("audit")) == 2
        if name == "diffusion":
            assert (
                len({(own.path / "latest/ema.safetensors").read_bytes() for own in (run, twin)})
                == 1
            )
