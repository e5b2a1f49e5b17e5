"""The paper's network as a user might have written it: other names, other order, unused layers."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn import BatchNorm2d, Conv2d, ConvTranspose2d, ReLU, Sequential


class Unit(nn.Module):
    def __init__(self, cin, mid, stride, rate):
        super().__init__()
        self.shortcut = None
        if cin != 4 * mid or stride > 1:
            self.shortcut = Sequential(
                Conv2d(cin, 4 * mid, 1, stride, bias=False), BatchNorm2d(4 * mid)
            )
        self.c1 = Conv2d(cin, mid, 1, bias=False)
        self.c2 = Conv2d(mid, mid, 3, stride, rate, rate, bias=False)
        self.c3 = Conv2d(mid, 4 * mid, 1, bias=False)
        self.n1, self.n2, self.n3 = BatchNorm2d(mid), BatchNorm2d(mid), BatchNorm2d(4 * mid)

    def forward(self, x):
        y = self.n3(self.c3(self.n2(self.c2(self.n1(self.c1(x)).relu())).relu()))
        return (y + (self.shortcut(x) if self.shortcut else x)).relu()


class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.entry = Sequential(Conv2d(3, 64, 7, 2, 3, bias=False), BatchNorm2d(64), ReLU())
        plan = [(64, 1, 1)] * 3 + [(128, 2, 1)] + [(128, 1, 1)] * 3 + [(256, 2, 1)]
        plan += [(256, 1, 1)] * 5 + [(512, 1, 2), (512, 1, 4), (512, 1, 8)]
        widths = [64] + [4 * mid for mid, _, _ in plan]
        self.units = Sequential(*(Unit(cin, *row) for cin, row in zip(widths, plan, strict=False)))
        self.classifier = nn.Linear(2048, 1000)
        self.neck = Conv2d(2048, 256, 3)
        self.low = Sequential(Conv2d(256, 48, 1, bias=False), BatchNorm2d(48), ReLU())

    def forward(self, x):
        low = self.units[:3](F.max_pool2d(self.entry(x), 3, 2, 1))
        code = self.neck(self.units[3:](low))
        large = F.interpolate(code, 32, mode="bilinear", align_corners=True)
        return code.mean((2, 3)), torch.cat([large, F.max_pool2d(self.low(low), 3, 2, 1)], 1)


def create_stack(kind, widths, *shape, norm=BatchNorm2d, **options):
    pairs = zip(widths, widths[1:], strict=False)  # noqa: RUF007
    return Sequential(
        *(m for a, b in pairs for m in (kind(a, b, *shape, **options), norm(b), ReLU()))
    )


class ForeignNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.tower_a = Tower()
        self.up = create_stack(ConvTranspose2d, (304, 128, 32), 4, 2, 1)
        self.labels, self.z = ConvTranspose2d(32, 3, 4, 2, 1), ConvTranspose2d(32, 1, 4, 2, 1)
        self.tower_b = Tower()
        self.heatmaps = create_stack(Conv2d, (304, 256, 256), 3, 1, 1, bias=False).append(
            Conv2d(256, 15, 1)
        )
        self.z_code = create_stack(Conv2d, (1, 32, 64, 128), 4, 2, 1)
        self.fc = create_stack(nn.Linear, (640, 1024, 1024, 1024, 1024, 1024), norm=nn.BatchNorm1d)
        self.out = nn.Linear(1024, 48)

    def forward(self, x):
        (a, joined), (b, _) = self.tower_a(x), self.tower_b(x)
        z = self.z_code(self.z(self.up(joined)).sigmoid()).mean((2, 3))
        first = self.fc[:3](torch.cat([b, a, z], 1))
        return self.out(self.fc[9:](self.fc[3:9](first) + first) + first)
