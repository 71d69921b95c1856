"""Running the network over a stream of levels, each row passing through each layer once."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from daswatch.detection.compiled_stages import CompiledStages, Ring
from daswatch.detection.peaks import PEAK_M, PEAK_SHARE
from daswatch.detection.torch_stages import Carry, TorchStages
from daswatch.features.grid import ROW_S, Rows
from daswatch.features.level_kernel import MISSING_DB
from daswatch.models.dense import DenseSSLAE
from daswatch.models.devices import in_full_precision
from daswatch.models.model import Model

MAX_VALUES = 300_000  # rows times cells in one pass
MAX_GPU_VALUES = 20_000_000
CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class Scores:
    """`values[step, place, output]` from 0 to 1, at the POSIX times `times_s[step]`.

    With `positions_m[place]`, they are only those around candidates.
    """

    times_s: np.ndarray
    values: np.ndarray
    positions_m: np.ndarray | None = None


class Scorer:
    """Scores the whole fibre from its first moment to its last; what lies outside is marked as missing."""

    STATE = ("row", "spoken_row", "carries", "absent")

    def __init__(
        self, model: Model, first_cell: int, cells: int, device: torch.device = CPU, sparse: bool = False
    ) -> None:
        """If `sparse`, it gives only the places that a tracker would look at."""
        self.network = model.network if device == CPU else copy.deepcopy(model.network).to(device)
        self.cells = cells
        self.bands = model.features.band_planes
        self.device = device
        floors = [PEAK_SHARE * model.threat_thresholds.score, PEAK_SHARE * model.harmless_thresholds.score]
        if model.strikes:
            floors.append(model.strikes.score)
        self.floor = min(floors) if sparse else 0.0
        self.reach = round(PEAK_M / (self.network.step[1] * model.features.cell_m)) + 2
        window_rows, window_cells = self.network.window
        step_rows, step_cells = self.network.step
        self.margins = (window_cells // 2, (window_cells - 1) // 2)
        middle = 0.5 * (window_cells % 2)
        self.positions_m = (first_cell + middle + np.arange(0, cells, step_cells)) * model.features.cell_m
        self.stages: CompiledStages | TorchStages
        with torch.no_grad():
            if isinstance(self.network, DenseSSLAE) and device == CPU:
                self.stages = CompiledStages(self.network.stages(), cells + sum(self.margins), self.bands + 1)
            else:
                self.stages = TorchStages(self.network.stages(), device)
        self.carries: Sequence[Carry | Ring] = self.stages.carries
        self.absent = Carry(window_rows, step_rows, device)
        self.row: int | None = None  # the next row due
        self.spoken_row = 0  # the row that the next score speaks of

    def push(self, levels: Rows) -> Iterator[Scores]:
        network = self.network
        if self.row is not None and levels.first - self.row > network.window[0]:
            yield from self.flush()
        if self.row is None:
            self.spoken_row = -(-levels.first // network.step[0]) * network.step[0]
            self.row = self.spoken_row + network.lag - network.window[0]
        yield from self._feed(None, levels.first - self.row)
        yield from self._feed(torch.as_tensor(levels.values), len(levels.values))
        self.row = levels.stop

    def flush(self) -> Iterator[Scores]:
        """Score the last rows, for which nothing more will come."""
        if self.row is not None:
            yield from self._feed(None, self.network.lag - 1)
        self.row = None
        for carry in (*self.carries, self.absent):
            carry.first = carry.stop = 0

    def _feed(self, levels: Tensor | None, count: int) -> Iterator[Scores]:
        most = max(self.network.step[0], (MAX_VALUES if self.device == CPU else MAX_GPU_VALUES) // self.cells)
        left, right = self.margins
        for first in range(0, count, most):
            rows = min(most, count - first)
            missing = torch.zeros(
                (rows, left + right + self.cells * (levels is None), self.bands + 1), device=self.device
            )
            missing[:, :, -1] = MISSING_DB
            if levels is not None:
                missing = torch.cat([missing[:, :left], levels[first : first + rows], missing[:, left:]], dim=1)
            with in_full_precision(self.device):
                scores = self._score(missing)
            if scores:
                yield scores

    @torch.inference_mode()
    def _score(self, rows: Tensor) -> Scores | None:
        network = self.network
        left, _ = self.margins
        absent = self.absent.extend(rows[:, left - 1 : left + self.cells + 1, -1] < 0)
        first = self.carries[0]
        self.stages.add(rows)
        if absent is None and first.stop - first.first < first.span + network.step[0]:
            return None  # no score is due yet, and one pass over a step's rows costs less than several
        logits = self.stages.run()
        if logits is None or absent is None:
            return None
        # The network may bridge one dead cell, but says nothing of a dead stretch or a gap.
        absent = absent[network.window[0] - network.lag :: network.step[0]][: len(logits)]
        dead = (absent[:, :-2] & absent[:, 1:-1] & absent[:, 2:])[:, :: network.step[1], None]
        values = logits.sigmoid().masked_fill_(dead, 0).contiguous()
        times_s = (self.spoken_row + network.step[0] * np.arange(len(values))) * ROW_S
        self.spoken_row += network.step[0] * len(values)
        if not self.floor:
            return Scores(times_s, values.cpu().numpy())
        highest = torch.max_pool1d(values.amax(dim=0).amax(dim=1)[None], 2 * self.reach + 1, 1, self.reach)[0]
        places = (highest >= 0.99 * self.floor).nonzero()[:, 0]
        return Scores(times_s, values[:, places].contiguous().cpu().numpy(), self.positions_m[places.cpu().numpy()])
