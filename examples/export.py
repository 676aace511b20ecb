"""Exports a PyTorch model for `stint train --model model.pt2`."""

import torch
from torch import nn

model = nn.Sequential(
    *(nn.Conv2d(1, 16, 3, 2), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU()),
    *(nn.Flatten(), nn.Dropout(0.2), nn.Linear(32 * 6 * 6, 10)),
)

# The five lines. The example has 2 or more samples, or export would fix the batch size.
model.train()
inputs = (torch.zeros(2, 1, 28, 28),)
shapes = [{0: torch.export.Dim.DYNAMIC}] * len(inputs)
program = torch.export.export(model, inputs, dynamic_shapes=shapes)
torch.export.save(program, "model.pt2")
