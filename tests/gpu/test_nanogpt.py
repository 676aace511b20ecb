"""nanoGPT's run for a GPU, whose README gives a best validation loss of 1.4697."""

from pathlib import Path

from gpu_target import TARGET
from jobs import Job
from runs import Run, flags

EXAMPLES = Path(__file__).parents[2] / "examples"
SECONDS = 270
RUN = {"window": 256, "batch_size": 64, "global_batch_size": 64, "precision": "bf16"}
RUN |= {"max_steps": 5000, "val_every": 250, "save_time": "60s"}
MODEL = {"depth": 6, "heads": 6, "width": 384, "dropout": 0.2}
REHEARSAL = {"window": 16, "precision": "fp32", "max_steps": 60, "val_every": 30, "val_samples": 64}


def test_six_layers_reach_nanogpts_loss(tmp_path):
    is_real = TARGET.device == "cuda"
    run = Run(tmp_path / "run", config=EXAMPLES / "gpt.yaml", device=TARGET.device, **RUN)
    run.settings |= {} if is_real else REHEARSAL
    model = MODEL if is_real else MODEL | {"depth": 1, "width": 48}
    job = Job([*run.command(), EXAMPLES / "gpt.py", *flags(**model)])
    job.process.wait(SECONDS)
    job.expect(0)
    best = min(record["val_loss"] for record in run.records("validation"))
    speed = run.records("epoch")[-1]["tokens_per_sec"]
    print(f"the best validation loss is {best:.4f}, at {speed:,.0f} tokens/s")
    # Guessing among all 256 bytes scores 5.55.
    assert round(best, 2) <= (1.47 if is_real else 5)
