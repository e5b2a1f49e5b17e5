"""The paper's encoder and its SegDepth module, which any network can draw features from."""

from typing import Literal

import torch
from torch import Tensor, nn

from edge.model.config import NetworkSpec
from edge.model.layers import (
    create_conv,
    create_downsampling,
    create_upsampling,
    pool_globally,
    resize_maps,
)
from edge.model.network import Tensors
from edge.model.resnet import ResNet

# What is segmented beside depth: nothing, the body, three regions, or those by a second decoder.
Variant = Literal["depth", "body", "regions", "dual"]


class Embedding(nn.Module):
    """An encoder's embedding, and the same joined to its first stage for a decoder."""

    def __init__(self, spec: NetworkSpec, encoder: ResNet) -> None:
        super().__init__()
        self.side = spec.view.size[0] // 8
        self.embed = nn.Conv2d(encoder.out_channels, spec.scale_channels(256), 3)
        self.skip = nn.Sequential(
            create_conv(encoder.skip_channels, spec.scale_channels(48), 1), nn.MaxPool2d(3, 2, 1)
        )
        self.out_channels = spec.scale_channels(256) + spec.scale_channels(48)

    def forward(self, deep: Tensor, skip: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.embed(deep)
        return pool_globally(embedding), torch.cat(
            [resize_maps(embedding, self.side), self.skip(skip)], 1
        )


class Decoder(nn.Module):
    def __init__(self, spec: NetworkSpec, encoder: ResNet) -> None:
        super().__init__()
        c = spec.scale_channels
        self.embedding = Embedding(spec, encoder)
        self.grow = nn.Sequential(
            create_upsampling(self.embedding.out_channels, c(128), dropout=0.5),
            create_upsampling(c(128), c(32), dropout=0.1),
        )

    def forward(self, deep: Tensor, skip: Tensor) -> tuple[Tensor, Tensor]:
        embedding, joined = self.embedding(deep, skip)
        return embedding, self.grow(joined)


class SegDepth(nn.Module):
    def __init__(self, spec: NetworkSpec, variant: Variant) -> None:
        super().__init__()
        c = spec.scale_channels
        self.encoder = ResNet(c)
        self.decoder = Decoder(spec, self.encoder)
        self.second_decoder = Decoder(spec, self.encoder) if variant == "dual" else None
        self.depth = nn.ConvTranspose2d(c(32), 1, 4, 2, 1)
        classes = 2 if variant == "body" else 3
        self.regions = None if variant == "depth" else nn.ConvTranspose2d(c(32), classes, 4, 2, 1)
        self.depth_features = nn.Sequential(
            create_downsampling(1, c(32), 0.2),
            create_downsampling(c(32), c(64), 0.2),
            create_downsampling(c(64), c(128), 0.2),
        )
        self.out_channels = c(256) * (2 if variant == "dual" else 1) + c(128)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensors]:
        """Return features for a pose head, and the depth and segmentation maps."""
        encoded = self.encoder(image)
        embedding, decoded = self.decoder(*encoded)
        maps = {"depth": self.depth(decoded).sigmoid()}
        features = [embedding, pool_globally(self.depth_features(maps["depth"]))]
        if self.second_decoder:
            embedding, decoded = self.second_decoder(*encoded)
            features.append(embedding)
        if self.regions:
            maps["regions"] = self.regions(decoded)
        return torch.cat(features, 1), maps
