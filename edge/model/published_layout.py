"""The layer names in checkpoints from the code that the paper's authors published."""

from collections.abc import Collection

import torch

from edge.model.network import Tensors

_BLOCKS = {
    f"blocks.{block}.{layer}.{part}": f"Regressor.bilinear_layer_pose.{block}.{4 * layer + part}"
    for block in range(2)
    for layer in range(2)
    for part in range(2)
}


def _name_decoder(ours: str, theirs: str, stack: str, their_stack: str) -> dict[str, str]:
    """A decoder is a skip convolution, and two blocks that they keep in one flat Sequential."""
    return {
        f"{ours}.embedding.skip.0.0": f"{theirs}.conv1",
        f"{ours}.embedding.skip.0.1": f"{theirs}.bn1",
        **{
            f"{ours}.{stack}.{layer}.{part}": f"{theirs}.{their_stack}.{4 * layer + part}"
            for layer in range(2)
            for part in range(2)
        },
    }


# Their name for each of our layers, or for a module that holds several
_PAPER = {
    "heatmap.encoder": "heatmap_backbone",
    "heatmap.embedding.embed": "with_out_wasp_h",
    **_name_decoder("heatmap", "heatmap_decoder", "decoder", "last_conv"),
    "heatmap.decoder.2": "heatmap_decoder.last_conv.8",
    "segdepth.encoder": "depthmap_backbone",
    "segdepth.decoder.embedding.embed": "with_out_wasp_d",
    **_name_decoder("segdepth.decoder", "depthmap_decoder", "grow", "last_deconv"),
    "segdepth.depth": "deconv_depth.0",
    "segdepth.regions": "deconv_sil",
    **{f"segdepth.depth_features.{index}": f"Regressor.conv_block{index}" for index in range(3)},
    "gather.0": "Regressor.fc1",
    "gather.1": "Regressor.bn1",
    **_BLOCKS,
    "points.joints": "Regressor.decjoint",
}
PUBLISHED_NAMES = {
    "paper": _PAPER,
    "paper-dual": _PAPER
    | {"segdepth.second_decoder.embedding.embed": "with_out_wasp_s"}
    | _name_decoder("segdepth.second_decoder", "seg_decoder", "grow", "last_deconv"),
}


def identify_published_network(layer_names: Collection[str]) -> str | None:
    """Return the network that a checkpoint with the authors' names holds, or None for any other."""
    if not {"with_out_wasp_h", "with_out_wasp_d", "Regressor.fc1"} <= set(layer_names):
        return None
    return "paper-dual" if "with_out_wasp_s" in layer_names else "paper"


def reorder_dual_features(regressor_input: Tensors) -> Tensors:
    """They concatenate the segmentation embedding second, and we concatenate it last."""
    heatmap, segmentation, depth = regressor_input["weight"].tensor_split([256, 512], dim=1)
    return regressor_input | {"weight": torch.cat([heatmap, depth, segmentation], dim=1)}
