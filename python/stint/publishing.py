"""What a checkpoint notes of a Hugging Face model, so that `stint export` needs no Python."""

import contextlib
import copy
import json
import sys
from collections.abc import Collection
from typing import Any

import torch
from torch import nn

from .digests import exact
from .loading import saved_name, split_state
from .native import core
from .storage import Files

_ADAPTER_FILE = "adapter_model.safetensors"


def _kind(library: str, name: str) -> Any:
    """A class that a library has, if the script has imported it."""
    return getattr(sys.modules.get(library), name, ())


def _whole_model(model: Any) -> dict[str, Any]:
    config = copy.deepcopy(model.config)
    config.architectures = [type(model).__name__]
    config.dtype = torch.float32  # `stint export` puts the weights' own type here.
    files = {"config.json": config.to_json_string()}
    if model.can_generate():
        files["generation_config.json"] = model.generation_config.to_json_string()
    tensors = split_state(model.state_dict(keep_vars=True))[0]
    with torch.device("meta"):
        opened = split_state(type(model)(config).state_dict())[0]
    shapes = [{(name, own.shape) for name, own in side.items()} for side in (tensors, opened)]
    for name, _ in sorted(shapes[0] ^ shapes[1]):
        return {"refusal": f"the model is not as its config describes it, in {name}"}
    # Only what the library ties again may be left out.
    for name, source in getattr(model, "all_tied_weights_keys", {}).items():
        if name != source and name in tensors and tensors[name] is tensors.get(source):
            del tensors[name]
    return {"weights": "model.safetensors", "files": files, "tensors": tensors}


def _has_other_vocabulary(model: Any) -> bool:
    """Than the base that the adapter will be loaded on. peft would ask the hub."""
    config = getattr(model.get_base_model(), "config", None)
    with contextlib.suppress(OSError, AttributeError, ValueError):
        if config is not None and config.name_or_path:
            base = type(config).from_pretrained(config.name_or_path, local_files_only=True)
            return bool(base.vocab_size != config.vocab_size)
    return False


def _adapter(model: Any, trained: Collection[int]) -> dict[str, Any]:
    if len(model.peft_config) > 1:
        return {"refusal": "the model has several adapters"}
    ((adapter, config),) = model.peft_config.items()

    whole = model.state_dict(keep_vars=True)

    def tensors_of(with_embeddings: bool) -> dict[str, torch.Tensor]:
        state = {saved_name(name): own for name, own in whole.items()}
        found: dict[str, torch.Tensor] = sys.modules["peft"].get_peft_model_state_dict(
            model, state, adapter, save_embedding_layers=with_embeddings
        )
        return found

    if config.is_prompt_learning:
        return {"refusal": "peft computes a learnt prompt when it saves"}
    tensors = tensors_of(_has_other_vocabulary(model))
    if not {*trained} <= {*map(id, tensors.values())}:
        tensors = tensors_of(with_embeddings=True)
    fields = config.to_dict() | {"inference_mode": True}
    if config.task_type is None:
        base = type(model.get_base_model())
        fields["auto_mapping"] = {
            "base_model_class": base.__name__,
            "parent_library": base.__module__,
        }
    text = json.dumps(fields, indent=2, sort_keys=True, default=sorted) + "\n"
    files = {"adapter_config.json": text}
    own = {*map(id, tensors.values())}
    rest = {key: item for key, item in split_state(whole)[0].items() if id(item) not in own}
    return {"weights": _ADAPTER_FILE, "files": files, "tensors": tensors, "base": rest}


def _plan(model: nn.Module, trained: Collection[int]) -> dict[str, Any] | None:
    """For the outermost part of a library's that has all that trains, as a student does."""
    peft = _kind("peft.peft_model", "PeftModel")
    whole = _kind("transformers.modeling_utils", "PreTrainedModel")
    for module in model.modules():
        if not isinstance(module, (peft, whole)) or not {*trained} <= {
            *map(id, module.parameters())
        }:
            continue
        if isinstance(module, peft):
            return _adapter(module, trained)
        if hasattr(module, "peft_config"):
            return {"refusal": "its adapter was not added by get_peft_model"}
        return _whole_model(module)
    return None


def _named_plan(model: nn.Module, trained: dict[str, nn.Parameter]) -> dict[str, Any] | None:
    """The file of weights, each tensor's name in it, and other files' texts. Or a `refusal`."""
    ids = {id(weight) for weight in trained.values()}
    try:
        plan = _plan(model, ids)
    except Exception as error:  # Training must not depend on what only a later export needs.
        return {"refusal": f"the model's library could not describe it: {error!r}"}
    if plan is None or "refusal" in plan:
        return plan
    own: dict[int, list[str]] = {}
    for name, tensor in split_state(model.state_dict(keep_vars=True))[0].items():
        own.setdefault(id(tensor), []).append(name)
    tensors = plan.pop("tensors")
    for name in (name for name, tensor in tensors.items() if id(tensor) not in own):
        return {"refusal": f"the model's library computes {name} when it saves"}
    exported = {*map(id, tensors.values())}
    for name in (name for name, weight in trained.items() if id(weight) not in exported):
        return {"refusal": f"{name} trains, and an adapter would not hold it"}
    return plan | {"names": {name: own[id(tensor)][0] for name, tensor in tensors.items()}}


def _digest(tensor: torch.Tensor) -> str:
    core.note_progress()
    return exact(tensor)


class Export:
    """Make it before any weights are loaded: an adapter is for the base that the script builds."""

    def __init__(self, model: nn.Module, trained: dict[str, nn.Parameter]) -> None:
        self._plan = _named_plan(model, trained) or {}
        self._base: dict[str, torch.Tensor] = self._plan.pop("base", {})
        self._built = {name: _digest(own) for name, own in self._base.items()}
        self._versions = {name: own._version for name, own in self._base.items()}

    def adapter_names(self) -> Collection[str]:
        return [*self._plan["names"].values()] if self._plan.get("weights") == _ADAPTER_FILE else []

    def _changed(self, may_be_written: bool) -> str | None:
        for name, own in self._base.items():
            if may_be_written or own._version != self._versions[name]:
                if _digest(own) != self._built[name]:
                    return name
                self._versions[name] = own._version
        return None

    def add_file(self, files: Files, may_be_written: bool) -> None:
        """A write through `.data`, as a callback may make, shows only in the values."""
        plan = self._plan
        if name := self._changed(may_be_written):
            plan = {"refusal": f"{name} is not as the script builds it, and an adapter lacks it"}
        if plan:
            files.add_text("export.json", json.dumps(plan))
