"""From the repository's root: stint train --ranks 2 examples/train.py"""

import torch
from torch import nn
from torch.nn.functional import cross_entropy

import stint

job = stint.init(seed=0)
model = nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))


def loss(model: nn.Module, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    scores, labels = model(batch["inputs"]), batch["targets"]
    accuracy = (scores.argmax(1) == labels).float().mean()
    return {"loss": cross_entropy(scores, labels), "accuracy": accuracy}


result = stint.train(
    model, loss, "data/fashion-mnist/train", val_data="data/fashion-mnist/test",
    optimizer=torch.optim.AdamW(model.parameters(), lr=2e-3), schedule="wsd",
    batch_size=64, global_batch_size=128, epochs=10, run_dir="runs/python",
)  # fmt: skip
if job.rank == 0:
    print(f"accuracy {result.history[-1]['val_accuracy']:.3f}; the best weights: {result.best}")
