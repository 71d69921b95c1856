"""The feature stream on a GPU. The clock and the order of the steps are the CPU's own; only the arrays move.

Attributes named in `ON_DEVICE` are tensors here, and are saved as arrays, so either kind of detector reads a state.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import triton
from torch import Tensor

from daswatch.errors import UsageError
from daswatch.features import triton_kernels as kernels
from daswatch.features.energy import BandEnergies
from daswatch.features.grid import FeatureSpec, Rows
from daswatch.features.health import HealthMonitor
from daswatch.features.level_kernel import CEILING, TICK_ROWS
from daswatch.features.levels import CATCH_UP_RATIO, NEIGHBOUR_SHARE, WARM_UP_ROWS, Levels
from daswatch.features.stream import FeatureStream
from daswatch.types import Block, Layout

TILE = 256
PIECE_BYTES = 256 * 2**20  # of samples in one copy; the next is copied while this one is scored


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Without waiting. PyTorch keeps the pinned buffers that it hands out until their copies are done."""
    with warnings.catch_warnings(action="ignore"):  # that it is read-only
        tensor = torch.from_numpy(array)
    if device.type == "cpu":
        return tensor.clone()
    return (tensor if tensor.is_pinned() else torch.empty_like(tensor, pin_memory=True).copy_(tensor)).to(
        device, non_blocking=True
    )


def _move(holder: Any, device: torch.device) -> None:
    holder.device = device
    for name in holder.ON_DEVICE:
        setattr(holder, name, torch.from_numpy(getattr(holder, name)).to(device))


class GpuHealth(HealthMonitor):
    ON_DEVICE = ("faults", "masked", "saturated", "extremes", "hits")

    def _probe(self, probes: Any) -> None:
        sides = torch.stack([probes.double(), -probes.double()]).nan_to_num(-math.inf, math.inf, -math.inf)
        best = torch.maximum(self.extremes, sides.amax(dim=1))
        self.hits = self.hits * (best == self.extremes) + (sides == best[:, None]).sum(dim=1, dtype=torch.int32)
        self.extremes = best

    def _blank(self, values: Any, fault: int, mask: Any) -> None:
        mask = torch.as_tensor(mask, device=values.device)
        values.masked_fill_(mask, math.nan)
        self.faults[fault] += len(values) * mask


class GpuEnergies(BandEnergies):
    """Copies and filters on a CUDA stream of its own, one piece ahead of whoever takes its rows."""

    ON_DEVICE = ("offset", "rise", "delays", "settling", "poles", "gains")
    health: GpuHealth

    def __init__(self, spec: FeatureSpec, layout: Layout, device: torch.device) -> None:
        if spec.order > kernels.MOST_SECTIONS:
            raise UsageError(f"--device cuda takes filters up to order {kernels.MOST_SECTIONS}, not {spec.order}")
        super().__init__(spec, layout)
        self.device = device
        self.health = GpuHealth(layout)
        self.most_rows = int(np.clip(PIECE_BYTES // (0.1 * layout.rate_hz * layout.channels), 1, 200))
        self.stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        _move(self, device)
        _move(self.health, device)

    def push(self, block: Block) -> Iterator[Rows]:
        if self.stream is None:
            yield from super().push(block)
            return
        main = torch.cuda.current_stream(self.device)
        pieces = super().push(block)
        ahead = None
        self.stream.wait_stream(main)
        # A tensor that the main stream made must not be handed out again while this one still reads it.
        for holder in (self, self.health):
            for name in holder.ON_DEVICE:
                getattr(holder, name).record_stream(self.stream)
        while True:
            with torch.cuda.stream(self.stream):
                rows = next(pieces, None)
            done = self.stream.record_event()
            if ahead:
                main.wait_event(ahead[1])
                ahead[0].values.record_stream(main)
                yield ahead[0]
            if rows is None:
                self.stream.synchronize()  # the caller may reuse its buffer
                return
            ahead = rows, done

    def _filter(self, samples: np.ndarray, bounds: np.ndarray, exact: Any) -> tuple[Any, Any]:
        raw, edges, scale = (upload(one, self.device) for one in (samples, bounds, np.array([self.scale or 1], exact)))
        self.offset = self.offset.to(scale.dtype)
        factors = self.bank.factors
        tiers = [slice(*ends) for ends in pairwise([0, *np.flatnonzero(np.diff(factors)) + 1, len(factors)])]
        # The lowest rate judges the channels. The others go first, on copies of what it will change.
        upper = [
            self._launch(
                raw, edges, scale, tier, self.offset.clone(), self.settling.clone(), self.health.faults.clone()
            )
            for tier in tiers[1:]
        ]
        energy = self._launch(raw, edges, scale, tiers[0], self.offset, self.settling, self.health.faults)
        if upper:
            energy = torch.cat([energy, *upper], dim=1).masked_fill_(energy[:, :1].isnan(), math.nan)
        return energy, torch.stack([raw[first] for first in bounds[:-1].tolist()])

    def _launch(
        self, raw: Tensor, edges: Tensor, scale: Tensor, tier: slice, offset: Tensor, settling: Tensor, faults: Tensor
    ) -> Tensor:
        """Energies, [row, band, channel], of the bands in `tier`, which share one decimation factor."""
        bands, sections, _ = self.poles[tier].shape
        channels = self.layout.channels
        energy = torch.empty((len(edges) - 1, bands, channels), device=self.device)
        with np.errstate(all="ignore"):  # Triton's interpreter is NumPy
            kernels.band_energies[(triton.cdiv(channels, TILE),)](
                raw,
                edges,
                scale,
                self.poles[tier],
                self.gains[tier],
                offset,
                self.rise[tier.stop - 1],
                self.delays[tier],
                settling,
                faults,
                energy,
                len(energy),
                channels,
                int(self.bank.factors[tier.start]),
                sections,
                bands,
                triton.next_power_of_2(bands),
                TILE,
            )
        return energy


class GpuLevels(Levels):
    ON_DEVICE = ("background", "tick", "quietest", "standing", "members")

    def __init__(self, spec: FeatureSpec, layout: Layout, device: torch.device) -> None:
        super().__init__(spec, layout)
        self.widest = int(np.ptp(self.members, axis=1).max())
        self.members = self.members.astype(np.int32)
        self.device = device
        _move(self, device)

    def background_of(self, channels: slice) -> np.ndarray:
        return self.background[:, channels].cpu().numpy()

    def _first_background(self, waiting: list[Rows]) -> None:
        held = torch.cat([torch.as_tensor(rows.values, device=self.device) for rows in waiting])[:WARM_UP_ROWS]
        if len(held) >= TICK_ROWS:
            ticks = held[len(held) % TICK_ROWS :].unflatten(0, (-1, TICK_ROWS)).mean(dim=1).sort(dim=0).values
            self.background = ticks.gather(0, ticks.isfinite().sum(dim=0, keepdim=True) // 3)[0]

    def _planes(self, energy: Rows) -> Any:
        ratios = torch.as_tensor(energy.values, device=self.device)
        rows, bands, channels = energy.values.shape
        cells = len(self.members)
        state = (self.background, self.tick, self.quietest)
        planes = ratios.new_empty((rows, cells, self.band_planes + 1))
        with np.errstate(all="ignore"):
            kernels.divide_by_background[(triton.cdiv(bands * channels, 4 * TILE),)](
                ratios, *state, energy.first % TICK_ROWS, rows, bands * channels, 4 * TILE
            )
            kernels.pool[(triton.cdiv(cells, TILE), rows)](
                ratios,
                self.members,
                self.standing,
                planes,
                channels,
                cells,
                float(self.floor),
                bands,
                self.band_planes,
                self.widest,
                TILE,
            )
        return planes

    def _catch_up(self) -> None:
        self.background = self.background.maximum((self.quietest / CATCH_UP_RATIO).nan_to_num(0, 0))
        self.quietest.fill_(math.inf)

    def _update_standing(self) -> None:
        known = self.background[0] > 0
        terms = torch.cat([self.background.log().where(known, 0).double(), known[None]])
        sums = torch.nn.functional.pad(terms.cumsum(dim=1), (1, 0))[:, self.members.long()].diff()[:, :, 0]
        if not len(cells := sums[-1].nonzero()[:, 0]):
            return
        own = (sums[:-1, cells] / sums[-1, cells]).float()
        reach = min(self.reach, len(cells) | 1)
        mirrored = torch.cat([own[:, : reach // 2].flip(1), own, own[:, len(cells) - reach // 2 :].flip(1)], dim=1)
        around = mirrored.unfold(1, reach, 1).kthvalue(int(reach * NEIGHBOUR_SHARE) + 1).values
        self.standing[cells] = (own - around).exp().mean(dim=0).clamp(1, float(CEILING))


class GpuFeatureStream(FeatureStream):
    """Its rows hold tensors."""

    def __init__(self, spec: FeatureSpec, layout: Layout, device: torch.device) -> None:
        self.energies = GpuEnergies(spec, layout, device)
        self.levels = GpuLevels(spec, layout, device)
