"""The networks, by name."""

from dataclasses import replace
from typing import Any

from edge.common.errors import UserError
from edge.model.baselines import Mo2Cap2, XrEgoPose
from edge.model.config import NetworkSpec
from edge.model.headset import Headset
from edge.model.network import Network
from edge.model.paper import Paper

DEFAULT_NAME = "headset"
# Each network's class, and the constructor arguments that follow the spec
_NETWORKS: dict[str, tuple[type[Network], tuple[Any, ...]]] = {
    DEFAULT_NAME: (Headset, ()),
    "paper": (Paper, ("regions",)),
    "paper-heatmap": (Paper, (None,)),
    "paper-depth": (Paper, ("depth",)),
    "paper-body": (Paper, ("body",)),
    "paper-dual": (Paper, ("dual",)),
    "xregopose": (XrEgoPose, (None,)),
    "xregopose-depth": (XrEgoPose, ("depth",)),
    "xregopose-segdepth": (XrEgoPose, ("regions",)),
    "mo2cap2": (Mo2Cap2, (None,)),
    "mo2cap2-depth": (Mo2Cap2, ("depth",)),
    "mo2cap2-segdepth": (Mo2Cap2, ("regions",)),
}
NAMES = tuple(_NETWORKS)


def get_network_class(name: str) -> type[Network]:
    if name not in _NETWORKS:
        raise UserError(f"No network is named {name!r}. Use one of {', '.join(NAMES)}.")
    return _NETWORKS[name][0]


def get_default_spec(name: str, width: float = 1.0, size: int | None = None) -> NetworkSpec:
    """`width` scales the channels and `size` is the view's side, for cheaper experiments."""
    spec = replace(get_network_class(name).default_spec, architecture=name, width=width)
    return replace(spec, view=spec.view.resize((size, size))) if size else spec


def create(network: str | NetworkSpec) -> Network:
    """Create a network with random weights."""
    spec = get_default_spec(network) if isinstance(network, str) else network
    return get_network_class(spec.architecture)(spec, *_NETWORKS[spec.architecture][1])
