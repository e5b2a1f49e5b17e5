"""The paper's two baselines (section 4.2.3), each with or without the SegDepth module."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edge.geometry.skeleton import HEATMAP_JOINTS
from edge.model.config import NetworkSpec
from edge.model.layers import (
    create_dense,
    create_downsampling,
    create_upsampling,
    initialize_sparse_logits,
    pool_globally,
    resize_maps,
)
from edge.model.network import Tensors
from edge.model.paper import Points, PublishedNetwork
from edge.model.resnet import Bottleneck, ResNet
from edge.model.segdepth import Variant

_MAPS = len(HEATMAP_JOINTS)
_CODE = 20


class HeatmapStream(nn.Module):
    """ResNet-101, then transposed convolutions up to heatmaps."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        channels = spec.scale_channels(256)
        self.encoder = ResNet(spec.scale_channels, depth=101, dilated=False)
        self.decoder = nn.Sequential(
            create_upsampling(self.encoder.out_channels, channels),
            initialize_sparse_logits(nn.ConvTranspose2d(channels, _MAPS, 4, 2, 1)),
            nn.Sigmoid(),
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features, _ = self.encoder(image)
        return self.decoder(features), features


class XrEgoPose(PublishedNetwork):
    """Encodes the heatmaps as 20 numbers, from which it reconstructs them and the pose."""

    def __init__(self, spec: NetworkSpec, segdepth: Variant | None) -> None:
        super().__init__(spec)
        c, cells = spec.scale_channels, max(spec.view.size[0] * 6 // 256, 1)
        self.side, self.shape = 8 * cells, (c(512), cells, cells)
        flat = c(512) * cells**2
        self.stream = HeatmapStream(spec)
        self.squeeze = nn.Sequential(
            create_downsampling(_MAPS, c(64)),
            create_downsampling(c(64), c(128)),
            create_downsampling(c(128), c(512)),
        )
        self.encode = nn.Sequential(
            create_dense(flat, c(2048)), create_dense(c(2048), c(512)), nn.Linear(c(512), _CODE)
        )
        self.decode = nn.Sequential(
            create_dense(_CODE, c(512)), create_dense(c(512), c(2048)), create_dense(c(2048), flat)
        )
        self.rebuild = nn.Sequential(
            create_upsampling(c(512), c(128)),
            create_upsampling(c(128), c(64)),
            nn.ConvTranspose2d(c(64), _MAPS, 4, 2, 1),
        )
        self.pose = nn.Sequential(
            create_dense(_CODE + self.add_segdepth(segdepth), 32), create_dense(32, 32)
        )
        self.points = Points(spec, 32)

    def estimate_pose(self, image: Tensor) -> Tensors:
        heatmaps = resize_maps(self.stream(image)[0], self.side)
        code = self.encode(self.squeeze(heatmaps).flatten(1))
        rebuilt = self.rebuild(self.decode(code).reshape(-1, *self.shape))
        features, maps = self.append_segdepth(code, image)
        points = self.points(self.pose(features))
        return maps | {"points": points, "heatmaps": heatmaps, "rebuilt": rebuilt}


class Mo2Cap2(PublishedNetwork):
    """Processes the whole image and its centre, then lifts (u, v, distance) to 3D."""

    grid: Tensor

    def __init__(self, spec: NetworkSpec, segdepth: Variant | None) -> None:
        super().__init__(spec)
        c, self.size = spec.scale_channels, spec.view.size[0]
        self.whole, self.zoomed = HeatmapStream(spec), HeatmapStream(spec)
        self.distance_blocks = nn.Sequential(
            Bottleneck(2 * self.whole.encoder.out_channels, c(256)), Bottleneck(4 * c(256), c(256))
        )
        self.distances = nn.Linear(4 * c(256), _MAPS)
        self.points = Points(spec, 3 * _MAPS + self.add_segdepth(segdepth))
        steps = torch.linspace(-1, 1, self.size // 4)
        self.register_buffer("grid", torch.cartesian_prod(steps, steps), persistent=False)

    def estimate_pose(self, image: Tensor) -> Tensors:
        start, end, side = self.size // 4, self.size * 3 // 4, self.size // 4
        wide, wide_features = self.whole(image)
        near, near_features = self.zoomed(resize_maps(image[:, :, start:end, start:end], self.size))
        # The zoomed stream's heatmaps cover the middle half. Outside it, only `wide` counts.
        wide, margin = resize_maps(wide, side), side // 4
        difference = near - wide[:, :, margin:-margin, margin:-margin]
        heatmaps = wide + F.pad(difference / 2, (margin,) * 4)

        keypoints_2d = (20 * heatmaps.float().flatten(2)).softmax(-1) @ self.grid
        both = torch.cat([wide_features, near_features], 1)
        distances = self.distances(pool_globally(self.distance_blocks(both)))
        features, maps = self.append_segdepth(distances, image)
        points = self.points(torch.cat([keypoints_2d.flatten(1), features], 1))
        return maps | {"points": points, "heatmaps": heatmaps}
