"""For Hugging Face models. It does not import `transformers`."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.nn import functional as fn

from .errors import InputError
from .values import IGNORED_LABEL, Mean

_BY_LABEL = ("ForMaskedLM", "Classification", "ForMultipleChoice", "ForConditionalGeneration")
_WINDOWS = {"inputs", "targets"}


def _library_model(model: Any) -> Any:
    model = getattr(model, "_orig_mod", model)
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def _is_causal(model: Any) -> bool:
    can_generate = getattr(model, "can_generate", lambda: False)
    return bool(can_generate() and not model.config.is_encoder_decoder)


@functools.cache
def _has_shared_loss(kind: type) -> bool:
    """The library's `loss_function` shifts the labels, or takes `shift_labels`."""
    forwards = (
        inspect.unwrap(vars(own)["forward"]) for own in kind.__mro__ if "forward" in vars(own)
    )
    return any("loss_function" in own.__code__.co_names for own in forwards)


def _next_token_loss(model: nn.Module, batch: Mapping[str, Any], targets: torch.Tensor) -> Mean:
    given = {name: item for name, item in batch.items() if "labels" not in name}
    logits = model(**given).logits[:, -targets.shape[1] :].flatten(0, 1).float()
    return Mean(fn.cross_entropy(logits, targets.flatten()), (targets != IGNORED_LABEL).sum())


def _shifted(labels: torch.Tensor) -> torch.Tensor:
    return fn.pad(labels[:, 1:], (0, 1), value=IGNORED_LABEL)


def _causal_loss(model: nn.Module, batch: dict[str, Any]) -> Mean:
    inner = _library_model(model)
    is_shared = _has_shared_loss(inner.__class__)
    peft = getattr(model, "active_peft_config", None)
    has_prompt = getattr(peft, "peft_type", None) in ("PROMPT_TUNING", "P_TUNING")
    if batch.keys() == _WINDOWS:
        tokens = batch["inputs"]
        batch = {"input_ids": tokens, "labels": tokens, "shift_labels": batch["targets"]}
    elif "labels" not in batch:
        mask = batch.get("attention_mask", torch.ones_like(batch["input_ids"]))
        batch["labels"] = batch["input_ids"].masked_fill(mask == 0, IGNORED_LABEL)
        if not is_shared:
            return _next_token_loss(model, batch, _shifted(batch["labels"]))
    labels = batch["labels"]
    if "shift_labels" in batch:
        labels = batch["shift_labels"]
        if has_prompt or not is_shared:
            return _next_token_loss(model, batch, labels)
    elif not is_shared and hasattr(inner.config, "decoder_layers"):
        # The decoders of BART's family take each label for its own place, and would learn to copy.
        tokens = batch.get("input_ids")
        if tokens is not None and ((labels == tokens) | (labels == IGNORED_LABEL)).all():
            return _next_token_loss(model, batch, _shifted(labels))
    elif not has_prompt:  # A prompt that peft puts in front predicts the first token too.
        labels = labels[..., 1:]
    return Mean(_own_loss(model, batch), (labels != IGNORED_LABEL).sum())


def _own_loss(model: nn.Module, batch: Mapping[str, Any]) -> torch.Tensor:
    value: torch.Tensor | None = getattr(model(**batch), "loss", None)
    if value is None:
        name = type(_library_model(model)).__name__
        raise InputError(f"{name} gave no loss for a batch of {', '.join(batch)}")
    return value


def loss(model: nn.Module, batch: Mapping[str, Any]) -> Mean:
    """The model's own loss, with the count that it is a mean over.

    A causal language model whose batch has no `labels` learns its `input_ids`, but for padding.
    It also takes the `inputs` and `targets` of a file of tokens.
    """
    inner = _library_model(model)
    if _is_causal(inner):
        return _causal_loss(model, dict(batch))
    if batch.keys() == _WINDOWS:
        raise InputError(
            f"{type(inner).__name__} is no causal language model, so stint.hf.loss cannot tell "
            "what it should learn from `inputs` and `targets`: write a loss of your own"
        )
    value = _own_loss(model, batch)
    names = [kind.__name__ for kind in type(inner).__mro__]
    if any(name.endswith("ForQuestionAnswering") for name in names):
        return Mean(value, len(batch["start_positions"]))
    is_known = inner.config.is_encoder_decoder or any(name.endswith(_BY_LABEL) for name in names)
    if not is_known or "labels" not in batch or not torch.is_tensor(batch["labels"]):
        raise InputError(
            f"it is not known what the loss of {names[0]} is a mean over: return "
            "stint.Mean(model(**batch).loss, count) from a loss of your own"
        )
    labels = batch["labels"]
    if labels.is_floating_point():
        return Mean(value, len(labels))
    return Mean(value, (labels != IGNORED_LABEL).sum())
