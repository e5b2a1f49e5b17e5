"""`paper`: the published dual ResNet-50, and what its variants and baselines share."""

import torch
from torch import Tensor, nn

from edge.geometry.remap import VIEWS
from edge.geometry.skeleton import HEATMAP_JOINTS, JOINTS, NECK
from edge.model import losses
from edge.model.config import NetworkSpec, TrainingConfig
from edge.model.layers import create_conv, create_dense, initialize_sparse_logits, resize_maps
from edge.model.network import Network, Tensors
from edge.model.resnet import Bottleneck, ResNet
from edge.model.segdepth import Embedding, SegDepth, Variant


class Points(nn.Module):
    """Joints relative to Neck, as published, placed in the camera frame by three more outputs."""

    def __init__(self, spec: NetworkSpec, inputs: int) -> None:
        super().__init__()
        self.metres_per_unit = spec.metres_per_unit
        self.joints = nn.Linear(inputs, 3 * len(JOINTS))
        self.neck = nn.Linear(inputs, 3) if spec.has_neck else None

    def forward(self, features: Tensor) -> Tensor:
        joints = self.joints(features).float().reshape(-1, len(JOINTS), 3)
        points = torch.cat([joints, joints[:, :1] * 0], 1)
        if self.neck:
            points = points + self.neck(features).float().reshape(-1, 1, 3)
        return points * self.metres_per_unit

    @torch.no_grad()
    def initialize_to_mean_pose(self, points: Tensor) -> None:
        """With random weights, dropout moves the pose so far that the encoders learn nothing."""
        for layer, mean in (
            (self.joints, points[:NECK] - points[NECK]),
            (self.neck, points[NECK]),
        ):
            if layer:
                layer.weight.zero_()
                layer.bias.copy_(mean.flatten() / self.metres_per_unit)


class PublishedNetwork(Network):
    """A network from the paper, with or without the SegDepth module beside it."""

    default_spec = NetworkSpec("paper", VIEWS["squashed"])
    # Section 4.2.2: ten epochs of batch 20, with Adam's 1e-3 halved every two.
    default_training = TrainingConfig(10, 20, 1e-3, "adam", "halving")
    has_optional_neck = True

    segdepth: SegDepth | None
    points: Points

    def add_segdepth(self, variant: Variant | None) -> int:
        """Return the number of features that it adds."""
        self.segdepth = SegDepth(self.spec, variant) if variant else None
        return self.segdepth.out_channels if self.segdepth else 0

    def append_segdepth(self, features: Tensor, image: Tensor) -> tuple[Tensor, Tensors]:
        if not self.segdepth:
            return features, {}
        segdepth_features, maps = self.segdepth(image)
        return torch.cat([features, segdepth_features], 1), maps

    def compute_losses(self, outputs: Tensors, targets: Tensors) -> Tensors:
        return losses.compute_paper_losses(outputs, targets)

    def initialize_to_mean_pose(self, points: Tensor) -> None:
        self.points.initialize_to_mean_pose(points)
        for block in self.modules():
            if isinstance(block, Bottleneck):  # starting as the identity speeds up training
                nn.init.zeros_(block.bn3.weight)

    def _list_encoders(self) -> list[ResNet]:
        return [module for module in self.modules() if isinstance(module, ResNet)]

    def load_imagenet(self) -> None:
        for encoder in self._list_encoders():
            encoder.load_imagenet()

    def get_early_layers(self) -> list[nn.Module]:
        return [layer for encoder in self._list_encoders() for layer in encoder.get_early_layers()]


class HeatmapModule(nn.Module):
    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.side, channels = spec.view.size[0] // 4, spec.scale_channels(256)
        self.encoder = ResNet(spec.scale_channels)
        self.embedding = Embedding(spec, self.encoder)
        self.decoder = nn.Sequential(
            create_conv(self.embedding.out_channels, channels, dropout=0.5),
            create_conv(channels, channels, dropout=0.1),
            initialize_sparse_logits(nn.Conv2d(channels, len(HEATMAP_JOINTS), 1)),
            nn.Sigmoid(),
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        embedding, joined = self.embedding(*self.encoder(image))
        return embedding, resize_maps(self.decoder(joined), self.side)


class Paper(PublishedNetwork):
    def __init__(self, spec: NetworkSpec, segdepth: Variant | None) -> None:
        super().__init__(spec)
        hidden = spec.scale_channels(1024)
        self.heatmap = HeatmapModule(spec)
        self.gather = create_dense(
            spec.scale_channels(256) + self.add_segdepth(segdepth), hidden, dropout=0.5
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(create_dense(hidden, hidden, 0.5), create_dense(hidden, hidden, 0.5))
            for _ in range(2)
        )
        self.points = Points(spec, hidden)

    def estimate_pose(self, image: Tensor) -> Tensors:
        embedding, heatmaps = self.heatmap(image)
        features, maps = self.append_segdepth(embedding, image)
        return maps | {"points": self.regress_points(features), "heatmaps": heatmaps}

    def regress_points(self, features: Tensor) -> Tensor:
        state = first = self.gather(features)
        for block in self.blocks:
            state = block(state) + first
        return self.points(state)
