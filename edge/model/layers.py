"""Small building blocks."""

import torch.nn.functional as F
from torch import Tensor, nn


def create_block(layer: nn.Module, norm: nn.Module, dropout: float = 0) -> nn.Sequential:
    return nn.Sequential(layer, norm, nn.ReLU(inplace=True), nn.Dropout(dropout))


def create_conv(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dropout: float = 0
) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return create_block(layer, nn.BatchNorm2d(outputs), dropout)


def create_downsampling(inputs: int, outputs: int, dropout: float = 0) -> nn.Sequential:
    return create_block(nn.Conv2d(inputs, outputs, 4, 2, 1), nn.BatchNorm2d(outputs), dropout)


def create_upsampling(inputs: int, outputs: int, dropout: float = 0) -> nn.Sequential:
    return create_block(
        nn.ConvTranspose2d(inputs, outputs, 4, 2, 1), nn.BatchNorm2d(outputs), dropout
    )


def create_dense(inputs: int, outputs: int, dropout: float = 0) -> nn.Sequential:
    return create_block(nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), dropout)


def initialize_sparse_logits(logits: nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
    """A heatmap is nearly all zeros. Starting there keeps its sigmoid from saturating."""
    assert logits.bias is not None
    nn.init.constant_(logits.bias, -4)
    return logits


def pool_globally(maps: Tensor) -> Tensor:
    return F.adaptive_avg_pool2d(maps, 1).flatten(1)


def fake_quantize(maps: Tensor) -> Tensor:
    """Round each frame with a random step of up to four INT8 steps. Gradients pass through."""
    values = maps.detach()
    step = values.new_empty(len(maps), 1, 1, 1).uniform_(0.25, 4) * (values.amax() + 1e-3) / 127
    return maps + (values / step).round_().mul_(step).sub_(values)


def resize_maps(maps: Tensor, side: int) -> Tensor:
    return F.interpolate(maps, (side, side), mode="bilinear", align_corners=True)
