"""python -m edge.convert"""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
import tyro

from edge.cli.command import run_command
from edge.cli.options import File, OptionalFile, OptionalName, with_metavar
from edge.cli.terminal import print_status
from edge.common.errors import UserError
from edge.common.files import check_can_write
from edge.geometry.lens import XR_EGOPOSE
from edge.geometry.remap import VIEWS, get_remap_table
from edge.geometry.skeleton import JOINTS, subtract_neck
from edge.imaging.image_file import read_image

if TYPE_CHECKING:
    from edge.model.network import Network

_METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}
# A whole frame is resized by the user's filter on one side and by ours on the other.
_VIEW_TOLERANCE_MM, _FRAME_TOLERANCE_MM = 1.0, 15.0

ChannelValues = Annotated[tuple[float, float, float] | None, with_metavar("C1 C2 C3")]


def main(
    checkpoint: tyro.conf.Positional[File],
    out: OptionalFile = None,
    model: OptionalName = None,
    key: OptionalName = None,
    view: Annotated[Literal["squashed", "fisheye"] | None, with_metavar(None)] = None,
    mean: ChannelValues = None,
    std: ChannelValues = None,
    channels: Annotated[Literal["rgb", "bgr"] | None, with_metavar(None)] = None,
    units: Literal["m", "cm", "mm"] = "m",
    check: Annotated[tuple[Path, Path] | None, with_metavar("IMAGE JOINTS")] = None,
    names: OptionalFile = None,
    overwrite: bool = False,
) -> None:
    """Convert a PyTorch checkpoint to a weights file.

    The view, normalization and channel order default to the network's own. For paper, they are
    those of the authors' code.

    Args:
        checkpoint: A .pth or .safetensors file that holds a state dict.
        out: The weights file. By default the checkpoint's name with .safetensors.
        model: The network that it holds. By default detected from its layer names, or else paper.
        key: Which state dict to use, if it holds several, such as ema.
        view: What it was trained on: the whole xR-EgoPose frame squashed, or our fisheye view.
        mean: Subtracted from pixels of 0 to 1, in the order of --channels.
        std: What they are then divided by.
        channels: The order of its input channels.
        units: The unit of its output.
        check: An image, and a .npy file of the 16×3 joints that your own code gives for it.
        names: A JSON object of our layer or module names and yours.
        overwrite: Replace the weights file if it exists.
    """
    from edge.model import get_default_spec, get_network_class
    from edge.model.checkpoint import read_state_dict
    from edge.model.conversion import convert_layers, identify_network
    from edge.model.layer_matching import group_by_layer
    from edge.model.weights import save_weights

    out = out or checkpoint.with_suffix(".safetensors")
    if out.exists() and out.samefile(checkpoint):
        raise UserError(f"{out} is the checkpoint itself. Give another --out.")
    check_can_write([out], overwrite)
    if std and not min(std) > 0:
        raise UserError(f"--std is {std}; expected values above zero.")
    layers = group_by_layer(read_state_dict(checkpoint, key))
    spec = get_default_spec(model or identify_network(layers))
    spec = replace(
        spec,
        view=VIEWS[view] if view else spec.view,
        channel_order=channels or spec.channel_order,
        mean=tuple(255 * value for value in mean) if mean else spec.mean,
        std=tuple(255 * value for value in std) if std else spec.std,
        metres_per_unit=_METRES_PER_UNIT[units],
    )
    if units != "m" and not get_network_class(spec.architecture).has_optional_neck:
        raise UserError(f"{spec.architecture} always gives metres, so --units has no effect.")
    view_name = next(name for name, lens in VIEWS.items() if lens == spec.view)
    mean_text, std_text = (" ".join(f"{v / 255:.3g}" for v in vs) for vs in (spec.mean, spec.std))
    print_status(
        f"Network: {spec.architecture}, {view_name} view, {spec.channel_order.upper()}, "
        f"mean {mean_text}, std {std_text}, in {units}"
    )
    network, uncertain = convert_layers(spec, layers, _read_names(names) if names else {})
    if check:
        _check_joints(network, *check)
    elif uncertain:
        raise UserError(
            f"{len(uncertain)} layers, such as {uncertain[0]}, were paired only by their order "
            "among layers of the same shape.\n"
            "Confirm the pairing with --check IMAGE JOINTS.npy, or state it with --names."
        )
    save_weights(network, out, f"unknown data ({checkpoint.name})")
    print_status(f"Wrote {out}. Next: python -m edge.build --weights {out}")


def _read_names(path: Path) -> dict[str, str]:
    try:
        return {ours: str(theirs) for ours, theirs in json.loads(path.read_bytes()).items()}
    except (ValueError, AttributeError, RecursionError):
        raise UserError(f'{path} must be JSON such as {{"gather.0": "head.fc1"}}.') from None


def _check_joints(network: "Network", image_path: Path, joints_path: Path) -> None:
    from edge.evaluation.reference import run_reference

    try:
        expected = np.load(joints_path).reshape(len(JOINTS), 3) * network.spec.metres_per_unit
    except (ValueError, EOFError, AttributeError):
        raise UserError(f"{joints_path} must hold 16×3 numbers from numpy.save.") from None
    image, view, tolerance = read_image(image_path), network.spec.view, _VIEW_TOLERANCE_MM
    if image.shape[1::-1] != view.size:
        table = get_remap_table(XR_EGOPOSE.resize(image.shape[1::-1]), view)
        image, tolerance = table.remap(image), _FRAME_TOLERANCE_MM
    joints = subtract_neck(run_reference(network, image[None])["points"][0])
    error = 1000 * np.linalg.norm(joints - expected, axis=1).mean()
    if not error <= tolerance:
        raise UserError(
            f"Our joints are {error:.1f} mm from yours (limit {tolerance:g}). "
            "Check --view, --mean, --std, --channels and --names."
        )
    # A wrong unit cancels in that comparison, but gives a body of the wrong size.
    if not 0.2 < (distance := np.linalg.norm(joints, axis=1).max()) < 3:
        raise UserError(f"The furthest joint is {distance:.3g} m from Neck. Check --units.")
    print_status(f"Checked: our joints are {error:.2f} mm from yours.")


if __name__ == "__main__":
    run_command(main, extra="build")
