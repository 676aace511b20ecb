"""A GPT like nanoGPT's, which learns Shakespeare byte by byte. From the repository's root:

stint train --config examples/gpt.yaml examples/gpt.py

Or with no Python while it trains:

python examples/gpt.py --export runs/gpt.pt2
stint train --config examples/gpt.yaml --model runs/gpt.pt2
"""

import argparse

import torch
from torch import Tensor, nn
from torch.nn import functional as fn


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float, bias: bool) -> None:
        super().__init__()
        self.heads, self.drop = heads, nn.Dropout(dropout)
        self.norms = nn.ModuleList(nn.LayerNorm(width, bias=bias) for _ in range(2))
        self.qkv, self.mix = nn.Linear(width, 3 * width, bias), nn.Linear(width, width, bias)
        self.up, self.down = nn.Linear(width, 4 * width, bias), nn.Linear(4 * width, width, bias)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.qkv(self.norms[0](x)).unflatten(2, (3, self.heads, -1))
        q, k, v = parts.permute(2, 0, 3, 1, 4).unbind()
        dropout = self.drop.p if self.training else 0.0
        heads = fn.scaled_dot_product_attention(q, k, v, dropout_p=dropout, is_causal=True)
        x = x + self.drop(self.mix(heads.transpose(1, 2).flatten(2)))
        change: Tensor = self.drop(self.down(fn.gelu(self.up(self.norms[1](x)))))
        return x + change


class Gpt(nn.Module):
    def __init__(
        self,
        words: int = 256,
        window: int = 64,
        width: int = 128,
        depth: int = 4,
        heads: int = 4,
        dropout: float = 0.0,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.words, self.drop = nn.Embedding(words, width), nn.Dropout(dropout)
        self.places = nn.Parameter(torch.empty(window, width))
        blocks = [Block(width, heads, dropout, bias) for _ in range(depth)]
        self.blocks = nn.Sequential(*blocks, nn.LayerNorm(width, bias=bias))
        for name, weight in self.named_parameters():
            adds_to_stream = name.endswith(("mix.weight", "down.weight"))
            if weight.dim() == 2:
                nn.init.normal_(weight, std=0.02 / (2 * depth if adds_to_stream else 1) ** 0.5)

    def forward(self, tokens: Tensor, targets: Tensor | None = None) -> Tensor:
        """With targets it gives the loss, so that `compile` takes that in too."""
        x = self.drop(self.words(tokens) + self.places[: tokens.shape[1]])
        logits = fn.linear(self.blocks(x), self.words.weight)
        if targets is None:
            return logits
        return fn.cross_entropy(logits.flatten(0, 1), targets.flatten())


def loss(model: nn.Module, batch: dict[str, Tensor]) -> Tensor:
    value: Tensor = model(batch["inputs"], batch["targets"])
    return value


def main() -> None:
    import stint  # Here, so that the benchmarks can give the model to plain PyTorch.

    parser = argparse.ArgumentParser(description=__doc__)
    for name, usual in {"words": 256, "width": 128, "depth": 4, "heads": 4, "dropout": 0.0}.items():
        parser.add_argument(f"--{name}", type=type(usual), default=usual)
    parser.add_argument("--bias", action="store_true")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--export", metavar="FILE.pt2", help="write the model, and do not train")
    parser.add_argument("--window", type=int, default=64, help="of the exported model")
    shape = vars(parser.parse_args())
    file, compiles = shape.pop("export"), shape.pop("compile")
    shape["window"] = stint.init().settings["window"] or shape["window"]
    model = Gpt(**shape)
    if file:
        stint.export_model(model, torch.zeros(2, shape["window"], dtype=torch.long), file)
    else:
        stint.train(model, loss, compile=compiles)


if __name__ == "__main__":
    main()
