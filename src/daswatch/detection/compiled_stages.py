"""The default network's stages on a CPU, each of which writes its rows straight into the next one's ring."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from daswatch.detection import network_kernel
from daswatch.detection.simd import LANES
from daswatch.models.layers import Convolution, Rhythm
from daswatch.models.network import Stage

THREAD_MULTIPLICATIONS = 4_000_000  # a thread that had fewer to do would take longer to wake


class Ring:
    """The rows that a sliding window has not finished with. Row `n` lies in `buffer[n % len(buffer)]`.

    `buffer[slot, cell, feature]` has `pitch` features, of which the first `features` count.
    """

    STATE = ("rows",)

    def __init__(self, span: int, stride: int, cells: int, features: int, pitch: int) -> None:
        self.span = span
        self.stride = stride
        self.features = features
        self.buffer = np.empty((0, cells, pitch), np.float32)
        self.first = self.stop = 0

    @property
    def rows(self) -> np.ndarray:
        """A copy, oldest first."""
        return self.buffer[self._slots(self.first, self.stop), :, : self.features]

    @rows.setter
    def rows(self, rows: np.ndarray) -> None:
        self.first = self.stop = 0
        if len(rows):
            self.add(rows)

    def add(self, rows: np.ndarray) -> None:
        slots = self.claim(len(rows))
        self.buffer[slots, :, : self.features] = rows

    def claim(self, count: int) -> np.ndarray:
        """The slots of so many more rows, which the caller fills."""
        if (needed := self.stop - self.first + count) > len(self.buffer):
            kept = self.rows
            shape = (max(needed, self.span - 1 + count), *self.buffer.shape[1:])
            # PyTorch aligns its memory to cache lines. A vector may be read from the last feature.
            self.buffer = torch.zeros(math.prod(shape) + LANES).numpy()[:-LANES].reshape(shape)
            self.rows = kept
        self.stop += count
        return self._slots(self.stop - count, self.stop)

    def take_windows(self) -> np.ndarray:
        """The slots of each window that is now whole, as [window, row]."""
        starts = np.arange(self.first, self.stop - self.span + 1, self.stride)
        self.first += len(starts) * self.stride
        return (starts[:, None] + np.arange(self.span)) % len(self.buffer)

    def _slots(self, first: int, stop: int) -> np.ndarray:
        return np.arange(first, stop) % max(len(self.buffer), 1)


@dataclass(frozen=True, eq=False)
class CompiledStage:
    """A kernel for one thread, the same for several, and the `parameters` that both take.

    For each cell, they read a window's `window_rows`, and in each of those the flat elements `row_taps` further on.
    """

    kernel: Callable[..., None]
    kernel_in_parts: Callable[..., None]
    parameters: tuple[Any, ...]
    window_rows: slice
    row_taps: np.ndarray
    multiplications: int  # for one cell of one row

    def run(self, source: Ring, target: Ring) -> bool:
        """False if no window was whole."""
        windows = source.take_windows()[:, self.window_rows]
        if not len(windows):
            return False
        taps = (windows[:, :, None] * source.buffer[0].size + self.row_taps).reshape(len(windows), -1)
        slots = target.claim(len(windows))
        cells = target.buffer.shape[1]
        arguments = (source.buffer, taps, target.buffer, slots, *self.parameters)
        parts = self.multiplications * len(windows) * cells // THREAD_MULTIPLICATIONS
        if parts < 2 or (parts := min(parts, numba.get_num_threads())) < 2:
            self.kernel(*arguments, 0, cells)
        else:
            self.kernel_in_parts(*arguments, np.arange(parts + 1) * cells // parts)
        return True


class CompiledStages:
    """As `TorchStages`, for rows of `cells` and `features`, with the weights as they are now."""

    def __init__(self, stages: Sequence[Stage], cells: int, features: int) -> None:
        self.stages = []
        self.carries = []
        pitch = features
        for stage in stages:
            self.carries.append(Ring(stage.span, stage.stride, cells, features, pitch))
            if isinstance(stage, Rhythm):
                self.stages.append(_of_rhythm(stage))
                features = stage.width
            else:
                assert isinstance(stage, Convolution)
                self.stages.append(_of_convolution(stage, pitch))
                features = len(stage.weight)
                cells -= (stage.weight.shape[3] - 1) * stage.dilation[1]
            pitch = _whole_vectors(features)
        self.logits = Ring(1, 1, cells, features, pitch)

    def add(self, rows: Tensor) -> None:
        self.carries[0].add(rows.numpy())

    def run(self) -> Tensor | None:
        for stage, source, target in zip(self.stages, self.carries, [*self.carries[1:], self.logits], strict=True):
            if not stage.run(source, target):
                return None
        logits = self.logits.rows
        self.logits.first = self.logits.stop
        return torch.from_numpy(logits)


def _of_convolution(stage: Convolution, pitch: int) -> CompiledStage:
    _, inputs, _, cells = stage.weight.shape
    weights = _packed(stage.weight.permute(0, 2, 3, 1).flatten(1), stage.bias)
    return CompiledStage(
        kernel=network_kernel.convolve,
        kernel_in_parts=network_kernel.convolve_in_parts,
        parameters=(weights, network_kernel.NO_FLOOR if stage.linear else network_kernel.RELU),
        window_rows=slice(None, None, stage.dilation[0]),
        row_taps=(np.arange(cells)[:, None] * stage.dilation[1] * pitch + np.arange(inputs)).ravel(),
        multiplications=weights.size,
    )


def _of_rhythm(stage: Rhythm) -> CompiledStage:
    """Bins of no weight are added to fill the last vector."""
    spec = stage.spec
    spare = _whole_vectors(spec.bins) - spec.bins
    waves = torch.stack([stage.cosines, stage.sines])[..., 0].transpose(2, 3).flatten(2)  # [part, bin, sample]
    waves = functional.pad(waves, (0, 0, 0, spare)).flatten(0, 1)
    contrast = functional.pad(stage.contrast, (0, spare))
    mixing = functional.pad(stage.weight.unflatten(1, (spec.envelopes, spec.bins)), (0, spare)).flatten(1)
    return CompiledStage(
        kernel=network_kernel.read_rhythm,
        kernel_in_parts=network_kernel.read_rhythm_in_parts,
        parameters=(_packed(waves), _packed(contrast), _packed(mixing, stage.bias), spec.samples),
        window_rows=slice(None),
        row_taps=np.arange(spec.samples),
        multiplications=spec.envelopes * (waves.numel() + contrast.numel()) + mixing.numel(),
    )


def _packed(weight: Tensor, bias: Tensor | None = None) -> np.ndarray:
    """The kernels' weights, from `weight[output, input]`. Outputs of 0 are added to fill the last vector."""
    outputs, inputs = weight.shape
    padded = torch.zeros(_whole_vectors(outputs), inputs + 1)
    padded[:outputs, :inputs] = weight
    if bias is not None:
        padded[:outputs, inputs] = bias
    return padded.unflatten(0, (-1, LANES)).transpose(1, 2).contiguous().numpy()


def _whole_vectors(count: int) -> int:
    return math.ceil(count / LANES) * LANES
