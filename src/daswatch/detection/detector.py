"""The streaming detector."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from zipfile import BadZipFile

from daswatch.detection import state
from daswatch.detection.examination import Examination, check_duration
from daswatch.detection.scoring import CPU, Scorer
from daswatch.detection.second_stage.analyst import Analyst
from daswatch.detection.second_stage.scheduler import LiveScheduler
from daswatch.detection.tracking import EventFinder, Sensitivity
from daswatch.errors import DaswatchWarning, InputError, ModelError, NotExaminedError
from daswatch.features.filters import FilterBank
from daswatch.features.grid import ROW_S, Rows, on_host
from daswatch.features.health import ChannelHealth
from daswatch.features.stream import FeatureStream
from daswatch.files import PathLike
from daswatch.models.devices import detection_gpu
from daswatch.models.model import Model, load_model
from daswatch.types import EPOCH, UNDATED, Block, Event, Layout, iso

STATE_VERSION = 7
MAX_REWIND = timedelta(seconds=60)

LevelWatcher = Callable[[Rows], None]


class _Chain:
    """Features, network and trackers for one recording."""

    STATE = ("features", "scorer", "finder", "scheduler", "examination")

    def __init__(self, detector: Detector, layout: Layout, start_s: float = 0) -> None:
        self.layout = layout
        model = detector.model
        self.features = FeatureStream(model.features, layout)
        if gpu := detector.gpu:
            from daswatch.features.gpu import GpuFeatureStream

            self.features = GpuFeatureStream(model.features, layout, gpu)
        self.scorer = Scorer(model, self.features.first_cell, self.features.cells, gpu or CPU, sparse=bool(gpu))
        extent_m = (layout.first_channel_m, layout.last_channel_m)
        self.finder = EventFinder(model, self.scorer.positions_m, extent_m, detector.sensitivity)
        self.scheduler = None
        if model.threats:
            self.scheduler = LiveScheduler(detector.analyst, layout, self.finder.trackers[0], start_s)
        self.examination = Examination()

    @property
    def due(self) -> datetime:
        return EPOCH + timedelta(microseconds=self.features.energies.due_us or 0)

    def push(self, block: Block, watcher: LevelWatcher | None) -> list[Event]:
        if self.scheduler:
            self.scheduler.block = block
        events = self.run(self.features.push(block), watcher)
        if self.scheduler:
            self.scheduler.close()
        return events

    def run(self, levels: Iterable[Rows], watcher: LevelWatcher | None) -> list[Event]:
        events = []
        for rows in levels:
            self.examination.add(rows.first, rows.stop)
            if watcher:
                watcher(Rows(rows.first, on_host(rows.values)))
            for scores in self.scorer.push(rows):
                events += self.finder.push(scores)
        return events


class Detector:
    """Turns blocks of samples into events. How the samples are cut into blocks makes no difference.

    Blocks come in time order. Gaps are bridged and samples already seen are skipped. Another layout, or a
    jump back of over a minute, starts a new recording. `on_levels` sees the waterfall as it is made.
    `sensitivity` lists stretches as (from_m, to_m, factor); a factor of 2 opens events on half the evidence.
    With `device` "cuda", all but the tracking runs on a GPU.
    """

    def __init__(
        self,
        model: Model | PathLike | None = None,
        on_levels: LevelWatcher | None = None,
        *,
        sensitivity: Sensitivity = (),
        device: str = "auto",
    ) -> None:
        self.device = device
        self.gpu = detection_gpu(device)
        self.model = load_model(model)
        self.on_levels = on_levels
        self.sensitivity = sensitivity
        self.analyst = Analyst.of(self.model)
        self._chain: _Chain | None = None
        self._last: _Chain | None = None

    def set_sensitivity(self, sensitivity: Sensitivity) -> None:
        """From the next block on. Open events go on."""
        self.sensitivity = sensitivity
        for tracker in self._chain.finder.trackers if self._chain else ():
            tracker.set_sensitivity(sensitivity)

    def check(self, layout: Layout, duration_s: float) -> None:
        """Raise `NotExaminedError` if such a recording would be too slow or too short."""
        FilterBank.design(self.model.features, layout.rate_hz)
        check_duration(duration_s)

    def push(self, block: Block) -> list[Event]:
        """Examine `block`, and return the events that have ended."""
        if not isinstance(block, Block):
            raise InputError(f"push takes a daswatch.Block, not {type(block).__name__}")
        if not len(block.samples):
            return []
        events: list[Event] = []
        chain = self._chain
        if chain and block.start is UNDATED:
            block = replace(block, start=chain.due)
        if chain is None or not chain.layout.matches(block.layout) or block.end < chain.due - MAX_REWIND:
            chain = _Chain(self, block.layout, block.start.timestamp())  # first, since it may refuse the layout
            try:
                events = self.flush()
            except NotExaminedError as error:
                warnings.warn(f"before {iso(block.start)}: {error}", DaswatchWarning, stacklevel=2)
            self._chain = self._last = chain
        elif block.end <= chain.due:
            warnings.warn("skipped a block whose time has already been examined", DaswatchWarning, stacklevel=2)
        return events + chain.push(block, self.on_levels)

    def flush(self) -> list[Event]:
        """End the recording, and return its remaining events.

        Raises `NotExaminedError` if it was too short or too dead for "no events" to mean anything.
        """
        chain = self._chain
        self._chain = None
        if chain is None:
            return []
        events = chain.run(chain.features.flush(), self.on_levels)
        for scores in chain.scorer.flush():
            events += chain.finder.push(scores)
        chain.examination.check(chain.features.energies.health.report())
        return events + chain.finder.flush()

    @property
    def active(self) -> list[Event]:
        """The events that are still open, as they stand."""
        return self.active_among(self.model.names)

    def active_among(self, names: Collection[str]) -> list[Event]:
        """`active`, sparing the work of the harmless classes that are not named."""
        return self._chain.finder.active(names) if self._chain else []

    def first_signs_m(self) -> list[float]:
        """Where a threat may be beginning that is no event yet, the likeliest first."""
        return self._chain.finder.trackers[0].first_signs_m() if self._chain else []

    @property
    def features(self) -> FeatureStream | None:
        """Of the present recording."""
        return self._chain.features if self._chain else None

    def inherit(self, other: Detector) -> None:
        """Go on with another detector's recording, and from its background if the two have the same bands."""
        if theirs := other._chain:
            self._chain = self._last = _Chain(self, theirs.layout, theirs.due.timestamp())
            self._chain.examination = copy.copy(theirs.examination)
            if self.model.features == other.model.features:
                state.copy(theirs.features, self._chain.features)

    @property
    def health(self) -> ChannelHealth | None:
        """Of the present or, after `flush`, the last recording. None before the first block."""
        return self._last.features.energies.health.report() if self._last else None

    @property
    def examined_s(self) -> float:
        """How much of that recording has been examined."""
        return self._last.examination.rows * ROW_S if self._last else 0.0

    def save_state(self) -> bytes:
        """All that a detector with the same model needs to go on from here."""
        layout = asdict(self._chain.layout) if self._chain else None
        return state.pack({"version": STATE_VERSION, "model": self.model.hash, "layout": layout}, self._chain)

    def restore_state(self, saved: bytes) -> None:
        """Go on from `save_state`. If that fails, this detector is left as it was."""
        try:
            tree, arrays = state.unpack(saved)
            if tree["version"] != STATE_VERSION or tree["model"] != self.model.hash:
                raise ModelError("this state was saved with another model, or by another version of daswatch")
            chain = _Chain(self, Layout(**tree["layout"])) if tree["layout"] else None
            self._chain = self._last = state.restore(chain, tree["root"], arrays)
        except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise ModelError("this is not a detector's saved state, or it is damaged") from error
