"""A GPT of PyTorch's own layers, with heads of 64 and dropout. The token 0 is padding."""

import torch
from torch import Tensor, nn


class PaddedGpt(nn.Module):
    def __init__(self, words: int, length: int, width: int = 256) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(length, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, width // 64, 4 * width, 0.1, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(4)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, words))

    def forward(self, tokens: Tensor) -> Tensor:
        places = torch.arange(tokens.shape[1])
        x = self.words(tokens) + self.places(places)
        for layer in self.layers:
            x = layer(x, places > places[:, None], tokens == 0)
        scores: Tensor = self.head(x)
        return scores
