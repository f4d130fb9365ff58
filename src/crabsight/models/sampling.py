"""Reading feature maps between their pixels, in a form that exports to ONNX as GridSample."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def pixel_grid(height: int, width: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """Row numbers as (height, 1) and column numbers as (width,)."""
    rows, columns = (torch.arange(side, dtype=like.dtype, device=like.device) for side in (height, width))
    return rows[:, None], columns


def sample(maps: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """(batch, channels, h, w) maps at the pixel positions (batch, rows, columns): bilinear, and zero outside."""
    height, width = int(maps.shape[2]), int(maps.shape[3])
    grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], -1)
    return F.grid_sample(maps.to(grid.dtype), grid, align_corners=False)


class DeformableConv(nn.Conv2d):
    """A modulated deformable 3x3 convolution (Zhu et al., 2019) that starts out equal to `plain`.

    It samples the input once for each tap and applies the kernel as a 1x1. The native operator does not export by
    tracing, and is many times slower in OpenVINO.
    """

    def __init__(self, plain: nn.Conv2d) -> None:
        super().__init__(plain.in_channels, plain.out_channels, 3, plain.stride[0], 1, groups=plain.groups, bias=False)
        self.weight = nn.Parameter(2 * plain.weight.detach())  # makes up for masks that start at a half
        self.predictor = nn.Conv2d(plain.in_channels, 27, 3, plain.stride[0], 1)  # (dy, dx) of 9 taps, then 9 masks
        for parameter in self.predictor.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        predicted = self.predictor(x).to(self.weight.dtype)
        height, width = int(predicted.shape[2]), int(predicted.shape[3])
        rows, columns = pixel_grid(height, width, predicted)
        tap_rows, tap_columns = (axis.reshape(9, 1, 1) - 1 for axis in torch.broadcast_tensors(*pixel_grid(3, 3, rows)))
        at_y = self.stride[0] * rows + tap_rows + predicted[:, 0:18:2]
        at_x = self.stride[0] * columns + tap_columns + predicted[:, 1:18:2]
        taps = sample(x, at_x.flatten(1, 2), at_y.flatten(1, 2)) * predicted[:, 18:].sigmoid().flatten(1, 2)[:, None]
        taps = taps.reshape(-1, 9 * self.in_channels, height, width)  # channel x 9 + tap, as the kernel is flattened
        return F.conv2d(taps, self.weight.reshape(self.out_channels, -1, 1, 1), groups=self.groups)
