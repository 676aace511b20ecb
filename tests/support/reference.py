"""PyTorch's side of the comparisons: LAMB, and a training loop that has lanes."""

import contextlib

import torch


class Lamb(torch.optim.Optimizer):
    """You et al. (2019), with no bias correction and the weights' norm capped at 10."""

    def __init__(self, parameters, lr, weight_decay=0.0):
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for weight in group["params"]:
                state = self.state[weight]
                state["m"] = 0.9 * state.get("m", 0) + 0.1 * weight.grad
                state["v"] = 0.999 * state.get("v", 0) + 0.001 * weight.grad**2
                update = state["m"] / (state["v"].sqrt() + 1e-6) + group["weight_decay"] * weight
                own, other = weight.norm().clamp(max=10), update.norm()
                weight -= group["lr"] * (own / other if own > 0 and other > 0 else 1) * update


def backward_in_lanes(model, loss_of, lanes, precision=None, scale=1):
    """`lanes` lists each lane's inputs and targets. Returns the step's mean loss."""
    samples = sum(len(x) for x, _ in lanes)
    before = {name: value.clone() for name, value in model.named_buffers()}
    after = {name: value.clone() for name, value in before.items()}
    total = 0
    for number, (x, y) in enumerate(lanes):
        model.load_state_dict(before, strict=False)
        with torch.autocast(x.device.type, precision) if precision else contextlib.nullcontext():
            outputs = model(x)
        loss = loss_of(outputs.float(), y) * (len(x) / samples)
        (loss * scale).backward()
        total += loss.item()
        for name, value in model.named_buffers():
            if value.is_floating_point():
                after[name] += (value - before[name]) * (len(x) / samples)
            elif number == 0:
                after[name] = value.clone()
    model.load_state_dict(after, strict=False)
    return total


def steps_of(x, y, batch, lanes):
    """One epoch in file order."""
    batches = list(zip(x.split(batch), y.split(batch), strict=True))
    return [batches[first : first + lanes] for first in range(0, len(batches), lanes)]
