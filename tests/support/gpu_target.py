"""What the GPU tests run on: real GPUs, the CPU in a rehearsal, or the stand-ins."""

import json
import os
from dataclasses import dataclass

import numpy as np
import pytest
from runs import Run
from shards import write_shard


@dataclass(frozen=True)
class Target:
    name: str
    most_ranks: int

    @property
    def is_stand_in(self):
        return self.name == "stand-in"

    @property
    def device(self):
        """Stint's --device."""
        return "cpu" if self.name == "cpu" else "cuda"

    @property
    def torch_device(self):
        return "cuda" if self.name == "cuda" else "cpu"

    def ranks(self, wanted):
        return min(wanted, self.most_ranks)


TARGET = Target(
    os.environ.get("STINT_TEST_DEVICE", "stand-in"), int(os.environ.get("STINT_TEST_RANKS", 4))
)
needs_gpu = pytest.mark.skipif(TARGET.name == "cpu", reason="a CPU has nothing like it")

_random = np.random.default_rng(0)
BOARDS = {"x": _random.integers(0, 13, (61, 8, 8)), "y": _random.normal(size=61).astype("f4")}
IMAGES = {"x": _random.integers(0, 256, (38, 3, 33, 33), np.uint8), "y": np.arange(38) % 5}
PIXELS = {"x": IMAGES["x"][:, 0, :6, :6], "y": _random.integers(0, 3, (38, 6, 6))}
SMALL = {"embed_dim": 8, "nlayers": 2, "dropout": 0.1}
CONVNET = (BOARDS, SMALL, {"model": "board_convnet", "optimizer": "lamb", "loss": "mse"})


def built_in_run(folder, data, options, settings):
    shard = write_shard(folder / "data.h5", **data)
    (folder / "model.yaml").write_text(json.dumps(options))
    usual = {"data_path": shard, "val_path": shard, "model_config": folder / "model.yaml"}
    usual |= {"batch_size": 4, "global_batch_size": 20, "threads": 1, "epochs": 2}
    usual |= {"log_interval": 1, "device": TARGET.device, "bucket_size": "4K"}
    return Run(folder / "run", **usual | settings)
