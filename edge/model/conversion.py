"""Creates one of our networks from the state dict of a user's checkpoint."""

import logging
from dataclasses import replace

import torch

from edge import model
from edge.common.errors import UserError
from edge.model.config import NetworkSpec
from edge.model.layer_matching import (
    Layers,
    expand_names,
    find_prefix,
    group_by_layer,
    match_layers,
)
from edge.model.network import Network
from edge.model.published_layout import (
    PUBLISHED_NAMES,
    identify_published_network,
    reorder_dual_features,
)

logger = logging.getLogger(__name__)


def identify_network(layers: Layers) -> str:
    """Recognize the authors' layer names and our own. Anything else is taken to be `paper`."""
    if name := identify_published_network(layers):
        return name
    matches = {}
    for name in model.NAMES:
        with torch.device("meta"):
            ours = group_by_layer(
                model.create(replace(model.get_default_spec(name), has_neck=False)).state_dict()
            )
        prefix = find_prefix(ours, layers)
        if prefix is not None and all(
            _has_same_shapes(ours[key], layers[prefix + key]) for key in ours
        ):
            matches[name] = len(ours)
    return max(matches, key=matches.__getitem__, default="paper")


def convert_layers(
    spec: NetworkSpec, theirs: Layers, given_names: dict[str, str]
) -> tuple[Network, list[str]]:
    """Return the loaded network, and those of its layers whose pairing is uncertain."""
    if model.get_network_class(spec.architecture).has_optional_neck:
        has_neck = "points.neck" in given_names or any(n.endswith("points.neck") for n in theirs)
        spec = replace(spec, has_neck=has_neck)
    network = model.create(spec).eval()
    ours = group_by_layer(network.state_dict())
    if published := identify_published_network(theirs):
        if published != spec.architecture:
            raise UserError(
                f"The checkpoint holds {published}, not {spec.architecture}. Omit `model`."
            )
        given_names = PUBLISHED_NAMES[published] | given_names
        if published == "paper-dual":
            theirs = theirs | {"Regressor.fc1": reorder_dual_features(theirs["Regressor.fc1"])}
    match = match_layers(ours, theirs, expand_names(given_names, ours, theirs))
    network.load_state_dict(_collect_tensors(ours, theirs, match.names))
    logger.info(f"Matched all {len(match.names)} layers.")
    if unused := [name for name in theirs if name not in match.names.values()]:
        logger.info(f"Not used by {spec.architecture}: {', '.join(unused)}")
    return network, match.uncertain


def _has_same_shapes(ours: dict[str, torch.Tensor], theirs: dict[str, torch.Tensor]) -> bool:
    return all(
        theirs[name].shape == tensor.shape for name, tensor in ours.items() if name in theirs
    )


def _collect_tensors(
    ours: Layers, theirs: Layers, names: dict[str, str]
) -> dict[str, torch.Tensor]:
    """Return a complete state dict, so that no tensor keeps its random value."""
    state = {}
    for layer, tensors in ours.items():
        source = theirs[names[layer]]
        if "bias" in source and "bias" not in tensors:
            raise UserError(
                f"{names[layer]} has a bias, but {layer} has none. The networks differ."
            )
        for name, tensor in tensors.items():
            value = source.get(name, tensor if name == "num_batches_tracked" else None)
            if value is None or value.shape != tensor.shape:
                raise UserError(
                    f"{names[layer]}.{name} is missing, or does not fit {layer}.{name}."
                )
            if not value.isfinite().all():
                raise UserError(
                    f"{names[layer]}.{name} has NaN or infinite values, so training diverged. "
                    "Convert an earlier checkpoint."
                )
            state[f"{layer}.{name}"] = value
    return state
