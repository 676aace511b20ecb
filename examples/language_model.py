"""Exports a small language model for `stint train --model model.pt2 --loss model`."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

WORDS, LENGTH, PADDING = 32, 16, 0


class LanguageModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Embedding(WORDS, 64), nn.Linear(64, 64), nn.GELU())
        self.head = nn.Linear(64, WORDS)

    def forward(self, tokens: Tensor) -> dict[str, Tensor]:
        logits, following = self.head(self.body(tokens[:, :-1])), tokens[:, 1:]
        loss = F.cross_entropy(logits.flatten(0, 1), following.flatten(), ignore_index=PADDING)
        return {"loss": loss, "loss_count": (following != PADDING).sum(), "ppl": loss.exp()}


inputs = (torch.ones(2, LENGTH, dtype=torch.long),)
shapes = [{0: torch.export.Dim.DYNAMIC}]
torch.export.save(torch.export.export(LanguageModel(), inputs, dynamic_shapes=shapes), "model.pt2")
