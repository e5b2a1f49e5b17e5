"""Pairs the layers of a user's checkpoint with those of one of our networks."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass

from edge.common.errors import UserError
from edge.model.network import Tensors

Layers = dict[str, Tensors]  # each layer's tensors, by names such as "weight"


@dataclass(frozen=True)
class LayerMatch:
    names: dict[str, str]  # the checkpoint's name for each of our layers
    uncertain: list[str]  # our layers that were paired by their order among layers of one shape


@dataclass
class _Unit:
    """A convolution or linear layer, and the batch norm that follows it."""

    layer: str
    shape: tuple[int, ...]
    norm: str | None = None


def group_by_layer(state: Tensors) -> Layers:
    layers: Layers = defaultdict(dict)
    for key, tensor in state.items():
        layer, _, name = key.rpartition(".")
        layers[layer][name] = tensor
    return dict(layers)


def expand_names(names: dict[str, str], ours: Layers, theirs: Layers) -> dict[str, str]:
    """Replace each pair of modules with the pairs of the layers in them. Later pairs override."""
    expanded: dict[str, str] = {}
    for our_name, their_name in names.items():
        pairs = {
            layer: their_name + layer.removeprefix(our_name)
            for layer in ours
            if f"{layer}.".startswith(f"{our_name}.")
        }
        if not pairs:
            raise UserError(f"`names` has {our_name}, which is not a layer of the network.")
        if missing := [name for name in pairs.values() if name not in theirs]:
            raise UserError(f"The checkpoint has no layer {missing[0]}, which {our_name} needs.")
        expanded |= pairs
    return expanded


def find_prefix(ours: Layers, theirs: Layers) -> str | None:
    """Return the prefix under which the checkpoint has every one of our layer names, if any."""
    first = next(iter(ours))
    prefixes = (name.removesuffix(first) for name in theirs if name.endswith(first))
    return next((p for p in prefixes if all(p + name in theirs for name in ours)), None)


def match_layers(ours: Layers, theirs: Layers, given: dict[str, str]) -> LayerMatch:
    """Pair layers as `given`, or by our own names, or else by shape, branch and order."""
    if (prefix := find_prefix(ours, theirs)) is not None:
        return LayerMatch({name: prefix + name for name in ours} | given, [])
    our_units, their_units = _list_units(ours), _list_units(theirs)
    names, uncertain, problems = dict(given), [], []
    their_norms = {unit.layer: unit.norm for unit in their_units}
    for unit in our_units:
        if unit.norm and (norm := their_norms.get(given.get(unit.layer, ""))):
            names.setdefault(unit.norm, norm)
    expected = [unit for unit in our_units if unit.layer not in given]
    available = [unit for unit in their_units if unit.layer not in given.values()]
    for shape in dict.fromkeys(unit.shape for unit in expected):
        targets, sources = (
            [u for u in units if u.shape == shape] for units in (expected, available)
        )
        if len(sources) > 1:
            uncertain += [unit.layer for unit in targets]
        if len(sources) > len(targets):  # a layer that never ran has counted no batches
            sources = [
                u for u in sources if not u.norm or theirs[u.norm].get("num_batches_tracked") != 0
            ]
        if len(sources) != len(targets):
            found = ", ".join(unit.layer for unit in sources) or "none"
            problems.append(f"{', '.join(u.layer for u in targets)} {list(shape)}: it has {found}")
            continue
        for target, source in zip(
            targets, _sort_by_branch(sources, targets, their_units), strict=True
        ):
            names[target.layer] = source.layer
            if target.norm and source.norm:
                names.setdefault(target.norm, source.norm)
    if problems := problems or [f"{name}: it has none" for name in ours if name not in names]:
        advice = "Check `model`, or pair them yourself with `names`"
        raise UserError(f"These layers have no single match. {advice}:\n  " + "\n  ".join(problems))
    return LayerMatch(names, uncertain)


def _list_units(layers: Layers) -> list[_Unit]:
    units: list[_Unit] = []
    for name, tensors in layers.items():
        if "running_mean" in tensors:
            channel_count = len(tensors["running_mean"])
            unpaired = [u for u in units[-8:] if not u.norm and channel_count in u.shape[:2]]
            # bn2 belongs to conv2 even where the norms are all declared after the convolutions.
            same_number = [u for u in unpaired if _strip_type(u.layer) == _strip_type(name)]
            if unpaired:
                (same_number or unpaired)[-1].norm = name
        elif "weight" in tensors and tensors["weight"].ndim > 1:
            units.append(_Unit(name, tuple(tensors["weight"].shape)))
    return units


def _strip_type(name: str) -> str:
    """Turn both layer1.conv2 and layer1.bn2 into layer1.2."""
    return re.sub(r"[A-Za-z_]+(?=\d*$)", "", name)


def _sort_by_branch(sources: list[_Unit], targets: list[_Unit], units: list[_Unit]) -> list[_Unit]:
    """Put the heatmap branch first, as ours is. Each branch has layers that the other lacks."""
    heatmap = [unit for unit in units if unit.shape[0] == 15]
    segdepth = [unit for unit in units if unit.shape[2:] == (4, 4)]
    heatmap_count = sum(target.layer.startswith("heatmap.") for target in targets)
    sources = _move_shortcuts_last(sources)
    if not heatmap or not segdepth or not 0 < heatmap_count < len(targets):
        return sources
    if units.index(segdepth[0]) < units.index(heatmap[0]):
        sources = sources[-heatmap_count:] + sources[:-heatmap_count]

    def get_branch(unit: _Unit) -> int:
        """Return -1 for heatmap, 1 for SegDepth, or 0 if the name does not tell."""
        shared = [_count_shared_parents(unit.layer, b[0].layer) for b in (segdepth, heatmap)]
        named = [bool(re.search(word, unit.layer, re.I)) for word in ("seg|depth", "heat|hm")]
        return named[0] - named[1] or (shared[0] > shared[1]) - (shared[0] < shared[1])

    ordered = sorted(sources, key=get_branch)
    is_separated = get_branch(ordered[heatmap_count - 1]) < get_branch(ordered[heatmap_count])
    return ordered if is_separated else sources


def _count_shared_parents(first: str, second: str) -> int:
    return len(os.path.commonprefix([first.split("."), second.split(".")]))  # noqa: RUF071


def _move_shortcuts_last(units: list[_Unit]) -> list[_Unit]:
    """In ResNet's first block the shortcut has the last convolution's shape, and may precede it."""
    units = list(units)
    for index in range(len(units) - 1):
        block, *remainder = re.split("downsample|shortcut", units[index].layer)
        if remainder and block and units[index + 1].layer.startswith(block):
            units[index], units[index + 1] = units[index + 1], units[index]
    return units
