"""Stint's built-in models in PyTorch, name for name. The ResNets are torchvision's."""

import itertools
from collections.abc import Sequence

from torch import Tensor, nn


class Mlp(nn.Module):
    def __init__(self, widths: Sequence[int], dropout: float = 0.0) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in itertools.pairwise(widths[:-1]):
            layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
            layers += [nn.Dropout(dropout)] if dropout > 0 else []
        self.layers = nn.Sequential(*layers, nn.Linear(widths[-2], widths[-1]))

    def forward(self, x: Tensor) -> Tensor:
        scores: Tensor = self.layers(x.flatten(1))
        return scores


class Block(nn.Module):
    def __init__(self, width: int, inner: int, dropout: float) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(width, inner, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(inner)
        self.dropout = nn.Dropout(dropout)
        self.conv2 = nn.Conv2d(inner, width, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.bn2(self.conv2(self.dropout(self.bn1(self.conv1(x)).relu_())))
        return x + change


class BoardConvnet(nn.Module):
    def __init__(
        self, ntoken: int, embed_dim: int, inner_dim: int, nlayers: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(ntoken, embed_dim)
        self.blocks = nn.Sequential(*(Block(embed_dim, inner_dim, dropout) for _ in range(nlayers)))
        self.board = nn.Conv2d(embed_dim, embed_dim, 8)
        self.score = nn.Linear(embed_dim, 1)

    def forward(self, boards: Tensor) -> Tensor:
        x = self.blocks(self.embedding(boards).permute(0, 3, 1, 2))
        scores: Tensor = self.score(self.board(x).flatten(1).relu())
        return scores.squeeze(1)


class BoardTransformer(nn.Module):
    def __init__(
        self,
        ntoken: int,
        embed_dim: int,
        nhead: int,
        ff_dim: int,
        nlayers: int,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(ntoken, embed_dim)
        self.position = nn.Embedding(64, embed_dim)
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(embed_dim, nhead, ff_dim, dropout, batch_first=True)
                for _ in range(nlayers)
            )
        )
        self.score = nn.Linear(embed_dim, 1)

    def forward(self, boards: Tensor) -> Tensor:
        x = self.embedding(boards.flatten(1)) + self.position.weight
        scores: Tensor = self.score(self.layers(x).mean(1))
        return scores.squeeze(1)
