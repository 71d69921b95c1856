"""From blocks of samples to rows of band energy, whatever way the samples were cut."""

from __future__ import annotations

import math
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import numba
import numpy as np

from daswatch.features.energy_kernel import SETTLE_ROWS, band_energies, strip_width, transpose
from daswatch.features.filters import FilterBank
from daswatch.features.grid import ROW_S, ROW_US, FeatureSpec, Rows
from daswatch.features.health import HealthMonitor
from daswatch.types import EPOCH, Block, Layout, slip_samples

MAX_VALUES = 4_000_000  # energies made at a time, so that memory does not grow with a block's length
MAX_DRIFT_US = 5_000
MAX_JOINED = 1_000_000  # samples; a larger block is not copied to join it to a row that has begun
MIN_TRANSPOSED = 2_000_000


class BandEnergies:
    """Gives rows of [band, channel], NaN where a channel is masked or its filters are settling."""

    STATE = (
        "anchor_us",
        "due_us",
        "received",
        "row",
        "used",
        "held",
        "scale",
        "offset",
        "rise",
        "delays",
        "settling",
        "health",
    )

    def __init__(self, spec: FeatureSpec, layout: Layout) -> None:
        self.layout = layout
        self.bank = FilterBank.design(spec, layout.rate_hz)
        self.poles: Any
        self.poles, self.gains = self.bank.kernel_form()
        self.most_rows = max(1, MAX_VALUES // (len(self.poles) * layout.channels))
        self.health = HealthMonitor(layout)
        self.anchor_us = 0  # when sample 0 of the present unbroken run was taken
        self.due_us: int | None = None  # when the next block should start
        self.received = 0  # samples since the anchor
        self.used = 0  # how many of those are in finished rows
        self.row = 0  # the next row to finish
        self.row_samples = layout.rate_hz * ROW_S
        self.room = np.empty((0, layout.channels))
        self.held = self.room[:0]  # the samples of that row so far, at the start of `room`
        self.scale = 0.0
        self.offset: Any = np.zeros(layout.channels)
        self.rise: Any = np.zeros((self.bank.bands, layout.channels), np.float32)
        self.delays: Any = np.zeros((*self.poles.shape, layout.channels), np.float32)
        self.settling: Any = np.zeros(layout.channels, np.int32)

    def push(self, block: Block) -> Iterator[Rows]:
        """The rows that `block` finishes. Samples that were already seen are skipped."""
        samples = self._follow(block)
        if len(self.held) and len(samples) > self.row_samples and samples.size < MAX_JOINED:
            samples = np.concatenate([self.held, samples])  # a copy costs less than a pass for one row
            self.held = self.held[:0]
        while len(samples):
            bounds = self._bounds(min(self.most_rows, int(len(samples) / self.row_samples) + 2))
            if len(self.held):
                wanted = max(0, bounds[1] - len(self.held))
                if len(samples) < wanted:
                    break
                self._hold(samples[:wanted])
                samples = samples[wanted:]
                whole = self.held
                self.held = whole[:0]
                yield self._energies(whole, np.array([0, len(whole) - len(whole) % self.bank.factor]), block)
                continue
            bounds = bounds[bounds <= len(samples)]
            if len(bounds) < 2:
                break
            yield self._energies(samples[: bounds[-1]], bounds, block)
            samples = samples[bounds[-1] :]
        if len(samples):
            self._hold(samples)

    def _hold(self, samples: np.ndarray) -> None:
        """Copy them after those that are held, since the caller may reuse its buffer. Each is copied only once."""
        count = len(self.held) + len(samples)
        dtype = np.result_type(self.held, samples) if len(self.held) else samples.dtype
        if self.held.base is not self.room or count > len(self.room) or dtype != self.room.dtype:
            self.room = np.empty((count + math.ceil(self.row_samples) + self.bank.factor, self.layout.channels), dtype)
            self.room[: len(self.held)] = self.held
        self.room[len(self.held) : count] = samples
        self.held = self.room[:count]

    def _follow(self, block: Block) -> np.ndarray:
        """Place `block` on the clock, and return its new samples."""
        rate_hz = self.layout.rate_hz
        samples = block.samples
        start_us = (block.start - EPOCH) // timedelta(microseconds=1)
        slip = 1 if self.due_us is None else slip_samples((start_us - self.due_us) / 1e6, rate_hz)
        if slip < 0:
            samples = samples[-slip:]
            start_us = start_us - round(slip / rate_hz * 1e6)
        if not len(samples):
            return samples
        if slip > 0 and (self.due_us is None or start_us - self.due_us > MAX_DRIFT_US):
            self.anchor_us = start_us
            self.row = start_us // ROW_US
            self.received = 0
            self.used = 0
            self.held = self.held[:0]
            self.settling[:] = SETTLE_ROWS
        # Samples set the pace, but timestamps win once the two have drifted apart.
        drift_us = start_us - self.anchor_us - round(self.received / rate_hz * 1e6)
        if abs(drift_us) > MAX_DRIFT_US:
            self.anchor_us += int(math.copysign(MAX_DRIFT_US, drift_us))
        self.received += len(samples)
        self.due_us = start_us + round(len(samples) / block.rate_hz * 1e6)
        return samples

    def _bounds(self, rows: int) -> np.ndarray:
        """Where the next rows begin and end, in samples after those used. Each holds whole decimation groups."""
        factor = self.bank.factor
        ends_us = (self.row + 1 + np.arange(rows)) * ROW_US - self.anchor_us
        ends = np.ceil(ends_us * (self.layout.rate_hz / factor / 1e6) - 1e-3).astype(np.int64) * factor - self.used
        return np.concatenate([[0], np.maximum(ends, factor * (1 + np.arange(rows)))])

    def _energies(self, samples: np.ndarray, bounds: np.ndarray, block: Block) -> Rows:
        samples = for_kernel(samples)
        self.scale = self.scale or _unit_scale(samples)
        energy, probes = self._filter(samples, bounds, np.result_type(samples.dtype, np.float32).type)
        rows = Rows(self.row, energy)
        self.health.screen(rows, probes, block.bad_channels)
        self.used = self.used + int(bounds[-1])
        self.row = rows.stop
        return rows

    def _filter(self, samples: np.ndarray, bounds: np.ndarray, exact: Any) -> tuple[Any, Any]:
        """The rows' energies, and the first sample of each. Offsets are taken off in the type `exact`."""
        self.offset = self.offset.astype(exact, copy=False)
        energy = np.empty((len(bounds) - 1, len(self.poles), self.layout.channels), np.float32)
        width = strip_width(self.layout.channels, numba.get_num_threads())
        band_energies(
            samples,
            bounds,
            self.bank.factors,
            exact(self.scale or 1),
            self.poles,
            self.gains,
            self.offset,
            self.rise,
            self.delays,
            self.settling,
            self.health.faults,
            energy,
            width,
        )
        return energy, samples[bounds[:-1]]


def for_kernel(samples: np.ndarray) -> np.ndarray:
    """Native, contiguous and read-only, so that there is one compiled kernel for each number type."""
    dtype = samples.dtype.newbyteorder("=")
    if dtype.kind == "f" and dtype.itemsize != 8:
        dtype = np.dtype(np.float32)
    if samples.size > MIN_TRANSPOSED and samples.dtype == dtype and samples.strides[0] < abs(samples.strides[1]):
        traces = samples.T
        samples = np.empty(samples.shape, dtype)
        transpose(traces, samples)
    view = np.require(samples, dtype, ["C", "A"]).view()
    view.flags.writeable = False
    return view


def _unit_scale(samples: np.ndarray) -> float:
    """A power of two that brings the samples near 1, so that no unit overflows float32. 0 if nothing varies."""
    if samples.dtype.kind != "f":
        return 1.0
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.abs(np.diff(samples[:: max(1, len(samples) // 8)], axis=0))
    steps = steps[np.isfinite(steps) & (steps > 0)]
    return 2.0 ** -round(math.log2(np.median(steps))) if steps.size else 0.0
