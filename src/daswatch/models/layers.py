"""The layers of the default network. Each maps [batch, feature, row, cell] to fewer rows and cells, with no padding.

Output rows line up with the newest input.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

RHYTHM_GAIN = 4.0  # a beat of 4 dB, which a faint walker has, comes out near 1
PEAK_RATIO = 1.3  # over the mean of a periodogram, which most bins of noise stay under
LEAST_POWER = 1e-4  # of a cadence, which keeps the gradient of its root finite
TAPER = 0.25  # the share of the rhythm window that fades in, and out, so that a passing lorry's swell does not leak


@dataclass(frozen=True)
class LayerSpec:
    """A convolution; pairs are (time, distance). One that keeps its width and pace adds its input back.

    The first `relayed` input features are handed on untouched, once for each row of the stride. So they keep their
    full pace through the strided layers, for a `RhythmSpec` to read.
    """

    width: int
    kernel: tuple[int, int]
    stride: int = 1
    dilation: tuple[int, int] = (1, 1)
    relayed: int = 0


@dataclass(frozen=True)
class RhythmSpec:
    """A periodogram of the relayed features, which are `envelopes` that each have `samples` values in a row.

    It spans `rows` rows, and its frequencies are 1 to `bins` cycles in that span.
    """

    envelopes: int
    samples: int
    rows: int
    bins: int


@dataclass(eq=False)
class Convolution:
    """A layer with its weights as they are now, which a stream need not work out again for every block."""

    span: int
    stride: int
    dilation: tuple[int, int]
    linear: bool
    weight: Tensor
    bias: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        y = functional.conv2d(x, self.weight, self.bias, (self.stride, 1), 0, self.dilation)
        return y if self.linear else y.relu_()


class Layer(nn.Module):
    """One convolution, and a ReLU unless it is `linear`."""

    fixed: Tensor

    def __init__(self, inputs: int, spec: LayerSpec, linear: bool = False) -> None:
        super().__init__()
        self.spec = spec
        self.linear = linear
        self.width = spec.width
        self.stride = spec.stride
        self.unit = 1.0  # inputs count in this unit; dividing the weights is cheaper than dividing them
        self.span = (spec.kernel[0] - 1) * spec.dilation[0] + 1
        self.margin = (spec.kernel[1] - 1) * spec.dilation[1] // 2
        self.copies = spec.relayed * spec.stride
        residual = inputs == spec.width and spec.stride == 1 and not linear
        fan_in = inputs * spec.kernel[0] * spec.kernel[1]
        gain = 0.5 if residual or linear else 1.4
        # A matrix, as Muon needs, whose rows are already in channels-last order.
        self.weight = nn.Parameter(torch.randn(spec.width - self.copies, fan_in) * gain / fan_in**0.5)
        self.bias = nn.Parameter(torch.zeros(spec.width - self.copies))
        # Adding the input back, and relaying it, are fixed taps of the same convolution, which cost nothing to run.
        fixed = torch.zeros(spec.width, *spec.kernel, inputs)
        middle = spec.kernel[1] // 2
        if residual:
            fixed[:, -1, middle] = torch.eye(inputs)
        for copy in range(self.copies):
            feature, row = divmod(copy, spec.stride)
            fixed[copy, row - spec.stride, middle, feature] = 1
        self.register_buffer("fixed", fixed, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.stage()(x)

    def stage(self) -> Convolution:
        learnt = functional.pad(self.weight, (0, 0, self.copies, 0)).view_as(self.fixed)
        weight = self.fixed.add(learnt, alpha=1 / self.unit).permute(0, 3, 1, 2)
        bias = functional.pad(self.bias, (self.copies, 0))
        return Convolution(self.span, self.stride, self.spec.dilation, self.linear, weight, bias)


class Rhythm(nn.Module):
    """Swaps the relayed features for what it learns from the strength of each cadence in the last few seconds.

    Summing steps in phase finds a walker whom no single step betrays, and a flat periodogram tells a steady motor
    from a roar. Plain convolutions learn both poorly.
    """

    cosines: Tensor
    sines: Tensor
    stride = 1
    margin = 0

    def __init__(self, inputs: int, spec: RhythmSpec) -> None:
        super().__init__()
        self.spec = spec
        self.relayed = spec.envelopes * spec.samples
        self.width = inputs - self.relayed
        self.span = spec.rows
        # All envelopes share `contrast`. It starts as each bin's height over the rest, but for two plain means.
        contrast = torch.eye(spec.bins) - PEAK_RATIO / spec.bins
        contrast[0] = 1 / spec.bins
        contrast[1] = (torch.arange(spec.bins) < 2) / 2
        self.contrast = nn.Parameter(contrast)
        peaks = spec.envelopes * spec.bins
        self.weight = nn.Parameter(torch.randn(self.width, peaks) / peaks**0.5)
        self.bias = nn.Parameter(torch.zeros(self.width))
        self.register_buffer("cosines", _waves(spec, torch.cos), persistent=False)
        self.register_buffer("sines", _waves(spec, torch.sin), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        # With features last, as they lie in memory, every step and its gradient reads them in order.
        envelopes, others = x.permute(0, 2, 3, 1).split([self.relayed, self.width], dim=3)
        batch, rows, cells, _ = envelopes.shape
        # Each envelope of each cell is taken as a cell of its own, with a row's samples as its features.
        envelopes = envelopes.reshape(batch, rows, -1, self.spec.samples).permute(0, 3, 1, 2)
        real = functional.conv2d(envelopes, self.cosines).permute(0, 2, 3, 1)
        imaginary = functional.conv2d(envelopes, self.sines).permute(0, 2, 3, 1)
        strengths = (real * real).addcmul_(imaginary, imaginary).add_(LEAST_POWER).sqrt_()
        peaks = functional.linear(strengths, self.contrast).relu_()
        mixed = functional.linear(peaks.view(batch, -1, cells, self.weight.shape[1]), self.weight, self.bias)
        return (mixed + others[:, self.span - 1 :]).relu_().permute(0, 3, 1, 2)

    def stage(self) -> Rhythm:
        return self


def _waves(spec: RhythmSpec, wave: Callable[[Tensor], Tensor]) -> Tensor:
    """Tapered waves with no mean, as the weights of a convolution: [bin, sample, row, 1]."""
    length = spec.rows * spec.samples
    along = (torch.arange(length) + 0.5) / length
    taper = torch.sin(math.pi / 2 * (torch.minimum(along, 1 - along) / TAPER).clamp(max=1)) ** 2
    taper /= taper.sum()
    waves = wave(2 * math.pi * torch.arange(1, spec.bins + 1)[:, None] * along)
    waves = 2 * RHYTHM_GAIN * taper * (waves - (taper * waves).sum(dim=1, keepdim=True))
    return waves.view(spec.bins, spec.rows, 1, spec.samples).permute(0, 3, 1, 2)
