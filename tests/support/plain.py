"""What a researcher would write without Stint: PyTorch's own loop over whole global batches."""

import itertools
import types

import torch
from torch.utils.data import default_collate

import stint


def value_of(result):
    result = result["loss"] if isinstance(result, dict) else result
    return result.value if isinstance(result, stint.Mean) else result


def _samples_by_step(data, batch_size, lanes):
    if callable(data):
        streams = [itertools.cycle(data(lane, lanes)) for lane in range(lanes)]
        while True:
            yield [next(stream) for stream in streams for _ in range(batch_size)]
    for start in itertools.cycle(range(0, len(data), batch_size * lanes)):
        yield [data[row] for row in range(start, min(start + batch_size * lanes, len(data)))]


def train(model, loss, data, optimizer, batch_size, global_batch_size, max_steps, **more):
    """Returns each step's loss, and the average of the weights. Batch norm goes by lanes."""
    collate = more.get("collate", default_collate)
    optimizers = optimizer if isinstance(optimizer, list) else [optimizer]
    scheduler = more.get("scheduler")
    scheduler = scheduler(optimizer, max_steps) if callable(scheduler) else scheduler
    has_norms = any(
        isinstance(own, torch.nn.modules.batchnorm._BatchNorm) for own in model.modules()
    )
    average = {name: own.detach().clone() for name, own in model.named_parameters()}
    steps, losses = _samples_by_step(data, batch_size, global_batch_size // batch_size), []
    for step, samples in zip(range(1, max_steps + 1), steps, strict=False):
        model.train().zero_grad()
        size, total = batch_size if has_norms else len(samples), 0
        for part in (samples[at : at + size] for at in range(0, len(samples), size)):
            share = value_of(loss(model, collate(part))) * len(part) / len(samples)
            share.backward()
            total += share.item()
        losses.append(total)
        if "clip_grad_norm" in more:
            torch.nn.utils.clip_grad_norm_(model.parameters(), more["clip_grad_norm"])
        for item in optimizers:
            item.step()
        for name, own in model.named_parameters():
            average[name] += (1 - more.get("ema", 0)) * (own.detach() - average[name])
        for callback in more.get("callbacks", ()):
            callback.on_step(types.SimpleNamespace(model=model, step=step))
        if more.get("scheduler_interval") == "validation":
            if step % more["val_every"] == 0:
                scheduler.step(value_of(loss(model.eval(), collate(list(more["val_data"])))).item())
        elif scheduler and (more.get("scheduler_interval") != "epoch" or step % 3 == 0):
            scheduler.step()
    return losses, average
