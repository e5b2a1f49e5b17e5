"""Reads a state dict from a PyTorch checkpoint, without running any code that the file names."""

import logging
import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from edge.common.errors import UserError
from edge.model.network import Tensors

logger = logging.getLogger(__name__)

_MAX_DEPTH = 4  # of nested dictionaries
_SAVE_ADVICE = "In your own code, save torch.save(model.state_dict(), path)."
_LOAD_ERRORS = (
    pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, LookupError, TypeError,
    ValueError, AttributeError,
)  # fmt: skip


class _Placeholder:
    """Stands in for any class or function that a checkpoint names, and discards its data."""

    def __init__(self, *arguments: object) -> None: ...
    def __setstate__(self, state: object) -> None: ...


class _MappingPlaceholder:
    """Stands in for a dict subclass. PyTorch's restricted unpickler fills only its own types."""

    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()


def read_state_dict(path: Path, key: str | None = None) -> Tensors:
    """Return the state dict under `key`; by default the largest that is not a moving average."""
    candidates = dict(_find_state_dicts(_load_checkpoint(path)))
    if not candidates:
        raise UserError(f"{path} holds no state dict. {_SAVE_ADVICE}")
    names = ", ".join(name or "(top level)" for name in candidates)
    if key is not None and key not in candidates:
        raise UserError(f"{path} has no state dict under `key` {key}. It has: {names}.")
    if key is None:
        key = max(candidates, key=lambda name: (len(candidates[name]), "ema" not in name.lower()))
        if len(candidates) > 1:
            logger.warning(
                f"{path} holds {len(candidates)} sets of weights: {names}. "
                f"Using {key or 'the top level'}; `key` chooses another."
            )
    return candidates[key]


def _load_checkpoint(path: Path) -> Any:
    if not path.is_file():
        raise UserError(f"{path} is not a file. Check the path.")
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        unknown = []
        if zipfile.is_zipfile(path):
            unknown = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        # Each placeholder needs its own type, because PyTorch keeps one name for each.
        placeholders: list[Any] = [
            (
                type(
                    "Placeholder",
                    (_MappingPlaceholder if "dict" in name.lower() else _Placeholder,),
                    {},
                ),
                name,
            )
            for name in unknown
        ]
        with torch.serialization.safe_globals(placeholders):
            return torch.load(path, "cpu", weights_only=True)
    except _LOAD_ERRORS:
        raise UserError(
            f"{path} is damaged, or holds code as well as tensors. {_SAVE_ADVICE}"
        ) from None


def _find_state_dicts(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, Tensors]]:
    if not isinstance(value, dict) or len(keys) > _MAX_DEPTH:
        return
    tensors = {
        re.sub(r"(^|(?<=\.))(module|_orig_mod)\.", "", str(name)): tensor
        for name, tensor in value.items()
        if isinstance(tensor, Tensor)
    }
    if any(name.endswith("weight") for name in tensors):
        for prefix, state in _split_copies(tensors).items():
            yield ".".join(filter(None, (*keys, prefix))), state
    for name, child in value.items():
        yield from _find_state_dicts(child, (*keys, str(name)))


def _split_copies(state: Tensors) -> dict[str, Tensors]:
    """Separate a wrapper module's children, such as `model` and `ema`, if each is the network."""
    groups: dict[str, Tensors] = {}
    for name, tensor in state.items():
        prefix, _, remainder = name.partition(".")
        groups.setdefault(prefix, {})[remainder] = tensor
    copies = {prefix: group for prefix, group in groups.items() if len(group) > 2}
    key_sets = {frozenset(group) for group in copies.values()}
    return copies if len(copies) > 1 and len(key_sets) == 1 else {"": state}
