"""ResNet's parts, named as in the ImageNet checkpoints that they start from."""

from collections.abc import Callable

import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

BLOCKS = {50: (3, 4, 6), 101: (3, 4, 23)}  # in the first three stages. The last has three.
CHECKPOINTS = {50: "resnet50.tv_in1k", 101: "resnet101.a1_in1k"}


def download_imagenet_weights(name: str) -> dict[str, Tensor]:
    return load_file(hf_hub_download(f"timm/{name}", "model.safetensors"))


def _create_shortcut(inputs: int, outputs: int, stride: int) -> nn.Module:
    if inputs == outputs and stride == 1:
        return nn.Identity()
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = _create_shortcut(inputs, outputs, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = F.relu(self.bn1(self.conv1(x)), inplace=True)
        return F.relu(self.bn2(self.conv2(y)) + self.downsample(x), inplace=True)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, middle: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, middle, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(middle)
        self.conv2 = nn.Conv2d(middle, middle, 3, stride, dilation, dilation, bias=False)
        self.bn2 = nn.BatchNorm2d(middle)
        self.conv3 = nn.Conv2d(middle, 4 * middle, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(4 * middle)
        self.downsample = _create_shortcut(inputs, 4 * middle, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = F.relu(self.bn1(self.conv1(x)), inplace=True)
        y = F.relu(self.bn2(self.conv2(y)), inplace=True)
        return F.relu(self.bn3(self.conv3(y)) + self.downsample(x), inplace=True)


class ResNet(nn.Module):
    """ResNet-50 or -101. Dilated, the last stage keeps an output stride of 16."""

    def __init__(self, channels: Callable[[int], int], depth: int = 50, dilated: bool = True):
        super().__init__()
        self.depth = depth
        inputs = channels(64)
        self.conv1 = nn.Conv2d(3, inputs, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(inputs)
        stages = []
        for middle, stride, dilations in (
            (64, 1, [1] * BLOCKS[depth][0]),
            (128, 2, [1] * BLOCKS[depth][1]),
            (256, 2, [1] * BLOCKS[depth][2]),
            (512, 1, [2, 4, 8]) if dilated else (512, 2, [1] * 3),
        ):
            blocks = nn.Sequential()
            for dilation in dilations:
                blocks.append(Bottleneck(inputs, channels(middle), stride, dilation))
                inputs, stride = 4 * channels(middle), 1
            stages.append(blocks)
        self.layer1, self.layer2, self.layer3, self.layer4 = stages
        self.skip_channels, self.out_channels = 4 * channels(64), inputs

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features of the last stage and of the first."""
        third, skip = self.run_early_stages(image)
        return self.layer4(third), skip

    def run_early_stages(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features of the third stage and of the first."""
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(image)), inplace=True), 3, 2, 1)
        skip = self.layer1(x)
        return self.layer3(self.layer2(skip)), skip

    def load_imagenet(self) -> None:
        weights = download_imagenet_weights(CHECKPOINTS[self.depth])
        self.load_state_dict({name: weights[name] for name in self.state_dict()})

    def get_early_layers(self) -> list[nn.Module]:
        return [self.conv1, self.bn1, self.layer1, self.layer2, self.layer3]
