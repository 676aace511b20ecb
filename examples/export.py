"""Exports a PyTorch model for `stint train --model model.pt2 --eval-model eval.pt2`."""

import torch
from torch import nn

model = nn.Sequential(
    *(nn.Conv2d(1, 16, 3, 2), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU()),
    *(nn.Flatten(), nn.Dropout(0.2), nn.Linear(32 * 6 * 6, 10)),
)

# The example has 2 or more samples, or export would fix the batch size.
inputs = (torch.zeros(2, 1, 28, 28),)
shapes = [{0: torch.export.Dim.DYNAMIC}] * len(inputs)
torch.export.save(torch.export.export(model.train(), inputs, dynamic_shapes=shapes), "model.pt2")
torch.export.save(torch.export.export(model.eval(), inputs, dynamic_shapes=shapes), "eval.pt2")
