"""`headset`: SegDepth in about one GMAC, shaped for INT8.

Both encoders start from one stem. The joint module reads each joint's direction from its heatmap,
and regresses distances from the features and the predicted depth under that heatmap. Decoders use
nearest-neighbour resizing and sums, which quantize exactly; transposed convolutions do not.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edge.geometry.remap import VIEWS
from edge.geometry.skeleton import POINTS
from edge.model import losses
from edge.model.config import NetworkSpec, TrainingConfig
from edge.model.layers import create_conv, create_dense, fake_quantize, pool_globally
from edge.model.network import Network, Tensors
from edge.model.resnet import BasicBlock, download_imagenet_weights

STRIDE = 8  # view pixels to one heatmap cell


class Merge(nn.Module):
    """Adds coarse features, doubled in size, to finer ones."""

    def __init__(self, coarse: int, fine: int, outputs: int) -> None:
        super().__init__()
        self.coarse = create_conv(coarse, outputs, 1)
        self.fine = nn.Sequential(nn.Conv2d(fine, outputs, 1, bias=False), nn.BatchNorm2d(outputs))
        self.mix = create_conv(outputs, outputs)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        doubled = F.interpolate(self.coarse(coarse), scale_factor=2.0, mode="nearest")
        return self.mix(F.relu(self.fine(fine) + doubled))


class HeatmapBranch(nn.Module):
    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        c = spec.scale_channels
        self.layer2 = nn.Sequential(BasicBlock(c(64), c(128), 2), BasicBlock(c(128), c(128)))
        self.layer3 = nn.Sequential(BasicBlock(c(128), c(256), 2), BasicBlock(c(256), c(256)))
        self.context = nn.Sequential(
            create_conv(c(256), c(160), stride=2), BasicBlock(c(160), c(160))
        )
        self.merge16 = Merge(c(160), c(256), c(128))
        self.merge8 = Merge(c(128), c(128), c(64))
        self.heatmaps = nn.Conv2d(c(64), len(POINTS), 1)

    def forward(self, stem: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine = self.layer2(stem)
        middle = self.layer3(fine)
        context = self.context(middle)
        features = self.merge8(self.merge16(context, middle), fine)
        return self.heatmaps(features), features, pool_globally(context)


class SegDepthBranch(nn.Module):
    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        c = spec.scale_channels
        self.encoder = nn.Sequential(
            create_conv(c(64), c(32), stride=2),
            create_conv(c(32), c(64), stride=2),
            BasicBlock(c(64), c(64)),
        )
        self.decoder = Merge(c(64), c(64), c(32))
        self.depth = nn.Conv2d(c(32), 1, 1)
        self.regions = nn.Conv2d(c(32), 3, 1)

    def forward(self, stem: Tensor, limbs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        embedding = self.encoder(stem)
        features = self.decoder(embedding, limbs)
        return self.depth(features).sigmoid(), self.regions(features), pool_globally(embedding)


class JointModule(nn.Module):
    rays: Tensor

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        c, count = spec.scale_channels, len(POINTS)
        cells = spec.view.resize((spec.view.size[0] // STRIDE, spec.view.size[1] // STRIDE))
        rays = torch.tensor(cells.unproject(cells.get_pixel_grid()), dtype=torch.float32)
        self.register_buffer("rays", rays.permute(2, 0, 1)[None].contiguous(), persistent=False)
        self.describe = nn.Conv2d(c(64), c(24), 1)
        hidden = c(256)
        self.gather = create_dense(count * (c(24) + 4) + c(160) + c(64), hidden)
        self.blocks = nn.ModuleList(
            nn.Sequential(create_dense(hidden, hidden), nn.Linear(hidden, hidden)) for _ in range(2)
        )
        self.place = nn.Linear(hidden, count * 4)
        self.judge = nn.Linear(hidden, count + 1)
        nn.init.zeros_(self.place.weight)

    def forward(
        self, heatmaps: Tensor, features: Tensor, depth: Tensor, global_features: Tensor
    ) -> Tensors:
        attention = heatmaps.float().flatten(2).softmax(-1)

        def sample_at_joints(maps: Tensor) -> Tensor:
            return attention @ maps.float().flatten(2).transpose(1, 2)

        grid = self.rays
        if self.training:  # progressive resizing uses smaller views
            grid = F.interpolate(grid, heatmaps.size(2), mode="bilinear")
        rays = sample_at_joints(grid)
        joint_features = [
            4 * rays,
            8 * sample_at_joints(depth),
            sample_at_joints(self.describe(features)),
        ]
        state = self.gather(
            torch.cat([torch.cat(joint_features, 2).flatten(1), global_features], 1)
        )
        for block in self.blocks:
            state = state + block(state)

        regression = self.place(state).float().reshape(-1, len(POINTS), 4) / 4
        distance, offset = 0.7 + regression[..., :1], regression[..., 1:] / 2
        scores = self.judge(state).float().sigmoid()
        return {
            "points": rays * distance + offset,
            "confidence": scores[:, 1:],
            "presence": scores[:, :1],
            "rays": rays,
        }


class Headset(Network):
    default_spec = NetworkSpec(
        "headset", VIEWS["fisheye"], channel_order="bgr", mean=(128.0,) * 3, std=(64.0,) * 3
    )
    default_training = TrainingConfig(
        10,
        48,
        1.5e-3,
        "muon",
        "decay",
        augment=True,
        freeze_early_layers=True,
        progressive_resizing=True,
    )
    stores_half_precision = True

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        channels = spec.scale_channels(64)
        self.stem = nn.Sequential(
            create_conv(3, channels, 7, stride=2),
            nn.MaxPool2d(3, 2, 1),
            BasicBlock(channels, channels),
        )
        self.heatmap = HeatmapBranch(spec)
        self.segdepth = SegDepthBranch(spec)
        self.joints = JointModule(spec)

    def estimate_pose(self, image: Tensor) -> Tensors:
        first, pool, block = self.stem
        pooled = pool(first(image))
        # Without this, the network relies on differences here that are below INT8's resolution.
        stem = block(fake_quantize(pooled) if self.training else pooled)
        heatmaps, features, pose_embedding = self.heatmap(stem)
        depth, regions, depth_embedding = self.segdepth(stem, features)
        global_features = torch.cat([pose_embedding, depth_embedding], 1)
        pose: Tensors = self.joints(heatmaps, features, depth, global_features)
        return pose | {"heatmaps": heatmaps, "depth": depth, "regions": regions}

    def compute_losses(self, outputs: Tensors, targets: Tensors) -> Tensors:
        return losses.compute_headset_losses(outputs, targets)

    def load_imagenet(self) -> None:
        weights = download_imagenet_weights("resnet18.tv_in1k")
        # Rewrite the first layer from ImageNet's RGB statistics to our BGR ones.
        mean = 255 * torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
        kernel = weights["conv1.weight"] / (255 * torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))
        weights["bn1.running_mean"] -= (kernel * (self.spec.mean[0] - mean)).sum((1, 2, 3))
        weights["conv1.weight"] = kernel.flip(1) * self.spec.std[0]
        for path, source in (
            ("stem.0.0", "conv1"),
            ("stem.0.1", "bn1"),
            ("stem.2", "layer1.0"),
            ("heatmap.layer2", "layer2"),
            ("heatmap.layer3", "layer3"),
        ):
            layer = self.get_submodule(path)
            layer.load_state_dict({key: weights[f"{source}.{key}"] for key in layer.state_dict()})

    def get_early_layers(self) -> list[nn.Module]:
        return [self.stem]
