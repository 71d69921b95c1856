"""`daswatch.levels`, `scores` and `latents`: what the first stage reads, says and encodes, as arrays."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import torch

from daswatch.detection.scoring import CPU, Scorer
from daswatch.detection.torch_stages import Carry
from daswatch.errors import InputError, NotExaminedError, UsageError
from daswatch.features.grid import ROW_S, ROW_US, Rows
from daswatch.features.level_kernel import missing_levels
from daswatch.features.stream import FeatureStream
from daswatch.files import PathLike, check_writable, replacing
from daswatch.io.pieces import Source
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.io.recordings import check_not_input, open_recordings
from daswatch.models.dense import DenseSSLAE
from daswatch.models.model import Model, load_model
from daswatch.models.paper import PaperSSLAE
from daswatch.types import Block, Progress, no_progress

MAX_BYTES = 2 * 2**30  # of one result; besides it, only a slice of the recording is ever in memory
CHUNK_ROWS = 40  # at a time, which bounds the memory that a long fibre takes
ROW_SLACK = 1e-3  # of a row, so that rounding in a time stamp does not lose one


@dataclass(frozen=True, eq=False)
class FibreArray:
    """`values[name, time, place]` as float32, at the UTC `times[time]` and the `positions_m[place]` along the fibre."""

    values: np.ndarray = field(repr=False)
    times: np.ndarray = field(repr=False)
    positions_m: np.ndarray = field(repr=False)
    names: tuple[str, ...]

    def save(self, path: PathLike) -> None:
        """Write a `.npz` file with an array for each field."""
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, **vars(self))


@dataclass(frozen=True)
class Extent:
    """The part that is wanted: seconds from the recording's start, and metres along the fibre."""

    from_s: float = 0
    to_s: float = math.inf
    from_m: float = -math.inf
    to_m: float = math.inf

    @classmethod
    def take(cls, options: dict[str, Any]) -> Extent:
        """Take the limits out of a caller's keywords. None is no limit."""
        limits = {}
        for one in fields(cls):
            value = options.pop(one.name, None)
            if value is None:
                continue
            if not isinstance(value, Real) or isinstance(value, np.timedelta64):
                raise UsageError(f"{one.name} must be a number, not {value!r}")
            limits[one.name] = float(value)
        return cls(**limits)


@dataclass(frozen=True)
class Grid:
    """The numbers of some rows and cells, which count from 1970 and from 0 m."""

    rows: range
    cells: range

    def context(self, window: tuple[int, int], lag: int) -> Grid:
        """All that windows need which speak of these rows and cells, `lag` rows before their end."""
        left = window[1] // 2
        return Grid(
            range(self.rows[0] + lag - window[0], self.rows[-1] + lag),
            range(self.cells[0] - left, self.cells[-1] - left + window[1]),
        )


class _Job:
    """One recording, and the part of it that is wanted."""

    def __init__(
        self, source: Source, model: Model | PathLike | None, out: PathLike | None, options: dict[str, Any]
    ) -> None:
        if out is not None:
            if Path(out).suffix.lower() != ".npz":
                raise UsageError(f"{out}: the name must end in .npz")
            check_writable(Path(out))
        self.out = out
        self.model = load_model(model)
        self.progress: Progress = options.pop("progress", no_progress)
        given = options.pop("read_report", None)
        self.warns = given is None
        self.read_report: ReadReport = given or ReadReport()
        extent = Extent.take(options)
        self.recording, *others = open_recordings(source, ReadOptions.of(options), self.read_report)
        if others:
            raise InputError(f"there are {1 + len(others)} recordings, and an array holds one; name one's files alone")
        check_not_input([Path(out) if out else None], [self.recording])
        self.wanted = self._grid_of(extent)

    def _grid_of(self, extent: Extent) -> Grid:
        recording = self.recording
        length_s = (recording.end - recording.start).total_seconds()
        times_s = recording.start.timestamp() + np.nan_to_num(np.clip([extent.from_s, extent.to_s], 0, length_s))
        rows = range(math.ceil(times_s[0] / ROW_S - ROW_SLACK), math.floor(times_s[1] / ROW_S + ROW_SLACK))
        first_cell, members = self.model.features.cells(recording.layout)
        cells = first_cell + np.arange(len(members))
        middles_m = (cells + 0.5) * self.model.features.cell_m
        cells = cells[(extent.from_m <= middles_m) & (middles_m <= extent.to_m)]
        if not rows or not len(cells):
            raise UsageError(
                f"{recording.name}: nothing lies in that part; it has {length_s:g} s, "
                f"from {recording.layout.first_channel_m:,.0f} to {recording.layout.last_channel_m:,.0f} m"
            )
        return Grid(rows, range(cells[0], cells[-1] + 1))

    def spoken(self, phase: int = 0) -> Grid:
        """The wanted rows and cells at the network's step. The rows are `phase` past the multiples of that step."""
        step_rows, step_cells = self.model.network.step
        rows = self.wanted.rows[(phase - self.wanted.rows[0]) % step_rows :: step_rows]
        first_cell = self.model.features.cells(self.recording.layout)[0]
        cells = self.wanted.cells[(first_cell - self.wanted.cells[0]) % step_cells :: step_cells]
        if not rows or not cells:
            raise UsageError(f"{self.recording.name}: that part is smaller than one step of the network")
        return Grid(rows, cells)

    def levels(self, grid: Grid) -> Iterator[Rows]:
        """Every row of `grid` in turn, as [row, cell, plane]. What was not recorded is marked as missing.

        The whole fibre is read from its start, so that a part has the same background as it has in the whole.
        """
        stream = FeatureStream(self.model.features, self.recording.layout)
        cells = np.array(grid.cells) - stream.first_cell
        recorded = (cells >= 0) & (cells < stream.cells)

        def missing(first: int, stop: int) -> Iterator[Rows]:
            for row in range(first, stop, CHUNK_ROWS):
                count = min(CHUNK_ROWS, stop - row)
                yield Rows(row, missing_levels(count, len(cells), self.model.features.band_planes))

        due = grid.rows.start
        read_any = False
        for rows in stream.run(self._blocks(until_s=grid.rows.stop * ROW_S)):
            read_any = True
            part = rows.between(due, grid.rows.stop)
            if len(part.values):
                yield from missing(due, part.first)
                for chunk in missing(part.first, part.stop):
                    chunk.values[:, recorded] = part.between(chunk.first, chunk.stop).values[:, cells[recorded]]
                    yield chunk
                due = part.stop
            if rows.stop >= grid.rows.stop:
                break
        if not read_any and self.read_report.problems:
            self.read_report.raise_problems()
        if not read_any:
            raise NotExaminedError(f"{self.recording.name}: is too short to give any levels")
        yield from missing(due, grid.rows.stop)

    def _blocks(self, until_s: float) -> Iterator[Block]:
        start_s = self.recording.start.timestamp()
        for block in self.recording.blocks():
            yield block
            self.progress("Reading", min(1, (block.end.timestamp() - start_s) / (until_s - start_s)))

    def gather(self, parts: Iterable[np.ndarray], grid: Grid, names: Sequence[str], middle: float) -> FibreArray:
        """Join `parts[time, place, name]`, which are not computed until the size is known to be bearable.

        `middle` says where in its cell a value speaks of, as a share of the cell.
        """
        shape = (len(names), len(grid.rows), len(grid.cells))
        if (size := 4 * math.prod(shape)) > MAX_BYTES:
            most_s = MAX_BYTES / size * len(grid.rows) * grid.rows.step * ROW_S
            raise UsageError(
                f"{self.recording.name}: the array would take {size / 2**30:,.1f} GiB, past the limit of "
                f"{MAX_BYTES / 2**30:g}; choose at most {math.floor(most_s):,} s with --from-s and --to-s, "
                "or less fibre with --from-m and --to-m"
            )
        values = np.empty(shape, np.float32)
        done = 0
        for part in parts:
            values[:, done : done + len(part)] = part.transpose(2, 0, 1)
            done += len(part)
        times = (np.array(grid.rows) * ROW_US).astype("datetime64[us]")
        array = FibreArray(values, times, (np.array(grid.cells) + middle) * self.model.features.cell_m, tuple(names))
        if self.out is not None:
            array.save(self.out)
        if self.warns:
            self.read_report.warn()
        return array


def levels(
    source: Source,
    model: Model | PathLike | None = None,
    *,
    padded: bool = False,
    out: PathLike | None = None,
    **options: Any,
) -> FibreArray:
    """The first stage's input, in dB over the background: a plane for each band, and then the standing level.

    Args:
        source: One recording.
        model: The model whose bands and cells are used, or its folder; by default the bundled one.
        padded: Whether to add the rows and cells that the outermost windows need. The exported first stage then
            turns these levels into what `scores` gives for the same arguments.
        out: A `.npz` file to write too.
        options: `from_s`, `to_s`, `from_m` and `to_m` choose a part. There are also `progress`, the reading options,
            and a `read_report` that takes what was assumed and skipped, in place of warnings.
    """
    job = _Job(source, model, out, options)
    network = job.model.network
    grid = job.spoken().context(network.window, network.lag) if padded else job.wanted
    names = [f"{low:g}-{high:g} Hz" for low, high in job.model.features.plane_bands_hz]
    return job.gather((rows.values for rows in job.levels(grid)), grid, [*names, "standing level"], middle=0.5)


def scores(
    source: Source, model: Model | PathLike | None = None, *, out: PathLike | None = None, **options: Any
) -> FibreArray:
    """The first stage's score for each output and window, as the detector sees it; NaN where nothing was recorded.

    The arguments are those of `levels`.
    """
    job = _Job(source, model, out, options)
    network = job.model.network
    grid = job.spoken()
    context = grid.context(network.window, network.lag)
    scorer = Scorer(job.model, context.cells.start, len(context.cells))
    skipped = network.window[1] // 2 // network.step[1]  # the places in the context's own margin

    def parts() -> Iterator[np.ndarray]:
        for rows in job.levels(context):
            for found in scorer.push(rows):
                wanted = np.rint(found.times_s / ROW_S) >= grid.rows.start
                values = found.values[wanted, skipped : skipped + len(grid.cells)]
                yield np.where(values.any(axis=2, keepdims=True), values, np.nan)

    return job.gather(parts(), grid, job.model.output_names, middle=network.window[1] % 2 / 2)


def latents(
    source: Source, model: Model | PathLike | None = None, *, out: PathLike | None = None, **options: Any
) -> FibreArray:
    """The encoder's output, as the classifier reads it. Each vector stands at the middle of the levels that it encodes.

    The arguments are those of `levels`.
    """
    job = _Job(source, model, out, options)
    network = job.model.network
    window = network.latent_window if isinstance(network, DenseSSLAE) else network.window
    encode = network.encode_windows if isinstance(network, PaperSSLAE) else network.encode
    grid = job.spoken(phase=network.lag - network.window[0] + window[0] // 2)
    carry = Carry(window[0], network.step[0], CPU)

    @torch.inference_mode()
    def encoded(rows: torch.Tensor) -> np.ndarray:
        return encode(rows[None].permute(0, 3, 1, 2))[0].permute(1, 2, 0).numpy()

    def parts() -> Iterator[np.ndarray]:
        for rows in job.levels(grid.context(window, lag=window[0] - window[0] // 2)):
            if (whole := carry.extend(torch.from_numpy(rows.values))) is not None:
                yield encoded(whole)

    width = encoded(torch.zeros(*window, job.model.features.band_planes + 1)).shape[2]
    return job.gather(parts(), grid, [f"latent {k}" for k in range(width)], middle=window[1] % 2 / 2)
